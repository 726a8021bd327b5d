"""A SavedModel's folder, as far as it can be understood without TensorFlow."""

import hashlib
import os
import time
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from weakref import WeakValueDictionary

from tfutils.errors import ModelError, checked_path
from tfutils.specs.files import OUTPUT_SPEC_FILE

BUILTIN = Path(__file__).parent / "builtin"
_BUILTIN_PREFIX = "builtin:"
GRAPH_FILES = ("saved_model.pb", "saved_model.pbtxt")
_KERAS_ADVICE = "is a Keras file, not a SavedModel; load it with Keras and call model.export(FOLDER)"
_TFLITE_ADVICE = (
    "is a TFLite model, which tfutils does not run; use the SavedModel that it was converted from"
)
_OTHER_FORMATS = {".keras": _KERAS_ADVICE, ".h5": _KERAS_ADVICE, ".tflite": _TFLITE_ADVICE}
_ATTEMPTS, _PAUSE_SECONDS = 100, 0.05
_EXPORT_GAP_SECONDS = 1.0  # how long after its weights an export's graph may still be to come


@dataclass(frozen=True, eq=False, repr=False)
class ModelFiles(Mapping[str, bytes]):
    """Every file that decides a model's answers, by relative name, as it was when it was loaded."""

    folder: Path
    _contents: dict[str, bytes]
    digest: str

    def __getitem__(self, name: str) -> bytes:
        return self._contents[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._contents)

    def __len__(self) -> int:
        return len(self._contents)

    def __reduce__(self) -> tuple[Any, ...]:
        return _shared, (self.folder, self._contents, self.digest)


_loaded: WeakValueDictionary[tuple[Path, str], ModelFiles] = WeakValueDictionary()


def load_files(path: str | os.PathLike[str]) -> ModelFiles:
    """The files of one export. If another is being written over them, it waits for that one."""
    for _ in range(_ATTEMPTS):
        folder = model_folder(path)
        try:
            versions = _versions(folder)
            if not _awaits_its_graph(versions):
                contents = {name: (folder / name).read_bytes() for name in versions}
                if _versions(folder) == versions:
                    return _shared(folder, contents, _digest(contents))
        except FileNotFoundError:
            pass  # it was there a moment ago
        except OSError as error:
            raise ModelError(f"{error.filename}: {error.strerror}") from None
        time.sleep(_PAUSE_SECONDS)
    raise ModelError(f"{folder} keeps changing while it is read; export to a new folder, then rename that")


def model_folder(path: str | os.PathLike[str]) -> Path:
    """The absolute folder of the SavedModel at `path`, or an error that says what is there instead."""
    given = _resolved(checked_path(path))
    if given.name in GRAPH_FILES and given.is_file():
        return given.absolute().parent
    if _has_graph(given):
        return given.absolute()
    if not given.exists():
        raise ModelError(f"{given}: no such file or folder")
    contents = sorted(given.iterdir()) if given.is_dir() else [given]
    if nested := [str(child) for child in contents if _has_graph(child)]:
        raise ModelError(f"{given} is not a SavedModel, but holds some; choose one of: {', '.join(nested)}")
    for file in contents:
        if file.suffix in _OTHER_FORMATS:
            raise ModelError(f"{file} {_OTHER_FORMATS[file.suffix]}")
    raise ModelError(f"{given} is not a SavedModel: that is a folder with {' or '.join(GRAPH_FILES)}")


def model_files(folder: Path) -> list[Path]:
    """Every file that decides the model's answers."""
    files = [folder / name for name in (*GRAPH_FILES, OUTPUT_SPEC_FILE)]
    files += sorted((folder / "variables").glob("*")) + sorted((folder / "assets").rglob("*"))
    return [file for file in files if file.is_file()]


def _resolved(path: str) -> Path:
    if not path.startswith(_BUILTIN_PREFIX):
        return Path(path)
    known = {
        f"{_BUILTIN_PREFIX}{folder.name}": folder for folder in BUILTIN.glob("[!_.]*/") if folder.is_dir()
    }
    if path not in known:
        raise ModelError(f"{path}: no such built-in model; there are: {', '.join(sorted(known)) or 'none'}")
    return known[path]


def _versions(folder: Path) -> dict[str, tuple[float, int, int]]:
    """Each file's time of writing, size and inode."""
    found = {str(file).removeprefix(f"{folder}/"): file.stat() for file in model_files(folder)}
    return {name: (status.st_mtime, status.st_size, status.st_ino) for name, status in found.items()}


def _awaits_its_graph(versions: dict[str, tuple[float, int, int]]) -> bool:
    """TensorFlow writes the graph last, so fresh weights beside an older graph are half of an export."""
    graph = max((versions[name][0] for name in GRAPH_FILES if name in versions), default=0)
    weights = max((version[0] for name, version in versions.items() if "/" in name), default=0)
    return weights > graph and abs(time.time() - weights) < _EXPORT_GAP_SECONDS


def _digest(contents: dict[str, bytes]) -> str:
    digest = hashlib.sha256()
    for name, content in contents.items():
        digest.update(os.fsencode(f"{name}\0{len(content)}\0"))
        digest.update(content)
    return digest.hexdigest()


def _shared(folder: Path, contents: dict[str, bytes], digest: str) -> ModelFiles:
    """One copy in a process, however many evaluators it has."""
    return _loaded.setdefault((folder, digest), ModelFiles(folder, contents, digest))


def _has_graph(folder: Path) -> bool:
    return any(os.path.isfile(folder / name) for name in GRAPH_FILES)
