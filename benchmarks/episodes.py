"""Choosing, joining, converting, batching and scoring events, beside pandas and pyarrow."""

import time
import timeit

import numpy as np
import pandas as pd
import pyarrow as pa
from timing import SHARED, report

from tfutils import Episode, ModelEvaluator, read_log
from tfutils.learning import score
from tfutils.logging import split_log
from tfutils.pipeline import batch


def cpu_microseconds(work):
    timer = timeit.Timer(work, timer=time.process_time)
    calls = max(1, min(1000, int(0.01 / max(timer.timeit(1), 1e-6))))
    return min(timer.repeat(3, calls)) / calls * 1e6


def compare(work, ours, **peers):
    times = {name: cpu_microseconds(peer) for name, peer in peers.items()}
    fastest = min(times, key=times.get)
    report(f"{work} ({fastest})", cpu_microseconds(ours), times[fastest], "us")


def run(events, model):
    decisions = np.random.default_rng(0).integers(0, 2, (len(events), 1))
    episode = Episode(Episode({**events, "inlining_decision": decisions}).to_records())
    records, frame, table = episode.to_records(), episode.to_pandas(), episode.to_arrow()
    mask, size = decisions.ravel() == 1, f"{len(episode):,} events"

    def flat():
        return {name: records[name][:, 0] for name in records.dtype.names}

    parts = [episode[start : start + 50] for start in range(0, len(episode), 50)]
    numbers, names = pd.Series(np.arange(len(episode)) // 50), list(events)

    def split_frame():
        held_out = numbers.isin(numbers.drop_duplicates().sample(max(1, len(parts) // 5), random_state=0))
        return frame[~held_out], frame[held_out]

    def frame_batches():
        x, y = frame[names].to_numpy(np.float32), frame["inlining_decision"].to_numpy()
        for start in range(0, len(x), 256):
            yield x[start : start + 256].copy(), y[start : start + 256].copy()

    def crosstab():
        decided = model.evaluate_batch(episode)["inlining_decision"].ravel()
        return pd.DataFrame({"recorded": decisions.ravel(), "model": decided}).value_counts()

    compare(
        f"slice, {size}", lambda: episode[5:50], pandas=lambda: frame.iloc[5:50], pyarrow=lambda: table[5:50]
    )
    compare(
        f"mask, {size}", lambda: episode[mask], pandas=lambda: frame[mask], pyarrow=lambda: table.filter(mask)
    )
    compare(
        f"join 4 into one copy, {size}",
        lambda: Episode.concatenate([episode] * 4),
        pandas=lambda: pd.concat([frame] * 4, ignore_index=True),
        pyarrow=lambda: pa.concat_tables([table] * 4).combine_chunks(),
    )
    compare(f"split by episode, {size}", lambda: split_log(parts), pandas=split_frame)
    compare(f"to_pandas, {size}", episode.to_pandas, pandas=lambda: pd.DataFrame(flat()))
    compare(f"to_arrow, {size}", episode.to_arrow, pyarrow=lambda: pa.table(flat()))
    compare(
        f"from_pandas, {size}",
        lambda: Episode.from_pandas(frame),
        pandas=lambda: frame.to_records(index=False),
    )
    compare(
        f"from_pandas, copy=False, {size}",
        lambda: Episode.from_pandas(frame, copy=False),
        pyarrow=lambda: pa.Table.from_pandas(frame, nthreads=1),
    )
    compare(
        f"(x, y) in 256s, {size}",
        lambda: list(batch(episode, 256, label="inlining_decision", features=names)),
        pandas=lambda: list(frame_batches()),
    )
    compare(f"evaluate and score, {size}", lambda: score(model, episode), pandas=crosstab)


if __name__ == "__main__":
    (log,) = read_log(SHARED / "logs/inliner.log")
    policy = ModelEvaluator(SHARED / "public/llvm12-inliner")
    for count in (100, 200_000):
        run(log[np.arange(count) % len(log)], policy)
