"""The caller, callee and place of each inlining decision.

The ML inliner makes one remark for each decision, in order and after the reply. They are YAML of a fixed
form, read here with patterns, since a YAML parser would take longer than the compile.
"""

import codecs
import contextlib
import os
import re
import threading
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

from tfutils.errors import CompilerError
from tfutils.logging import Episode

CALL_SITE_COLUMNS = ("caller", "callee", "location")

_TEXT = rb"""('(?:[^']|'')*'|"(?:[^"\\]|\\.)*"|[^\n,]*)"""
_REMARK = re.compile(
    rb"\nName: +\w+\n"
    rb"(?:DebugLoc: +\{ File: %s,\s+Line: (\d+),\s+Column: (\d+) \}\n)?"
    rb"Function: +%s\n(?:Hotness:.*\n)?Args:\n  - Callee: +%s\n" % (_TEXT, _TEXT, _TEXT)
)
_FEATURE = re.compile(rb"  - (\w+): +'(-?\d+|true|false)'")


@contextlib.contextmanager
def gathering_remarks(path: str) -> Iterator[list[bytes]]:
    """Gives a list that holds them once the block has ended. A pipe, as each source opens the path anew."""
    gathered: list[bytes] = []
    os.mkfifo(path)
    with open(path, "r+b", buffering=0) as keep_open, open(path, "rb") as pipe:
        reader = threading.Thread(target=lambda: gathered.append(pipe.read()), daemon=True)
        reader.start()
        try:
            yield gathered
        finally:
            keep_open.close()
            reader.join()
    thin = Path(path).parent.glob(f"{Path(path).name}.thin.*")
    gathered += (file.read_bytes() for file in sorted(thin, key=lambda file: int(file.name.split(".")[2])))


def with_call_sites(episodes: Sequence[Episode], remarks: bytes) -> list[Episode]:
    found = list(_REMARK.finditer(remarks))
    surplus = len(found) - sum(map(len, episodes))
    pending = iter(found)
    labelled = []
    for episode in episodes:
        sites = np.empty((len(episode), len(CALL_SITE_COLUMNS)), object)
        for event in range(len(episode)):
            # A call that must be inlined gets a remark too, though nobody was asked.
            while (remark := next(pending, None)) and surplus > 0 and not _tells_of(remark, episode, event):
                surplus -= 1
            if remark is None:
                raise CompilerError(
                    "the compiler's remarks do not match its questions, so call sites are unknown"
                )
            file, line, column, caller, callee = remark.groups()
            sites[event] = (
                _text(caller),
                _text(callee),
                b"%s:%s:%s" % (_text(file), line, column) if line else b"",
            )
        labelled.append(
            episode.replace(
                columns=dict(episode.items()) | dict(zip(CALL_SITE_COLUMNS, np.hsplit(sites, 3), strict=True))
            )
        )
    return labelled


def _tells_of(remark: re.Match[bytes], episode: Episode, event: int) -> bool:
    told = dict(_FEATURE.findall(remark.string, remark.end(), remark.string.find(b"\n...", remark.end())))
    same_features = (
        int(told[name.encode()]) == episode[name][event].item()
        for name in ("node_count", "edge_count", "cost_estimate", "callee_users", "caller_basic_block_count")
    )
    return (told[b"ShouldInline"] == b"true") == episode["inlining_decision"][event].any() and all(
        same_features
    )


def _text(scalar: bytes) -> bytes:
    if scalar.startswith(b'"'):
        return codecs.escape_decode(scalar[1:-1])[0]
    return scalar[1:-1].replace(b"''", b"'") if scalar.startswith(b"'") else scalar
