"""A SavedModel's folder, as far as it can be understood without TensorFlow."""

import hashlib
import os
from pathlib import Path

from tfutils.errors import ModelError
from tfutils.specs.files import OUTPUT_SPEC_FILE

_GRAPH_FILES = ("saved_model.pb", "saved_model.pbtxt")
_KERAS_ADVICE = "is a Keras file, not a SavedModel; load it with Keras and call model.export(FOLDER)"
_TFLITE_ADVICE = (
    "is a TFLite model, which tfutils does not run; use the SavedModel that it was converted from"
)
_OTHER_FORMATS = {".keras": _KERAS_ADVICE, ".h5": _KERAS_ADVICE, ".tflite": _TFLITE_ADVICE}


def model_folder(path: str | os.PathLike[str]) -> Path:
    """The absolute folder of the SavedModel at `path`, or an error that says what is there instead."""
    given = Path(path)
    if given.name in _GRAPH_FILES and given.is_file():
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
    raise ModelError(f"{given} is not a SavedModel: that is a folder with {' or '.join(_GRAPH_FILES)}")


def model_files(folder: Path) -> list[Path]:
    """Every file that decides the model's answers."""
    files = [folder / name for name in (*_GRAPH_FILES, OUTPUT_SPEC_FILE)]
    files += sorted((folder / "variables").glob("*")) + sorted((folder / "assets").rglob("*"))
    return [file for file in files if file.is_file()]


def content_digest(folder: Path) -> str:
    digest = hashlib.sha256()
    try:
        for file in model_files(folder):
            digest.update(os.fsencode(f"{file.relative_to(folder)}\0{file.stat().st_size}\0"))
            digest.update(file.read_bytes())
    except OSError as error:
        raise ModelError(f"{error.filename}: {error.strerror}") from None
    return digest.hexdigest()


def _has_graph(folder: Path) -> bool:
    return any(os.path.isfile(folder / name) for name in _GRAPH_FILES)
