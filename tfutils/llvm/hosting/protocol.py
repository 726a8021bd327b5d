"""LLVM's interactive protocol: the compiler sends a training log, and awaits a reply to each observation.

It checks no reply, so we do.
"""

import struct
from collections.abc import Callable
from typing import IO, Any

import numpy as np

from tfutils.errors import CompilerError, DataError, LogFormatError
from tfutils.llvm.hosting.advisors import EVICTION, PRIORITY, Advisor
from tfutils.logging.formats.training_log.header import Header, parse_line
from tfutils.specs import checked_value

# A priority is rounded to a float and cast to `unsigned`. From here up it would round to 2**32.
PRIORITY_LIMIT = 2.0**32 - 128

_MAX_LINE_BYTES = 1 << 24
_MAX_RECORD_BYTES = 1 << 24
_INT64 = struct.Struct("=q")
_FLOAT = struct.Struct("=f")


class IllegalReplyError(CompilerError):
    """A policy's decision was refused. The compiler never saw it."""


class Conversation:
    """Call `observe` and `reply` in turn. `on_end` is called when the questions end, to say why they did."""

    def __init__(
        self,
        advisor: Advisor,
        questions: IO[bytes],
        send: Callable[[bytes], object],
        on_end: Callable[[], object],
        max_decisions: int | None = None,
    ) -> None:
        self.advisor = advisor
        self.header: Header | None = None
        self.context = ""
        self.event = -1  # within the context
        self.questions = 0
        self._questions, self._send, self._on_end = questions, send, on_end
        self._budget = max_decisions or advisor.decision_budget
        self._record = b""

    def observe(self) -> bytes | None:
        """The next observation as a packed record. At the end: None, or an error if the command failed."""
        while (line := self._questions.readline(_MAX_LINE_BYTES)).endswith(b"\n"):
            if line.startswith(b'{"observation":') and self.header is not None:
                record = self._questions.read(self._record_size)
                if (ending := self._questions.read(1)) != b"\n":
                    if ending:
                        raise CompilerError(f"{self.position}: the next observation is longer than declared")
                    break
                self.event += 1
                self.questions += 1
                if self.event >= self._budget:
                    raise CompilerError(
                        f"{self.position}: the budget of {self._budget} decisions is spent; the policy "
                        "may be keeping the compiler in a loop. If not, raise --max-decisions"
                    )
                self._record = record
                return record
            self._read_heading(line)
        if len(line) == _MAX_LINE_BYTES:
            raise CompilerError(f"{self.position}: the compiler sent a line of over {_MAX_LINE_BYTES} bytes")
        self._on_end()
        if line:
            raise CompilerError(f"{self.position}: the compiler ended in the middle of a message")
        return None

    def reply(self, decision: Any) -> int | float:
        """Sends the decision if it is legal, and gives it back as a plain number."""
        if self.advisor is PRIORITY:
            number = decision if type(decision) is float else self._as_number(decision)
            if not 0 <= number < PRIORITY_LIMIT:
                raise self._illegal(f"the priority is {number}; allowed: from 0 to below 2**32")
            self._send(_FLOAT.pack(number))
            return number
        number = (
            decision if type(decision) is int and decision.bit_length() < 64 else self._as_number(decision)
        )
        if self.advisor is EVICTION:
            mask = np.frombuffer(self._record, *self._mask_layout)
            if not (0 <= number < len(mask) and mask[int(number)] == 1):
                raise self._illegal(
                    f"index_to_evict is {number}; the mask allows {np.flatnonzero(mask == 1).tolist()}"
                )
        self._send(_INT64.pack(number))
        return number

    @property
    def position(self) -> str:
        return f"context {self.context!r}, event {max(self.event, 0)}"

    def _read_heading(self, line: bytes) -> None:
        try:
            fields = parse_line(line)
            if "features" in fields:
                self._begin(Header.parse(line))
                fields["context"] = ""
            elif self.header is None or not isinstance(fields.get("context"), str):
                raise LogFormatError(f"expected a header, a context or an observation, not {line!r:.80}")
        except LogFormatError as error:
            raise CompilerError(f"{self.position}: the compiler broke the protocol: {error}") from None
        self.context, self.event = fields["context"], -1

    def _begin(self, header: Header) -> None:
        advice, layout = header.advice, header.record_dtype
        expected = (self.advisor.decision, "float" if self.advisor is PRIORITY else "int64_t", 1)
        if advice is None or (advice.name, advice.type_name, advice.element_count) != expected:
            raise LogFormatError(f"it asks for {advice}, not for one {expected[1]} called {expected[0]!r}")
        if not 0 < layout.itemsize <= _MAX_RECORD_BYTES:
            raise LogFormatError(
                f"an observation has {layout.itemsize} bytes; allowed: 1 to {_MAX_RECORD_BYTES}"
            )
        if self.advisor is EVICTION:
            if layout.fields is None or "mask" not in layout.fields:
                raise LogFormatError("it sends no 'mask', so no reply could be checked")
            mask, offset = layout.fields["mask"][:2]
            self._mask_layout = (mask.base, mask.itemsize // mask.base.itemsize, offset)
        self.header, self._advice, self._record_size = header, advice, layout.itemsize

    def _as_number(self, decision: object) -> Any:
        try:
            return checked_value(decision, self._advice).item()
        except DataError as error:
            raise self._illegal(str(error)) from None

    def _illegal(self, problem: str) -> IllegalReplyError:
        return IllegalReplyError(f"{self.position}: illegal reply: {problem}")
