"""A model's folder: which of its files are the model, and their content.

A launcher comes here for every file of a build, so paths are strings: `pathlib` would slow its start.
"""

import hashlib
import os
import time
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any
from weakref import WeakValueDictionary

from tfutils.errors import ModelError, checked_path

BUILTIN = os.path.join(os.path.dirname(__file__), "builtin")
_BUILTIN_PREFIX = "builtin:"
GRAPH_FILES = ("saved_model.pb", "saved_model.pbtxt")
TFLITE_FILE = "model.tflite"
_OUTPUT_SPEC_FILE = "output_spec.json"  # taking it from `specs` would load NumPy
_KERAS_ADVICE = "is a Keras file, not a SavedModel; load it with Keras and call model.export(FOLDER)"
_KERAS_SUFFIXES = (".keras", ".h5")
_ATTEMPTS, _PAUSE_SECONDS = 100, 0.05
_EXPORT_GAP_SECONDS = 1.0  # how long after its weights an export's graph may still be to come


class ModelFiles(Mapping[str, bytes]):
    """Every file that decides a model's answers, by relative name, as it was when it was loaded."""

    __slots__ = ("__weakref__", "_contents", "_digest", "_folder")

    def __init__(self, folder: str | os.PathLike[str], contents: dict[str, bytes], digest: str) -> None:
        self._folder, self._contents, self._digest = os.fspath(folder), contents, digest

    @property
    def digest(self) -> str:
        return self._digest

    @property
    def folder(self) -> Path:
        return Path(self._folder)

    @property
    def paths(self) -> list[str]:
        return [os.path.join(self._folder, name) for name in self]

    @property
    def tflite(self) -> bytes | None:
        """The flatbuffer, unless this is a SavedModel."""
        return self._contents.get(self._tflite_name)

    @property
    def path(self) -> Path:
        """A SavedModel's folder, or a TFLite file."""
        return self.folder / self._tflite_name

    @property
    def twin(self) -> ModelFiles | None:
        """The TFLite form of a built-in SavedModel. Only there are the two known to agree."""
        if self._tflite_name or TFLITE_FILE not in self:
            return None
        contents = {name: self[name] for name in (TFLITE_FILE, _OUTPUT_SPEC_FILE) if name in self}
        return _shared(self._folder, contents, _digest(contents))

    @property
    def _tflite_name(self) -> str:
        names = (name for name in self if "/" not in name and name.endswith(".tflite"))
        return "" if self.keys() & GRAPH_FILES else next(names, "")

    def __getitem__(self, name: str) -> bytes:
        return self._contents[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._contents)

    def __len__(self) -> int:
        return len(self._contents)

    def __reduce__(self) -> tuple[Any, ...]:
        return _shared, (self._folder, self._contents, self.digest)


_loaded: WeakValueDictionary[tuple[str, str], ModelFiles] = WeakValueDictionary()


def load_files(path: str | os.PathLike[str]) -> ModelFiles:
    """The files of one export. If another is being written over them, it waits for that one."""
    for _ in range(_ATTEMPTS):
        try:
            folder, tflite = _find_model(path)
            versions = _versions(folder, tflite)
            if versions and not _awaits_its_graph(versions):
                contents = {name: _read(os.path.join(folder, name)) for name in versions}
                if _versions(folder, tflite) == versions:
                    return _shared(folder, contents, _digest(contents))
        except FileNotFoundError:
            pass  # it was there a moment ago
        except OSError as error:
            raise ModelError(f"{error.filename}: {error.strerror}") from None
        time.sleep(_PAUSE_SECONDS)
    raise ModelError(f"{path} keeps changing while it is read; export to a new folder, then rename that")


def _find_model(path: str | os.PathLike[str]) -> tuple[str, str]:
    """Its absolute folder, and its file's name if it is TFLite; or an error that says what is there."""
    given = _resolved(checked_path(path)) or os.curdir
    whole = given if os.path.isabs(given) else os.path.join(os.getcwd(), given)
    folder, name = os.path.split(whole)
    if name in GRAPH_FILES and os.path.isfile(given):
        return folder, ""
    if _has_graph(given):
        return whole, ""
    if _is_tflite(given):
        return folder, name
    if not os.path.exists(given):
        raise ModelError(f"{given}: no such file or folder")
    if tflite := _tflite_of(given):
        return whole, tflite
    contents = [os.path.join(given, name) for name in _names_in(given)] or [given]
    if nested := [each for each in contents if _has_graph(each) or _is_tflite(each) or _tflite_of(each)]:
        raise ModelError(f"{given} is not a model, but holds some; choose one of: {', '.join(nested)}")
    for file in contents:
        if file.endswith(_KERAS_SUFFIXES):
            raise ModelError(f"{file} {_KERAS_ADVICE}")
    raise ModelError(
        f"{given} is not a SavedModel, which is a folder with {' or '.join(GRAPH_FILES)}, nor a .tflite file"
    )


def _versions(folder: str, tflite: str) -> dict[str, tuple[float, int, int]]:
    """The time of writing, size and inode of every file that decides the model's answers."""
    if tflite:
        names = [tflite, _OUTPUT_SPEC_FILE] if tflite == _tflite_of(folder) else [tflite]
    else:
        names = [*GRAPH_FILES, _OUTPUT_SPEC_FILE]
        names += [f"variables/{name}" for name in _names_in(f"{folder}/variables")]
        for place, _, files in sorted(os.walk(f"{folder}/assets")):
            names += [f"{place.removeprefix(f'{folder}/')}/{name}" for name in sorted(files)]
        if os.path.dirname(folder) == os.fspath(BUILTIN):
            names.append(TFLITE_FILE)
    found = {name: os.stat(f"{folder}/{name}") for name in names if os.path.isfile(f"{folder}/{name}")}
    return {name: (status.st_mtime, status.st_size, status.st_ino) for name, status in found.items()}


def _names_in(folder: str) -> list[str]:
    return sorted(os.listdir(folder)) if os.path.isdir(folder) and os.access(folder, os.R_OK) else []


def _read(path: str) -> bytes:
    with open(path, "rb") as file:
        return file.read()


def _is_tflite(path: str) -> bool:
    return path.endswith(".tflite") and os.path.isfile(path)


def _tflite_of(folder: str) -> str:
    """The file that the folder, and its output_spec.json, stand for: model.tflite, else the only one."""
    if _is_tflite(f"{folder}/{TFLITE_FILE}"):
        return TFLITE_FILE
    names = [name for name in _names_in(folder) if name[0] != "." and _is_tflite(f"{folder}/{name}")]
    return names[0] if len(names) == 1 else ""


def _resolved(path: str) -> str:
    if not path.startswith(_BUILTIN_PREFIX):
        return path
    known = {
        f"{_BUILTIN_PREFIX}{entry.name}": entry.path
        for entry in os.scandir(BUILTIN)
        if entry.name[0] not in "_." and entry.is_dir()
    }
    if path not in known:
        raise ModelError(f"{path}: no such built-in model; there are: {', '.join(sorted(known)) or 'none'}")
    return known[path]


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


def _shared(folder: str, contents: dict[str, bytes], digest: str) -> ModelFiles:
    """One copy in a process, however many evaluators it has."""
    return _loaded.setdefault((folder, digest), ModelFiles(folder, contents, digest))


def _has_graph(folder: str) -> bool:
    return any(os.path.isfile(os.path.join(folder, name)) for name in GRAPH_FILES)
