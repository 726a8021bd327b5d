"""A model's folder: which of its files are the model, and their content."""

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
TFLITE_FILE = "model.tflite"
_KERAS_ADVICE = "is a Keras file, not a SavedModel; load it with Keras and call model.export(FOLDER)"
_KERAS_SUFFIXES = (".keras", ".h5")
_ATTEMPTS, _PAUSE_SECONDS = 100, 0.05
_EXPORT_GAP_SECONDS = 1.0  # how long after its weights an export's graph may still be to come


@dataclass(frozen=True, eq=False, repr=False)
class ModelFiles(Mapping[str, bytes]):
    """Every file that decides a model's answers, by relative name, as it was when it was loaded."""

    folder: Path
    _contents: dict[str, bytes]
    digest: str

    @property
    def tflite(self) -> bytes | None:
        """The flatbuffer, unless this is a SavedModel."""
        return self._contents.get(self.path.name) if self.path != self.folder else None

    @property
    def path(self) -> Path:
        """A SavedModel's folder, or a TFLite file."""
        files = (self.folder / name for name in self if "/" not in name and name.endswith(".tflite"))
        return next(files, self.folder)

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
        model = find_model(path)
        folder = model.parent if _is_tflite(model) else model
        try:
            versions = _versions(folder, model)
            if versions and not _awaits_its_graph(versions):
                contents = {name: (folder / name).read_bytes() for name in versions}
                if _versions(folder, model) == versions:
                    return _shared(folder, contents, _digest(contents))
        except FileNotFoundError:
            pass  # it was there a moment ago
        except OSError as error:
            raise ModelError(f"{error.filename}: {error.strerror}") from None
        time.sleep(_PAUSE_SECONDS)
    raise ModelError(f"{model} keeps changing while it is read; export to a new folder, then rename that")


def find_model(path: str | os.PathLike[str]) -> Path:
    """The absolute path of a SavedModel's folder or a TFLite file, or an error that says what is there."""
    given = _resolved(checked_path(path))
    if given.name in GRAPH_FILES and given.is_file():
        return given.absolute().parent
    if _has_graph(given) or _is_tflite(given):
        return given.absolute()
    if not given.exists():
        raise ModelError(f"{given}: no such file or folder")
    if file := _tflite_of(given):
        return file.absolute()
    contents = sorted(given.iterdir()) if given.is_dir() else [given]
    if nested := [str(each) for each in contents if _has_graph(each) or _is_tflite(each) or _tflite_of(each)]:
        raise ModelError(f"{given} is not a model, but holds some; choose one of: {', '.join(nested)}")
    for file in contents:
        if file.suffix in _KERAS_SUFFIXES:
            raise ModelError(f"{file} {_KERAS_ADVICE}")
    raise ModelError(
        f"{given} is not a SavedModel, which is a folder with {' or '.join(GRAPH_FILES)}, nor a .tflite file"
    )


def _model_files(model: Path) -> list[Path]:
    """Every file that decides the model's answers."""
    if _is_tflite(model):
        files = [model, model.with_name(OUTPUT_SPEC_FILE)] if model == _tflite_of(model.parent) else [model]
    else:
        files = [model / name for name in (*GRAPH_FILES, OUTPUT_SPEC_FILE)]
        files += sorted((model / "variables").glob("*")) + sorted((model / "assets").rglob("*"))
    return [file for file in files if file.is_file()]


def _is_tflite(path: Path) -> bool:
    return path.suffix == ".tflite" and os.path.isfile(path)


def _tflite_of(folder: Path) -> Path | None:
    """The file that the folder, and its output_spec.json, stand for: model.tflite, else the only one."""
    if _is_tflite(folder / TFLITE_FILE):
        return folder / TFLITE_FILE
    files = list(filter(_is_tflite, folder.glob("[!.]*.tflite")))
    return files[0] if len(files) == 1 else None


def _resolved(path: str) -> Path:
    if not path.startswith(_BUILTIN_PREFIX):
        return Path(path)
    known = {
        f"{_BUILTIN_PREFIX}{folder.name}": folder for folder in BUILTIN.glob("[!_.]*/") if folder.is_dir()
    }
    if path not in known:
        raise ModelError(f"{path}: no such built-in model; there are: {', '.join(sorted(known)) or 'none'}")
    return known[path]


def _versions(folder: Path, model: Path) -> dict[str, tuple[float, int, int]]:
    """Each file's time of writing, size and inode."""
    found = {str(file).removeprefix(f"{folder}/"): file.stat() for file in _model_files(model)}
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
