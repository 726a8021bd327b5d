"""JSON Lines, CSV and Parquet, both ways, and `stats`, on the real logs and at ten times their size.

The peers read into one table or set of columns and do not split it into episodes, and they write from a table
that is already built. Each line shows the fastest of them; pyarrow may use every core, and we use one.
"""

import subprocess
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path

import numpy as np
import orjson
import pandas
import pyarrow as pa
import pyarrow.csv
import pyarrow.json
import pyarrow.parquet as pq
from timing import SHARED, best_seconds, report

from tfutils import Episode, read_log, write_log
from tfutils.logging.stats import summarize

Peers = dict[str, Callable[[], object]]


def race(work: str, events: int, ours: Callable[[], object], peers: Peers) -> None:
    ours()
    first_rounds = dict(zip(peers, best_seconds(*peers.values(), rounds=2), strict=True))
    name = min(first_rounds, key=first_rounds.__getitem__)
    seconds = best_seconds(ours, peers[name], rounds=3 if first_rounds[name] > 0.2 else 7)
    report(f"{work} ({name})", *(1e6 * time / events for time in seconds), "µs")


def rows_through_orjson(path: Path) -> dict[str, np.ndarray]:
    with path.open("rb") as file:
        rows = [orjson.loads(line) for line in file]
    return {name: np.array([row[name] for row in rows]) for name in rows[0]}


def json_lines(label: str, episodes: list[Episode], folder: Path) -> None:
    ours, theirs, specs = folder / "ours.jsonl", folder / "theirs.jsonl", episodes[0].specs
    events = sum(map(len, episodes))

    def with_orjson() -> None:
        with theirs.open("wb") as file:
            for index, episode in enumerate(episodes):
                keys, labels = ["episode", "context", *episode], (index, episode.context)
                columns = [episode[spec.name] for spec in specs]
                lists = [(item[:, 0] if item.shape[1:] == (1,) else item).tolist() for item in columns]
                for values in zip(*lists, strict=True):
                    row = dict(zip(keys, labels + values, strict=False))
                    file.write(orjson.dumps(row, option=orjson.OPT_APPEND_NEWLINE))

    race(f"write jsonl, {label}", events, lambda: write_log(ours, episodes), {"orjson": with_orjson})
    # pyarrow cannot read a NaN from valid JSON, so both sides read a file that has zeros in their place.
    finite = [
        item.replace(columns={name: np.nan_to_num(item[name], posinf=0) for name in item})
        for item in episodes
    ]
    write_log(ours, finite)
    peers: Peers = {
        "pyarrow": lambda: pyarrow.json.read_json(ours),
        "orjson": lambda: rows_through_orjson(ours),
    }
    race(f"read jsonl, {label}", events, lambda: list(read_log(ours, specs)), peers)


def csv(label: str, episodes: list[Episode], folder: Path) -> None:
    ours, theirs, specs = folder / "ours.csv", folder / "theirs.csv", episodes[0].specs
    events = sum(map(len, episodes))
    write_log(ours, episodes)
    types = {spec.name: pa.from_numpy_dtype(spec.dtype) for spec in specs}
    names = pyarrow.csv.open_csv(ours).schema.names
    options = pyarrow.csv.ConvertOptions(
        column_types={name: types[key] for name in names if (key := name.partition("[")[0]) in types}
    )
    table = pyarrow.csv.read_csv(ours, convert_options=options)
    peers: Peers = {"pyarrow": lambda: pyarrow.csv.write_csv(table, theirs)}
    race(f"write csv, {label}", events, lambda: write_log(folder / "again.csv", episodes), peers)
    peers = {
        "pyarrow": lambda: pyarrow.csv.read_csv(ours, convert_options=options),
        "pandas": lambda: pandas.read_csv(ours),
    }
    race(f"read csv, {label}", events, lambda: list(read_log(ours, specs)), peers)


def parquet(label: str, episodes: list[Episode], folder: Path) -> None:
    ours, theirs = folder / "ours.parquet", folder / "theirs.parquet"
    events = sum(map(len, episodes))
    write_log(ours, episodes)
    table = pq.read_table(ours)
    peers: Peers = {"pyarrow": lambda: pq.write_table(table, theirs)}
    race(f"write parquet, {label}", events, lambda: write_log(folder / "again.parquet", episodes), peers)
    race(
        f"read parquet, {label}",
        events,
        lambda: list(read_log(ours)),
        {"pyarrow": lambda: pq.read_table(theirs)},
    )


def statistics(label: str, episodes: list[Episode], folder: Path) -> None:
    def with_numpy() -> None:
        for name in episodes[0]:
            values = np.concatenate([episode[name] for episode in episodes]).ravel()
            values = values[np.isfinite(values)]
            values.mean(), values.std(), np.quantile(values, np.linspace(0, 1, 1000))

    def ours() -> None:
        for summary in summarize(episodes).features.values():
            summary.mean, summary.std, summary.buckets()

    race(f"statistics, {label}", sum(map(len, episodes)), ours, {"NumPy, all in memory": with_numpy})


def commands(label: str, episodes: list[Episode], folder: Path) -> None:
    def python(*words: object) -> Callable[[], object]:
        return lambda: subprocess.run([sys.executable, *map(str, words)], check=True, capture_output=True)

    log = folder / "command.csv"
    write_log(log, episodes)
    ours = python("-m", "tfutils", "stats", log)
    ours()
    peer = python("-c", "import sys, pandas; print(pandas.read_csv(sys.argv[1]).describe())", log)
    report(f"tfutils stats on csv, {label} (pandas describe)", *best_seconds(ours, peer, rounds=2), "s")


def main() -> None:
    parts = {part.__name__: part for part in (json_lines, csv, parquet, statistics, commands)}
    for part in sys.argv[1:] or parts:
        for name in ("inliner", "eviction", "priority"):
            for copies in (1, 10):
                episodes = list(read_log([SHARED / "logs" / f"{name}.log"] * copies))
                with tempfile.TemporaryDirectory() as folder:
                    parts[part](f"{name} x{copies}", episodes, Path(folder))


if __name__ == "__main__":
    main()
