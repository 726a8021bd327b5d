"""A surveyed SequenceExample: the entries of its two maps, each known by its row in the survey's table."""

import numpy as np

from tfutils.errors import LogFormatError
from tfutils.jit.kernels import address_of
from tfutils.logging.formats.interface import MAX_EXAMPLE_BYTES, MAX_FEATURES, MAX_LINE_BYTES
from tfutils.logging.formats.sequence_example.codec import survey
from tfutils.logging.formats.sequence_example.codec.wire import BYTES_LIST, FIRST, split_header


class MalformedError(LogFormatError):
    """A problem at a known position within a message."""

    def __init__(self, problem: str, position: int = 0) -> None:
        super().__init__(problem)
        self.position = position


def position_of(error: LogFormatError) -> int:
    return error.position if isinstance(error, MalformedError) else 0


class Entries:
    """Those of the message that was last given to `survey`."""

    def __init__(self) -> None:
        self._message_bytes = -1

    def _reserve(self, message_bytes: int) -> None:
        # An entry takes two bytes at least. Only the pages that are used cost memory.
        rows = min(message_bytes // 2, survey.MAX_ENTRIES)
        table = np.empty(survey.SUMMARY_WORDS + rows * survey.ROW_WORDS, np.int64)
        signed = min(message_bytes + rows * survey.SIGNED_BYTES, survey.MAX_SIGNATURE_BYTES)
        signature = np.empty(signed, np.uint8)
        self.table, self.table_address = table.data, address_of(table)
        self._signature, self._signature_address = signature.data, address_of(signature)
        self._message_bytes = message_bytes

    def survey(self, message: bytes | memoryview) -> bytes:
        """Returns a signature, which messages share only if their entries become columns in the same way."""
        if len(message) > MAX_EXAMPLE_BYTES:
            raise LogFormatError("it is past a SequenceExample's limit of 2 GiB")
        if len(message) > self._message_bytes:
            self._reserve(len(message))
        self.message, self.address = memoryview(message), address_of(message)
        if status := survey.survey(self.address, len(message), self.table_address, self._signature_address):
            position, code = divmod(status, 4)
            if code == survey.TOO_MANY:
                raise MalformedError(
                    f"the limits are {MAX_FEATURES} features and {MAX_LINE_BYTES} bytes of specs", position
                )
            raise MalformedError("a field is cut short, or is not one of a SequenceExample", position)
        return bytes(self._signature[: self.table[survey.SIGNATURE_SIZE]])

    def word(self, row: int, index: int) -> int:
        return self.table[survey.SUMMARY_WORDS + row * survey.ROW_WORDS + index]

    def key(self, row: int) -> str:
        return as_text(bytes(self.message[self.word(row, survey.KEY) : self.word(row, survey.KEY_END)]))

    def value(self, row: int) -> bytes:
        at = survey.SUMMARY_WORDS + row * survey.ROW_WORDS
        return bytes(self.message[self.table[at + survey.VALUE] : self.table[at + survey.VALUE_END]])

    def values(self) -> list[bytes]:
        """Of all the rows."""
        end = survey.SUMMARY_WORDS + self.table[survey.ENTRIES] * survey.ROW_WORDS
        rows, message = self.table[survey.SUMMARY_WORDS : end], bytes(self.message)
        starts, stops = rows[survey.VALUE :: survey.ROW_WORDS], rows[survey.VALUE_END :: survey.ROW_WORDS]
        return [message[start:stop] for start, stop in zip(starts, stops, strict=True)]

    def rows_by_key(self) -> tuple[dict[str, int], dict[str, int]]:
        """Of the context features, and of the lists."""
        context_features: dict[str, int] = {}
        lists: dict[str, int] = {}
        for row in range(self.table[survey.ENTRIES]):
            part = context_features if self.word(row, survey.ROLE) == survey.CONTEXT else lists
            if part.setdefault(key := self.key(row), row) != row:
                raise LogFormatError(f"the key {key!r} comes twice, as if two examples had been joined")
        if len(lists) > MAX_FEATURES:
            raise LogFormatError(f"there are {len(lists)} lists; the limit is {MAX_FEATURES}")
        return context_features, lists

    def note(self, row: int) -> bytes:
        """The one string of a context feature of ours."""
        feature = self.value(row)
        kind, start, _ = split_header(feature, 0)
        tag, start, end = split_header(feature, start)
        if (kind, tag, end) != (BYTES_LIST, FIRST, len(feature)):
            raise LogFormatError(f"the context feature {self.key(row)!r} is not one string")
        return feature[start:]


def as_text(data: bytes, errors: str = "strict") -> str:
    try:
        return data.decode(errors=errors)
    except UnicodeDecodeError:
        raise LogFormatError(f"the name {data[:80]!r} is not UTF-8") from None
