"""LLVM's interactive protocol: the compiler sends a training log, and awaits a reply to each event."""

from collections.abc import Callable, Mapping
from functools import lru_cache
from typing import IO, TYPE_CHECKING, Any

from tfutils.errors import CompilerError, DataError, LogFormatError
from tfutils.json_lines import parse_line
from tfutils.llvm.hosting.advisors import Advisor, Fields

if TYPE_CHECKING:
    from tfutils.logging.formats.training_log.header import Header

# A header in plain values: an observation's size; the name, type and count of the advice; and the features.
type Layout = tuple[int, tuple[str, str, int] | None, Fields]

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
        self.known_layouts: Mapping[bytes, Layout] = {}  # of headers that need no parsing, which loads NumPy
        self.header_line = b""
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
            if line.startswith(b'{"observation":') and self.header_line:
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
                decision = self._converted(decision)
            self._send(self._encode(decision, self._record))
        except DataError as error:
            raise IllegalReplyError(f"{self.position}: illegal reply: {error}") from None
        return decision  # type: ignore[no-any-return]

    @property
    def header(self) -> Header | None:
        return _parse_header(self.header_line) if self.header_line else None

    @property
    def position(self) -> str:
        return f"context {self.context!r}, event {max(self.event, 0)}"

    def _converted(self, decision: object) -> Any:
        from tfutils.specs import checked_value

        advice: Any = _parse_header(self.header_line).advice
        return checked_value(decision, advice).item()

    def _read_heading(self, line: bytes) -> None:
        try:
            fields = parse_line(line)
            if "features" in fields:
                self._begin(line)
                fields["context"] = ""
            elif not self.header_line or not isinstance(fields.get("context"), str):
                raise LogFormatError(f"expected a header, a context or an observation, not {line!r:.80}")
        except LogFormatError as error:
            raise CompilerError(f"{self.position}: the compiler broke the protocol: {error}") from None
        self.context, self.event = fields["context"], -1

    def _begin(self, line: bytes) -> None:
        self.layout = size, advice, fields = self.known_layouts.get(line) or layout_of(_parse_header(line))
        name, type_name = self.advisor.decision, self.advisor.reply_type
        if advice != (name, type_name, 1):
            asked = _parse_header(line).advice
            raise LogFormatError(f"it asks for {asked}, not for one {type_name} called {name!r}")
        if not 0 < size <= _MAX_RECORD_BYTES:
            raise LogFormatError(f"an observation has {size} bytes; allowed: 1 to {_MAX_RECORD_BYTES}")
        self._encode = self.advisor.encoder(fields)
        self._number_type = float if type_name == "float" else int
        self.header_line, self._record_size = line, size
        self.module += 1


def layout_of(header: Header) -> Layout:
    advice, record = header.advice, header.record_dtype
    fields = {
        name: (start, start + dtype.itemsize, dtype.base.char)
        for name, (dtype, start, *_) in (record.fields or {}).items()
    }
    asked = (advice.name, advice.type_name, advice.element_count) if advice else None
    return record.itemsize, asked, fields


@lru_cache(maxsize=8)
def _parse_header(line: bytes) -> Header:
    from tfutils.logging.formats.training_log.header import Header

    return Header.parse(line)
