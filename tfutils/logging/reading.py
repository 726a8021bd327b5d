"""`read_log`: finds the files, tells each one's format by its content, and streams its episodes."""

import contextlib
import errno
import glob
import numbers
import os
import random
import re
import sys
import warnings
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import numpy as np

from tfutils.errors import DataError, FileError, LogFormatError, SpecError, checked_iterable, checked_path
from tfutils.logging.episode import Episode
from tfutils.logging.formats import FORMATS, REGISTRY, Format, format_named, format_of_path
from tfutils.logging.formats.interface import HEAD_BYTES, Source
from tfutils.logging.guessed_types import GuessedTypes
from tfutils.logging.io.compression import GZIP_MAGIC, Decompressor, zlib_opening
from tfutils.logging.io.files import naming_failures, with_head
from tfutils.specs import LoggedFeatureSpec, TensorSpec, load_specs

PathLike = str | os.PathLike[str]
Specs = Iterable[TensorSpec | LoggedFeatureSpec] | PathLike
Log = PathLike | Episode | Iterable[PathLike] | Iterable[Episode]
OnDamage = Callable[[LogFormatError], None]

_TFRECORD_HEADER_BYTES = 12
_OTHER_PACKINGS = {
    "compressed with zlib, and is no TFRecord": (b"x\x01", b"x\x9c", b"x\xda"),
    "compressed with bzip2": (b"BZh9",),
    "compressed with xz": (b"\xfd7zXZ",),
    "compressed with zstd": (b"\x28\xb5\x2f\xfd",),
    "a zip archive or a workbook": (b"PK\x03\x04",),
}


def read_log(
    path: PathLike | Iterable[PathLike],
    specs: Specs | None = None,
    format: str | None = None,
    *,
    salvage: bool | OnDamage = False,
    progress: Callable[[int], object] | None = None,
) -> Iterator[Episode]:
    """The episodes of a file, a folder, a glob, `-` for standard input, or several of these, one at a time.

    `specs`, or a file of them, give types and shapes where the log holds none. With `salvage`, damage is
    skipped and each case is a warning, or is passed to `salvage` if that is a function. `progress` is called
    with the number of bytes of each read.
    """
    if not (progress is None or callable(progress)):
        raise SpecError(f"progress is a function, not {progress!r:.80}")
    on_damage = salvage if callable(salvage) else _warn if salvage else None
    if format is not None:
        format_named(format)  # a wrong name is an error at once
    named = read_files(log_files(path), specs_by_name(specs), format, on_damage, progress)
    return (episode for _, episode in named)


def episodes_of(log: Log, specs: Specs | None = None) -> Iterator[Episode]:
    """The episodes of whatever `read_log` takes, of one Episode, or of several."""
    if isinstance(log, Episode):
        yield log
        return
    paths: list[PathLike] = []
    for item in [log] if isinstance(log, str | os.PathLike) else checked_iterable(log, "paths or episodes"):
        if isinstance(item, str | os.PathLike):
            paths.append(item)
        elif isinstance(item, Episode) and not paths:
            yield item
        else:
            raise DataError(f"expected a log's paths, or else Episodes, not {item!r:.80}")
    yield from read_log(paths, specs)


def split_log(log: Log, test: float = 0.2, *, seed: int = 0) -> tuple[list[Episode], list[Episode]]:
    """Whole episodes to train on, and the share `test` of them to test on. Each list has at least one."""
    if not isinstance(test, numbers.Real) or not 0 < test < 1:
        raise SpecError(f"test is {test!r:.80}; allowed: a share above 0 and below 1")
    if not isinstance(seed, numbers.Integral):
        raise SpecError(f"seed is {seed!r:.80}; allowed: an integer")
    episodes = list(filter(len, episodes_of(log)))
    if (count := len(episodes)) < 2:
        raise DataError(f"a split needs two episodes, and the log has {count}; slice one as episode[:1000]")
    # Rollouts and rounds of one module, named `MODULE#N`, are too alike to test on each other.
    families: list[str | int] = [
        found[1] if (found := re.fullmatch(r"(?s)(.+)#\d+", episode.context)) else index
        for index, episode in enumerate(episodes)
    ]
    if len(set(families)) < 2:  # as with the modules of one link
        families = list(range(count))
    draw = random.Random(int(seed)).random  # the one stream that Python keeps the same in every version
    shuffled = sorted(dict.fromkeys(families), key=lambda _: draw())
    held_out = set(shuffled[: min(max(round(len(shuffled) * test), 1), len(shuffled) - 1)])
    pairs = list(zip(families, episodes, strict=True))
    return (
        [episode for family, episode in pairs if family not in held_out],
        [episode for family, episode in pairs if family in held_out],
    )


