"""LLVM's interactive protocol: the compiler sends a training log, and awaits a reply to each event."""

from collections.abc import Callable
from typing import IO, Any

from tfutils.errors import CompilerError, DataError, LogFormatError
from tfutils.llvm.hosting.advisors import Advisor
from tfutils.logging.formats.training_log.header import Header, parse_line
from tfutils.specs import checked_value

_MAX_LINE_BYTES = 1 << 24
_MAX_RECORD_BYTES = 1 << 24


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
        self.module = -1  # each sends a header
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
        try:
            if type(decision) is not self._number_type or not -(1 << 63) <= decision < 1 << 63:
                decision = checked_value(decision, self._advice).item()
            self._send(self._encode(decision, self._record))
        except DataError as error:
            raise IllegalReplyError(f"{self.position}: illegal reply: {error}") from None
        return decision  # type: ignore[no-any-return]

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
        expected = (self.advisor.decision, self.advisor.reply_type, 1)
        if advice is None or (advice.name, advice.type_name, advice.element_count) != expected:
            raise LogFormatError(f"it asks for {advice}, not for one {expected[1]} called {expected[0]!r}")
        if not 0 < layout.itemsize <= _MAX_RECORD_BYTES:
            raise LogFormatError(
                f"an observation has {layout.itemsize} bytes; allowed: 1 to {_MAX_RECORD_BYTES}"
            )
        self._encode = self.advisor.encoder(layout.fields or {})
        self._number_type = type(advice.dtype.type().item())
        self.header, self._advice, self._record_size = header, advice, layout.itemsize
        self.module += 1
