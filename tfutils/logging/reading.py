"""`read_log`: finds the files, tells each one's format by its content, and streams its episodes."""

import contextlib
import errno
import glob
import os
import re
import sys
import warnings
from collections.abc import Callable, Iterable, Iterator
from typing import Any, BinaryIO

from tfutils.errors import LogFormatError, SpecError
from tfutils.logging.episode import Episode
from tfutils.logging.formats import FORMATS, REGISTRY, Format, format_named, format_of_path
from tfutils.logging.formats.interface import HEAD_BYTES, Source
from tfutils.logging.io.files import LogFileError, naming_failures, with_head
from tfutils.specs import LoggedFeatureSpec, TensorSpec, load_specs

PathLike = str | os.PathLike[str]
Specs = Iterable[TensorSpec | LoggedFeatureSpec] | PathLike
OnDamage = Callable[[LogFormatError], None]

_GZIP_MAGIC = b"\x1f\x8b\x08"
_OTHER_PACKINGS = {
    "compressed with zlib": (b"x\x01", b"x\x9c", b"x\xda"),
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
    on_damage = salvage if callable(salvage) else _warn if salvage else None
    chosen = None if format is None else format_named(format)
    by_name = specs_by_name(specs)
    names = log_files(path)
    return (episode for name in names for episode in _read_file(name, by_name, chosen, on_damage, progress))


def log_files(path: PathLike | Iterable[PathLike]) -> list[str]:
    """The files that `read_log` would read, in its order."""
    if not isinstance(path, str | os.PathLike):
        if not isinstance(path, Iterable) or hasattr(path, "read"):  # a file's lines are not paths
            raise SpecError(f"expected a log's path, or a list of paths, not {path!r:.80}")
        return [name for item in path for name in log_files(item)]
    name = os.fspath(path)
    if name != "-" and os.path.isdir(name):
        return _files_in(name)
    if name == "-" or os.path.exists(name):
        return [name]
    if matches := glob.glob(name):
        return log_files(_in_natural_order(matches))
    raise LogFileError(errno.ENOENT, os.strerror(errno.ENOENT), name)


def specs_by_name(specs: Specs | None) -> dict[str, TensorSpec]:
    """Each spec under, and renamed to, its logging name."""
    by_name: dict[str, TensorSpec] = {}
    for item in load_specs(specs) if isinstance(specs, str | os.PathLike) else specs or ():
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
) -> Iterator[Episode]:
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
        gunzip = None
        # A TFRecord whose first length happens to spell gzip's magic is told apart by its checksum.
        if head.startswith(_GZIP_MAGIC) and not format_named("tfrecord").load().sniff(head):
            gunzip = _Gunzip(file)
            head, file = with_head(gunzip.read_into, HEAD_BYTES)
        source = Source(name, file, path if is_plain and not gunzip else None, specs, on_damage)
        count = 0
        try:
            if head:
                for episode in (chosen or _recognise(head, name)).load().read(source):
                    count += 1
                    yield episode
            if gunzip and gunzip.problem:
                raise source.error(gunzip.problem, count, gunzip.offset)
        except LogFormatError as error:
            if gunzip and gunzip.problem and gunzip.problem not in str(error):
                error = LogFormatError(f"{error} ({gunzip.problem})")
            if on_damage is None:
                raise error from None
            on_damage(error)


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


class _Gunzip:
    """Ends the stream where it is damaged, so that the reader first gets all that came before."""

    def __init__(self, file: BinaryIO) -> None:
        import gzip

        self._file = gzip.GzipFile(fileobj=file)
        self.problem: str | None = None
        self.offset = 0

    def read_into(self, buffer: memoryview) -> int:
        import gzip
        import zlib

        try:
            count = 0 if self.problem else self._file.readinto1(buffer)
        except (EOFError, zlib.error, gzip.BadGzipFile) as error:
            self.problem = f"the gzip stream is cut or corrupt: {error}"
            return 0
        self.offset += count
        return count
