"""Column names. `episode`, `context` and `reward` are reserved, in any letter case.

A feature or context whose name could be taken for something else is written as `name:NAME`, percent-encoded.
Rewards that have a name of their own are in the column `reward:NAME`.
"""

import math
import re
from collections.abc import Iterable
from enum import Enum
from functools import lru_cache
from typing import NamedTuple
from urllib.parse import quote, unquote_to_bytes

from tfutils.errors import DataError

_INDEX = re.compile(r"\[([0-9]{1,9})\]")
EPISODE, CONTEXT, REWARD = "episode", "context", "reward"
_NAME_MARK, _REWARD_MARK = "name:", "reward:"
_UNENCODED = "!#$&'()*+,/:<=>?@\\^`{|}"
SURROGATE = re.compile("[\ud800-\udfff]")


class Role(Enum):
    EPISODE = 0
    CONTEXT = 1
    FEATURE = 2
    REWARD = 3


LABELS = (Role.EPISODE, Role.CONTEXT)


class Tensor(NamedTuple):
    key: str
    shape: tuple[int, ...]
    columns: list[int]  # of its elements, in row-major order


def marked(name: str, mark: str = _NAME_MARK) -> str:
    return mark + quote(name, _UNENCODED, errors="surrogatepass")


def unmarked(text: str, mark: str = _NAME_MARK) -> str:
    if ":" not in text or text[: len(mark)].lower() != mark:
        return text
    try:
        return unquote_to_bytes(text[len(mark) :]).decode(errors="surrogatepass")
    except UnicodeError:
        raise DataError(f"{text!r:.80} is not percent-encoded UTF-8") from None


def escaped(context: str) -> str:
    """A context as text that is valid Unicode, and that `unmarked` gives back."""
    is_unicode = context.isascii() or not SURROGATE.search(context)
    return context if is_unicode and context[: len(_NAME_MARK)].lower() != _NAME_MARK else marked(context)


@lru_cache(maxsize=4096)
def feature_key(name: str) -> str:
    lower = name.lower()
    is_taken = lower in (EPISODE, CONTEXT, REWARD) or lower.startswith((_NAME_MARK, _REWARD_MARK))
    return marked(name) if is_taken else name


def reward_key(name: str) -> str:
    return REWARD if name == REWARD else marked(name, _REWARD_MARK)


def role_and_name(key: str) -> tuple[Role, str]:
    lower = key.lower()
    if lower in (EPISODE, CONTEXT, REWARD):
        return Role[lower.upper()], lower
    if lower.startswith(_REWARD_MARK):
        return Role.REWARD, unmarked(key, _REWARD_MARK)
    return Role.FEATURE, unmarked(key)


def written_shape(shape: tuple[int, ...]) -> tuple[int, ...]:
    """One element is a plain column, whatever its rank."""
    return () if math.prod(shape) == 1 else shape


def element_names(key: str, shape: tuple[int, ...]) -> list[str]:
    names = [key]
    for size in written_shape(shape):
        names = [f"{name}[{index}]" for name in names for index in range(size)]
    return names


def tensors_named(names: Iterable[str]) -> list[Tensor]:
    """Groups the columns that `element_names` gives. One with no name is left out."""
    elements: dict[str, dict[tuple[int, ...], int]] = {}
    for column, name in enumerate(names):
        key, index = _key_and_index(name)
        if name and elements.setdefault(key, {}).setdefault(index, column) != column:
            raise DataError(f"there are two columns for {name!r:.80}")
    return [_tensor(key, columns) for key, columns in elements.items()]


def _key_and_index(name: str) -> tuple[str, tuple[int, ...]]:
    end, index = len(name), []
    while (start := name.rfind("[", 0, end)) > 0 and (match := _INDEX.fullmatch(name, start, end)):
        index.append(int(match[1]))
        end = start
    return name[:end].rstrip(), tuple(reversed(index))


def _tensor(key: str, columns: dict[tuple[int, ...], int]) -> Tensor:
    shape = tuple(max(axis) + 1 for axis in zip(*columns, strict=False))
    if len(set(map(len, columns))) > 1 or math.prod(shape) != len(columns):
        raise DataError(f"the columns of {key!r:.80} do not make a whole tensor, counted from [0]")
    return Tensor(key, shape, [columns[index] for index in sorted(columns)])