def read_files(
    files: list[str],
    specs: dict[str, TensorSpec],
    format_name: str | None = None,
    on_damage: OnDamage | None = None,
    progress: Callable[[int], object] | None = None,
) -> Iterator[tuple[str, Episode]]:
    """Each episode after its file's name. A feature whose type is guessed gets one for all the files."""
    chosen = None if format_name is None else format_named(format_name)

    def survey() -> Iterator[tuple[str, bool, Episode]]:
        for file in files:
            if file != "-" and os.path.isfile(file):
                # Damage is reported when the file is read for its data.
                for format, episode in _read_file(file, specs, chosen, lambda error: None, None):
                    yield file, format.guesses_types, episode
                    if not format.guesses_types:
                        break

    guesses = GuessedTypes(specs, survey) if len(files) > 1 else None
    for file in files:
        for format, episode in _read_file(file, specs, chosen, on_damage, progress):
            yield file, guesses.apply(episode, file) if guesses and format.guesses_types else episode


def log_files(path: PathLike | Iterable[PathLike]) -> list[str]:
    """The files that `read_log` would read, in its order."""
    if not isinstance(path, str | os.PathLike):
        if not np.iterable(path) or isinstance(path, bytes) or hasattr(path, "read"):
            raise SpecError(f"expected a log's path, or a list of paths, not {path!r:.80}")
        return [name for item in path for name in log_files(item)]
    name = checked_path(path)
    if name != "-" and os.path.isdir(name):
        return _files_in(name)
    if name == "-" or os.path.exists(name):
        return [name]
    if matches := glob.glob(name):
        return log_files(_in_natural_order(matches))
    raise FileError(errno.ENOENT, os.strerror(errno.ENOENT), name)


def specs_by_name(specs: Specs | None) -> dict[str, TensorSpec]:
    """Each spec under, and renamed to, its logging name."""
    by_name: dict[str, TensorSpec] = {}
    if isinstance(specs, str | os.PathLike):
        specs = load_specs(specs)
    for item in () if specs is None else checked_iterable(specs, "specs"):
        logged = LoggedFeatureSpec.of(item)
        spec = logged.spec.renamed(logged.name)
        if by_name.setdefault(spec.name, spec) != spec:
            raise SpecError(f"two different specs are called {spec.name!r}")
    return by_name


def _files_in(folder: str) -> list[str]:
    entries = glob.glob(os.path.join(glob.escape(folder), "*"))
    files = _in_natural_order(filter(os.path.isfile, entries))
    if entries and not files:  # an empty log would hide the mistake
        pattern = os.path.join(folder, "*")
        raise LogFormatError(f"{folder}: it holds no files, and folders in it are not read; give {pattern!r}")
    return files


def _in_natural_order(names: Iterable[str]) -> list[str]:
    return sorted(names, key=lambda name: (re.sub("[0-9]+", lambda run: run[0].zfill(20), name), name))


def _warn(error: LogFormatError) -> None:
    warnings.warn(f"skipped: {error}", stacklevel=2)


def _read_file(
    path: str,
    specs: dict[str, TensorSpec],
    chosen: Format | None,
    on_damage: OnDamage | None,
    progress: Callable[[int], object] | None,
) -> Iterator[tuple[Format, Episode]]:
    name = "standard input" if path == "-" else path
    with naming_failures(name), contextlib.ExitStack() as stack:
        raw: Any = sys.stdin.buffer if path == "-" else stack.enter_context(open(path, "rb"))

        def read_into(buffer: memoryview) -> int:
            count: int = raw.readinto1(buffer)
            if progress:
                progress(count)
            return count

        head, file = with_head(read_into, HEAD_BYTES)
        is_plain = path != "-" and os.path.isfile(path)
        packed = None
        if kind := _compression(head):
            packed = Decompressor(file, kind)
            head, file = with_head(packed.read_into, HEAD_BYTES)
        source = Source(name, file, path if is_plain and not packed else None, specs, on_damage)
        count = 0
        try:
            if head:
                format = chosen or _recognise(head, name)
                for episode in format.load().read(source):
                    count += 1
                    yield format, episode
            if packed and packed.problem:
                raise source.error(packed.problem, count, packed.offset)
        except LogFormatError as error:
            if packed and packed.problem and packed.problem not in str(error):
                error = LogFormatError(f"{error} ({packed.problem})")
            if on_damage is None:
                raise error from None
            on_damage(error)


def _compression(head: bytes) -> str | None:
    opening = zlib_opening(head, _TFRECORD_HEADER_BYTES)
    if opening is None and not head.startswith(GZIP_MAGIC):
        return None
    is_tfrecord = format_named("tfrecord").load().sniff
    if is_tfrecord(head):  # its first length happens to spell the magic
        return None
    if opening is None:
        return "gzip"
    return "zlib" if not opening or is_tfrecord(opening) else None  # text too can start as zlib does: x^2


def _recognise(head: bytes, name: str) -> Format:
    if found := next((entry for entry in REGISTRY if entry.load().sniff(head)), None):
        return found
    for packing, magics in _OTHER_PACKINGS.items():
        if head.startswith(magics):
            raise LogFormatError(f"{name}: it is {packing}; a log must be plain or compressed with gzip")
    if (found := format_of_path(name)) is None:
        raise LogFormatError(
            f"{name}: record 0, byte offset 0: it starts with {head[:24]!r}, like none of the formats "
            f"({', '.join(FORMATS)})"
        )
    return found
