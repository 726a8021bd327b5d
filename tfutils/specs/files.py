"""Files of specs: a JSON array of specs, or of `{"logging_name": str, "tensor_spec": spec}`."""

import os
from pathlib import Path
from typing import Any

from tfutils.errors import SpecError, checked_path
from tfutils.specs.tensor_spec import LoggedFeatureSpec, TensorSpec, parse_json

OUTPUT_SPEC_FILE = "output_spec.json"


def read_json(path: str | os.PathLike[str], max_bytes: int = 64 << 20) -> Any:
    """A configuration file's content; a `SpecError` names the file."""
    path = checked_path(path)
    try:
        with open(path, "rb") as file:
            content = file.read(max_bytes + 1)
        if len(content) > max_bytes:
            raise SpecError(f"it is larger than the limit of {max_bytes >> 20} MiB")
        return parse_json(content)
    except OSError as error:
        raise SpecError(f"{path}: {error.strerror}") from None
    except SpecError as error:
        raise SpecError(f"{path}: {error}") from None


def load_specs(path: str | os.PathLike[str]) -> list[TensorSpec | LoggedFeatureSpec]:
    """The specs in a file, each of the kind that the file gives."""
    entries = read_json(path)
    if isinstance(entries, dict):
        entries = [entries]
    if not isinstance(entries, list):
        raise SpecError(f"{path}: expected a JSON array of specs, not {entries!r:.80}")
    specs = []
    for index, entry in enumerate(entries):
        try:
            specs.append(_parse_entry(entry))
        except SpecError as error:
            raise SpecError(f"{path}: entry {index}{_label(entry)}: {error}") from None
    return specs


def load_output_specs(
    model_dir_or_file: str | os.PathLike[str], decision_name: str | None = None
) -> list[LoggedFeatureSpec]:
    """A model's outputs. The first is the decision, and must be called `decision_name` if that is given."""
    path = Path(checked_path(model_dir_or_file))
    if path.is_dir():
        path /= OUTPUT_SPEC_FILE
    specs = [LoggedFeatureSpec.of(spec) for spec in load_specs(path)]
    if not specs:
        raise SpecError(f"{path}: there are no entries; the first must be the decision")
    if decision_name is not None and specs[0].name != decision_name:
        raise SpecError(
            f'{path}: entry 0: "logging_name" is {specs[0].name!r}; allowed: {decision_name!r}, '
            "since the first entry is the decision"
        )
    return specs


def _parse_entry(entry: object) -> TensorSpec | LoggedFeatureSpec:
    if not isinstance(entry, dict):
        raise SpecError(f'a spec is an object with "name", "type" and "shape", not {entry!r:.80}')
    if "tensor_spec" in entry:
        return LoggedFeatureSpec(TensorSpec.from_json(entry["tensor_spec"]), entry.get("logging_name"))
    if "logging_name" not in entry:
        return TensorSpec.from_json(entry)
    if "name" not in entry:
        raise SpecError(f'"tensor_spec" is missing (the keys are {list(entry)}); allowed: a spec')
    return LoggedFeatureSpec(TensorSpec.from_json(entry), entry["logging_name"])


def _label(entry: object) -> str:
    name = entry.get("logging_name", entry.get("name")) if isinstance(entry, dict) else None
    return f" ({name!r:.80})" if isinstance(name, str) else ""
