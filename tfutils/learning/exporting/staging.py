"""Puts a model in its folder whole, or not at all."""

import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from tfutils.errors import FileError
from tfutils.model.folder import GRAPH_FILES, TFLITE_FILE
from tfutils.specs.files import OUTPUT_SPEC_FILE

_BESIDE_A_GRAPH = ("variables", "assets", "fingerprint.pb")


def check_destination(folder: Path, overwrite: bool) -> None:
    if os.path.lexists(folder) and not folder.is_dir():
        raise FileError(f"{folder} is not a folder")
    if (old := _model_entries(folder)) and not overwrite:
        raise FileError(f"{folder} already has {old[0]}; overwrite=True replaces the model there")


@contextmanager
def staged_model(folder: Path, overwrite: bool) -> Iterator[Path]:
    """An empty folder, whose files become the model in `folder` unless the block fails."""
    check_destination(folder, overwrite)
    try:
        # On the destination's own file system, where renaming is atomic.
        nearest = next(path for path in (folder.absolute(), *folder.absolute().parents) if path.exists())
        with tempfile.TemporaryDirectory(".partial", ".", nearest) as scratch:
            new, old = Path(scratch, "new"), Path(scratch, "old")
            new.mkdir()
            yield new
            check_destination(folder, overwrite)
            if folder.exists():
                old.mkdir()
                _swap(folder, new, old)
            else:
                folder.parent.mkdir(parents=True, exist_ok=True)
                new.rename(folder)
    except OSError as error:
        raise (
            error if isinstance(error, FileError) else FileError(error.errno, error.strerror, str(folder))
        ) from None


def _swap(folder: Path, new: Path, old: Path) -> None:
    """All the old files leave before a new one comes, so that no reader finds a mixture."""
    moves = [(folder / name, old / name) for name in _model_entries(folder)]
    moves += [(new / name, folder / name) for name in reversed(_model_entries(new))]
    begun = []
    try:
        for source, target in moves:
            begun.append((source, target))
            source.rename(target)
    except BaseException:
        for source, target in reversed(begun):
            if not os.path.lexists(source):
                target.rename(source)
        raise


def _model_entries(folder: Path) -> list[str]:
    """The graph comes first. Without one, a folder called `assets` is somebody else's."""
    has_graph = any((folder / name).exists() for name in GRAPH_FILES)
    names = (*GRAPH_FILES, TFLITE_FILE, OUTPUT_SPEC_FILE, *(_BESIDE_A_GRAPH if has_graph else ()))
    return [name for name in names if os.path.lexists(folder / name)]
