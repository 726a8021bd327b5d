"""JSON Lines, CSV and Parquet both ways, `stats` and `show`, on the real logs and at ten times their size.

    python benchmarks/rows.py [jsonl csv parquet statistics commands]

Each line shows the fastest peer that does the same work: between a new file and episodes of NumPy columns,
with no specs given. "Table only" is pyarrow between a file and one Arrow table, with no episodes and no
NumPy. pyarrow may use every core; our text formats use one. Both sides verify Parquet's checksums.
"""

import subprocess
import sys
import tempfile
from collections.abc import Callable
from functools import partial
from itertools import pairwise
from pathlib import Path

import numpy as np
import orjson
import pandas
import pyarrow as pa
import pyarrow.compute
import pyarrow.csv
import pyarrow.json
import pyarrow.parquet as pq
from timing import SHARED, best_seconds, report

from tfutils import Episode, read_log, write_log
from tfutils.logging.stats import summarize

Work = Callable[[], object]
Columns = dict[str, np.ndarray]


def race(
    work: str, episodes: list[Episode], ours: Work, peers: dict[str, Work], bare: Work | None = None
) -> None:
    ours()
    first_round = dict(zip(peers, best_seconds(*peers.values(), rounds=1), strict=True))
    name = min(first_round, key=first_round.__getitem__)
    seconds = best_seconds(
        ours, peers[name], *filter(None, [bare]), rounds=3 if first_round[name] > 0.1 else 9
    )
    our_time, *peer_times = (1e6 * time / sum(map(len, episodes)) for time in seconds)
    for label, time in zip((f"{work} ({name})", "  (pyarrow, table only)"), peer_times, strict=False):
        report(label, our_time, time, "µs")


def anew(path: Path) -> Path:
    """We sync a file that replaces another, and the peers do not."""
    path.unlink(missing_ok=True)
    return path


def split(columns: Columns) -> list[tuple[str, Columns]]:
    numbers, contexts = columns.pop("episode"), columns.pop("context")
    bounds = [0, *(np.flatnonzero(np.diff(numbers.ravel())) + 1).tolist(), len(numbers)]
    return [
        (contexts[start], {name: column[start:stop] for name, column in columns.items()})
        for start, stop in pairwise(bounds)
    ]


def episodes_of(table: pa.Table) -> list[tuple[str, Columns]]:
    elements: dict[str, list[np.ndarray]] = {}
    for name, column in zip(table.column_names, table.columns, strict=True):
        if name != "context":
            while pa.types.is_nested(column.type):
                column = pyarrow.compute.list_flatten(column)
            elements.setdefault(name.partition("[")[0], []).append(column.to_numpy().reshape(len(table), -1))
    columns = {name: np.hstack(parts) if parts[1:] else parts[0] for name, parts in elements.items()}
    return split(columns | {"context": table["context"]})


def table_of(episodes: list[Episode], *, as_lists: bool) -> pa.Table:
    numbers = np.repeat(np.arange(len(episodes)), [len(episode) for episode in episodes])
    contexts = pa.DictionaryArray.from_arrays(numbers, [episode.context for episode in episodes])
    columns = {"episode": numbers, "context": contexts}
    for name in episodes[0]:
        values = np.concatenate([episode[name] for episode in episodes]).reshape(len(numbers), -1)
        if as_lists and values.shape[1] > 1:
            columns[name] = pa.FixedSizeListArray.from_arrays(values.ravel(), values.shape[1])
        else:
            columns |= {f"{name}[{index}]": column for index, column in enumerate(values.T)}
    return pa.table(columns)


