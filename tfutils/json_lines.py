"""A line of JSON, as LLVM writes one to a log or to its host."""

import json
from typing import Any

from tfutils.errors import LogFormatError


def parse_line(line: bytes | bytearray) -> dict[str, Any]:
    try:
        fields = json.loads(line.decode(errors="surrogateescape"))
    except ValueError, RecursionError:
        fields = None
    if not isinstance(fields, dict):
        raise LogFormatError(f"expected a line of JSON, not {bytes(line[:40])!r}")
    return fields
