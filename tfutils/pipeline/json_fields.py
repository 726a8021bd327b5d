"""Reading configuration strictly, with errors that say where they arose."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from tfutils.errors import SpecError, suggest


def checked_fields(entry: object, required: Sequence[str], optional: Sequence[str] = ()) -> dict[str, Any]:
    """A JSON object with these keys and no others, but for a "description", which is for its readers."""
    if not isinstance(entry, dict):
        keys = ", ".join(f'"{key}"' for key in required or optional)
        raise SpecError(f"expected an object with {keys}, not {entry!r:.80}")
    allowed = [*required, *optional, "description"]
    for key in entry:
        if key not in allowed:
            raise SpecError(f"{key!r:.80} is not a key here. {suggest(key, allowed)}")
    for key in required:
        if key not in entry:
            raise SpecError(f'"{key}" is missing (the keys are {list(entry)})')
    return entry


def listed(fields: dict[str, Any], key: str) -> list[Any]:
    """The list under a key, which may be absent."""
    items = fields.get(key, [])
    if not isinstance(items, list):
        raise SpecError(f'"{key}" is {items!r:.80}; allowed: a list')
    return items


def parsed_list[Item](
    fields: dict[str, Any], key: str, noun: str, parse: Callable[[object], Item]
) -> list[Item]:
    """Each entry of the list under a key, parsed. An error calls the entry by `noun` and its position."""
    items = []
    for index, entry in enumerate(listed(fields, key)):
        with inside(f"{noun} {index}", entry):
            items.append(parse(entry))
    return items


@contextmanager
def inside(place: str, entry: object = None) -> Iterator[None]:
    """Puts the place, and the entry's name if it has one, before any `SpecError`."""
    try:
        yield
    except SpecError as error:
        name = entry.get("name") if isinstance(entry, dict) else None
        label = f" ({name!r:.80})" if isinstance(name, str) else ""
        raise SpecError(f"{place}{label}: {error}") from None