def jsonl(label: str, episodes: list[Episode], folder: Path) -> None:
    ours, theirs = folder / "ours.jsonl", folder / "theirs.jsonl"

    def write_with_orjson() -> None:
        with anew(theirs).open("wb") as file:
            for index, episode in enumerate(episodes):
                keys, labels = ["episode", "context", *episode], (index, episode.context)
                columns = [episode[name] for name in episode]
                lists = [(item[:, 0] if item.shape[1:] == (1,) else item).tolist() for item in columns]
                for values in zip(*lists, strict=True):
                    row = dict(zip(keys, labels + values, strict=False))
                    file.write(orjson.dumps(row, option=orjson.OPT_APPEND_NEWLINE))

    def read_with_orjson() -> object:
        with ours.open("rb") as file:
            rows = [orjson.loads(line) for line in file]
        return split({name: np.array([row[name] for row in rows]) for name in rows[0]})

    race(
        f"write jsonl, {label}",
        episodes,
        lambda: write_log(anew(ours), episodes),
        {"orjson": write_with_orjson},
    )
    # pyarrow cannot read a NaN from valid JSON, so both sides read a file that has zeros in their place.
    finite = [
        item.replace(columns={name: np.nan_to_num(item[name], posinf=0) for name in item})
        for item in episodes
    ]
    write_log(ours, finite)
    read = partial(pyarrow.json.read_json, ours)
    peers = {"pyarrow": lambda: episodes_of(read()), "orjson": read_with_orjson}
    race(f"read jsonl, {label}", episodes, lambda: list(read_log(ours)), peers, read)


def through_pyarrow(format: str, label: str, episodes: list[Episode], folder: Path) -> None:
    ours, theirs = folder / f"ours.{format}", folder / f"theirs.{format}"
    is_csv = format == "csv"
    write = pyarrow.csv.write_csv if is_csv else pq.write_table
    read = pyarrow.csv.read_csv if is_csv else partial(pq.read_table, page_checksum_verification=True)
    build = partial(table_of, episodes, as_lists=not is_csv)
    peers = {"pyarrow": lambda: write(build(), anew(theirs))}
    table = build()
    race(
        f"write {format}, {label}",
        episodes,
        lambda: write_log(anew(ours), episodes),
        peers,
        lambda: write(table, anew(theirs)),
    )
    peers = {"pyarrow": lambda: episodes_of(read(ours))}
    if is_csv:
        peers["pandas"] = lambda: episodes_of(pa.table(pandas.read_csv(ours)))
    race(f"read {format}, {label}", episodes, lambda: list(read_log(ours)), peers, partial(read, ours))


def statistics(label: str, episodes: list[Episode], folder: Path) -> None:
    def with_numpy() -> None:
        for name in episodes[0]:
            values = np.concatenate([episode[name] for episode in episodes]).ravel()
            values = values[np.isfinite(values)]
            values.mean(), values.std(), np.quantile(values, np.linspace(0, 1, 1000))

    def ours() -> None:
        for summary in summarize(episodes).features.values():
            summary.mean, summary.std, summary.buckets()

    race(f"statistics, {label}", episodes, ours, {"NumPy, all in memory": with_numpy})


def commands(label: str, episodes: list[Episode], folder: Path) -> None:
    def python(*words: object) -> Work:
        return lambda: subprocess.run([sys.executable, *map(str, words)], check=True, capture_output=True)

    log, out = folder / "log.csv", folder / "out.jsonl"
    write_log(log, episodes)
    for words, code in {
        ("show",): "print(read_csv(log, nrows=50).to_string())",
        ("stats",): "print(read_csv(log).describe())",
        ("convert", "-o", out): f"read_csv(log).to_json({str(out)!r}, orient='records', lines=True)",
    }.items():
        ours = python("-m", "tfutils", *words, log)
        peer = python("-c", f"from pandas import read_csv; log = {str(log)!r}; {code}")
        report(f"tfutils {words[0]} on csv, {label} (pandas)", *best_seconds(ours, peer, rounds=2), "s")


def main() -> None:
    parts = {
        "jsonl": jsonl,
        "csv": partial(through_pyarrow, "csv"),
        "parquet": partial(through_pyarrow, "parquet"),
        "statistics": statistics,
        "commands": commands,
    }
    for part in sys.argv[1:] or parts:
        for name in ("inliner", "eviction", "priority"):
            for copies in (1, 10):
                episodes = list(read_log([SHARED / "logs" / f"{name}.log"] * copies))
                with tempfile.TemporaryDirectory() as folder:
                    parts[part](f"{name} x{copies}", episodes, Path(folder))


if __name__ == "__main__":
    main()
