"""What the columns of a file of rows mean, and which ones it may have."""

from collections.abc import Collection, Mapping
from typing import NamedTuple

from tfutils.errors import DataError, LogFormatError
from tfutils.logging.columns.keys import (
    LABELS,
    SURROGATE,
    Role,
    feature_key,
    reward_key,
    role_and_name,
    written_shape,
)
from tfutils.logging.episode import Episode
from tfutils.logging.formats.interface import MAX_FEATURES
from tfutils.specs import TensorSpec, same_but_for_ones


class Meaning(NamedTuple):
    role: Role
    name: str
    spec: TensorSpec | None


def meanings(keys: Collection[str], specs: Mapping[str, TensorSpec]) -> list[Meaning]:
    """What each column of a file is. A spec also serves a name that differs only in letter case."""
    if len(keys) > MAX_FEATURES + len([*LABELS, Role.REWARD]):
        raise DataError(f"there are {len(keys)} columns; the limit is {MAX_FEATURES} features")
    named = [role_and_name(key) for key in keys]
    taken = {name for role, name in named if role not in LABELS}
    unused: dict[str, list[str]] = {}
    for name in specs.keys() - taken:
        unused.setdefault(name.lower(), []).append(name)
    found: dict[tuple[Role, str], Meaning] = {}
    for key, (role, name) in zip(keys, named, strict=True):
        if name not in taken or name not in specs:
            matches = unused.get(name.lower(), [])
            if len(matches) > 1 and key not in matches:
                raise DataError(f"the column {key!r:.80} could be any of {sorted(matches)}")
            if matches:
                name = key if key in matches else matches[0]
                role = Role.REWARD if role is Role.REWARD else Role.FEATURE
        if not name or SURROGATE.search(name):
            raise DataError(f"{key!r:.80} cannot be the name of a column")
        spec = None if role in LABELS else specs.get(name)
        identity = (role, name if role is Role.FEATURE else role.name.lower())
        if identity in found:
            raise DataError(f"there are two columns for {identity[1]!r:.80}")
        found[identity] = Meaning(role, name, spec)
    return list(found.values())


def fitted_shape(shape: tuple[int, ...], spec: TensorSpec | None) -> tuple[int, ...]:
    """The shape of a column that a file gives in `shape`. A bare number is one element, as in LLVM."""
    if spec is None:
        return shape or (1,)
    if not (same_but_for_ones(shape, spec.shape) or same_but_for_ones(shape, (spec.element_count,))):
        raise DataError(f"{spec.name!r} has shape {list(shape)}, but its spec has {list(spec.shape)}")
    return spec.shape


def check_column_count(episode: Episode) -> None:
    """Refuses to write what could not be read back."""
    if not episode.specs and not episode.reward_spec:
        raise LogFormatError("the episode has no columns")
    if len(episode.specs) > MAX_FEATURES:
        raise LogFormatError(f"there are {len(episode.specs)} features; the limit is {MAX_FEATURES}")


class FixedColumns:
    """The columns of a file that has one set of them: those of its first episode."""

    def __init__(self, first: Episode, format_name: str, *, same_types: bool) -> None:
        self._format_name, self._same_types = format_name, same_types
        self._record_dtype, self._reward_spec = first.record_dtype, first.reward_spec
        self._expected = self._described(first)

    def arranged(self, episode: Episode) -> Episode:
        """The episode with its columns in the file's order, or a refusal."""
        if episode.record_dtype == self._record_dtype and episode.reward_spec == self._reward_spec:
            return episode
        given = self._described(episode)
        for key in self._expected | given:
            here, first = given.get(key, "absent"), self._expected.get(key, "absent")
            if here != first:
                raise LogFormatError(
                    f"{key!r} is {here}, but {first} in the first episode, and a {self._format_name} file "
                    "has one set of columns; write a FOLDER/ or JSON Lines"
                )
        return episode.select(self._record_dtype.names or ())

    def _described(self, episode: Episode) -> dict[str, str]:
        specs = {feature_key(spec.name): spec for spec in episode.specs}
        if episode.reward_spec:
            specs[reward_key(episode.reward_name)] = episode.reward_spec
        return {
            key: (spec.type_name if self._same_types else "of shape")
            + f" {list(written_shape(spec.shape) or (1,))}"
            for key, spec in specs.items()
        }
