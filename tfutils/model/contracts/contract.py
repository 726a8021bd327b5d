"""A contract says what a model must have. The built-in kinds are contracts too, in kinds/."""

import os
from collections import Counter
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from tfutils.errors import SpecError, suggest
from tfutils.pipeline.json_fields import checked_fields, inside, listed, parsed_list
from tfutils.specs import TensorSpec, element_type, read_json
from tfutils.specs.tensor_spec import MAX_RANK

_KINDS_FOLDER = Path(__file__).with_name("kinds")


@dataclass(frozen=True)
class TensorRule:
    """A tensor that the signature must have. A size is a number, a name for it, or None for any."""

    name: str
    dtypes: tuple[np.dtype[Any], ...]  # empty for any
    shape: tuple[int | str | None, ...] | None


@dataclass(frozen=True)
class Contract:
    name: str
    inputs: tuple[TensorRule, ...]
    outputs: tuple[TensorRule, ...]
    decision: TensorSpec | None
    features: tuple[TensorSpec, ...] | None  # all that the model's caller sends, if that is known
    extra_features: tuple[TensorSpec, ...]  # what it leaves at zero, or sends only on request
    for_llvm: bool  # the model is to be hosted by `run`, which converts numbers


Kind = str | os.PathLike[str] | Mapping[str, Any] | Contract


def built_in_kinds() -> list[str]:
    return sorted(path.stem for path in _KINDS_FOLDER.glob("*.json"))


def load_contract(kind: Kind) -> Contract:
    """From a built-in kind's name, the path of a JSON file, or such a file's content."""
    if isinstance(kind, Contract):
        return kind
    if isinstance(kind, Mapping):
        with inside("the contract"):
            return _parse_contract("the contract", dict(kind))
    if kind in built_in_kinds():
        name, path = f"kind {kind!r}", _KINDS_FOLDER / f"{kind}.json"
    elif isinstance(kind, str | os.PathLike) and (os.path.exists(kind) or Path(kind).suffix):
        name, path = os.fspath(kind), Path(kind)
    else:
        raise SpecError(f"{kind!r:.80} is neither a kind nor a file. {suggest(kind, built_in_kinds())}")
    content = read_json(path)
    with inside(str(path)):
        return _parse_contract(name, content)


def _parse_contract(name: str, content: object) -> Contract:
    fields = checked_fields(
        content, [], ["inputs", "outputs", "decision", "features", "extra_features", "for_llvm"]
    )
    with inside('"decision"'):
        decision = _parse_spec(fields["decision"]) if "decision" in fields else None
    contract = Contract(
        name,
        _entries(fields, "inputs", _parse_rule),
        _entries(fields, "outputs", _parse_rule),
        decision,
        _entries(fields, "features", _parse_spec) if "features" in fields else None,
        _entries(fields, "extra_features", _parse_spec),
        fields.get("for_llvm", False),
    )
    if contract.for_llvm is not False and not (
        contract.for_llvm is True and decision and "features" in fields
    ):
        raise SpecError('"for_llvm" is true or false, and true needs "decision" and "features"')
    if contract.features is None and contract.extra_features:
        raise SpecError('"extra_features" has no effect without "features"')
    if not (contract.inputs or contract.outputs or decision) and contract.features is None:
        raise SpecError('it asks for nothing; give "inputs", "outputs", "decision" or "features"')
    return contract


def _entries[Entry: (TensorRule, TensorSpec)](
    fields: dict[str, Any], key: str, parse: Callable[[object], Entry]
) -> tuple[Entry, ...]:
    entries = parsed_list(fields, key, f'"{key}" entry', parse)
    for name, count in Counter(entry.name for entry in entries).items():
        if count > 1:
            raise SpecError(f'"{key}" lists {name!r:.80} more than once')
    return tuple(entries)


def _parse_spec(entry: object) -> TensorSpec:
    return TensorSpec.from_json(checked_fields(entry, ["name", "type", "shape"], ["port"]))


def _parse_rule(entry: object) -> TensorRule:
    fields = checked_fields(entry, ["name"], ["type", "shape", "rank"])
    if not isinstance(fields["name"], str) or not fields["name"]:
        raise SpecError(f'"name" is {fields["name"]!r:.80}; allowed: a key of the signature')
    types = fields.get("type", [])
    dtypes = tuple(map(element_type, types if isinstance(types, list) else [types]))
    shape = tuple(map(_parse_size, listed(fields, "shape"))) if "shape" in fields else None
    if "rank" in fields:
        rank = fields["rank"]
        if isinstance(rank, bool) or rank not in range(MAX_RANK + 1):
            raise SpecError(f'"rank" is {rank!r:.80}; allowed: an integer from 0 to {MAX_RANK}')
        if shape is not None and len(shape) != rank:
            raise SpecError(f'"rank" is {rank}, but "shape" has {len(shape)} size(s)')
        shape = shape or (None,) * int(rank)
    return TensorRule(fields["name"], dtypes, shape)


def _parse_size(size: object) -> int | str | None:
    if size is None or size in (-1, "?"):
        return None
    if isinstance(size, str) and size[:1].isalpha():  # "3" is a mistake, and would match any size
        return size
    if isinstance(size, int | float) and not isinstance(size, bool) and size > 0 and size % 1 == 0:
        return int(size)
    raise SpecError(f'"shape" holds {size!r:.80}; allowed: a positive integer, a name, or null for any size')
