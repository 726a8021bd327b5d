"""The registry of formats. A format's module is imported when it is first needed; see `interface`."""

from importlib import import_module
from typing import NamedTuple, cast

from tfutils.errors import LogFormatError, suggest
from tfutils.logging.formats.interface import FormatModule


class Format(NamedTuple):
    name: str
    module_name: str
    extensions: tuple[str, ...]
    guesses_types: bool = False

    def load(self) -> FormatModule:
        return cast(FormatModule, import_module(f"{__name__}.{self.module_name}"))


# In the order of sniffing: the surest signs come first.
REGISTRY = (
    Format("log", "training_log.stream", (".log",)),
    Format("tfrecord", "sequence_example.tfrecord", (".tfrecord", ".tfrecords")),
    Format("text", "sequence_example.text", (".pbtxt", ".textproto", ".txt")),
    Format("struct", "sequence_example.llvm_struct", ()),
    Format("pb", "sequence_example.binary", (".pb",)),
    Format("parquet", "rows.parquet", (".parquet",)),
    Format("jsonl", "rows.jsonl", (".jsonl", ".ndjson"), guesses_types=True),
    Format("csv", "rows.csv", (".csv",), guesses_types=True),
)
FORMATS = tuple(entry.name for entry in REGISTRY)
GZIP_SUFFIX = ".gz"


def format_named(name: str) -> Format:
    """The format with this name or extension. A `.gz` after it is the caller's business."""
    bare = str(name).lower().removesuffix(GZIP_SUFFIX).removeprefix(".")
    for entry in REGISTRY:
        if bare == entry.name or f".{bare}" in entry.extensions:
            return entry
    raise LogFormatError(f"there is no format {name!r}. {suggest(name, FORMATS)}")


def format_of_path(path: str) -> Format | None:
    """The format that a file's extension stands for, also in a shard's name: `a.tfrecord-00001-of-00008`."""
    _, dot, extension = path.lower().removesuffix(GZIP_SUFFIX).rpartition(".")
    extension = dot + extension.partition("-")[0]
    return next((entry for entry in REGISTRY if extension in entry.extensions), None)
