"""Walks over JSON text without decoding it, to find where its values lie."""

import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from mmap import mmap

import msgspec

from evalkit._errors import RowError
from evalkit._source.decoding import CUT_SHORT, decode
from evalkit._source.limits import MAX_DEPTH, MAX_ROW_BYTES

_STRING = rb'"(?:[^"\\]++|\\.)*+"'
_SPACE = re.compile(rb"[ \t\r\n]*+")
_SCALAR = re.compile(_STRING + rb'|[^\s,:"\[\]{}]++', re.DOTALL)
_NAME = re.compile(rb"(%b)\s*+:\s*+" % _STRING, re.DOTALL)
_COMMA = re.compile(rb"[ \t\r\n]*+(,?)[ \t\r\n]*+")
_TO_BRACKET = re.compile(rb'(?:[^"\[\]{}]++|%b)*+(?:([\[{])|[\]}])' % _STRING, re.DOTALL)
_TRAILING = re.compile(r"trailing characters \(byte (\d+)\)")
_skip_value = msgspec.json.Decoder(msgspec.Raw).decode
_split_array = msgspec.json.Decoder(list[msgspec.Raw]).decode
_BATCH_BYTES, _OPENING_BYTES = 1 << 18, 8


class Scanner:
    """A cursor in JSON text."""

    def __init__(self, text: memoryview, at: int) -> None:
        self.text = text
        self.at = at
        self.skip_space()

    def skip_space(self) -> None:
        self.at = _SPACE.match(self.text, self.at).end()  # type: ignore[union-attr]

    def peek(self) -> bytes:
        return bytes(self.text[self.at : self.at + 1])

    def skip(self) -> None:
        """Move past the value at the cursor."""
        rest = self.text[self.at :]
        if not rest or rest[0] not in b"{[":
            self.at = self._expect(_SCALAR, "a value").end()
            return
        try:
            _skip_value(rest)
        except (msgspec.DecodeError, RecursionError) as error:
            # Where the decoder meets the next value is where this one ended.
            if trailing := _TRAILING.search(str(error)):
                self.at += int(trailing[1]) - 1
            else:
                self._skip_brackets()
        else:
            self.at = len(self.text)

    def holds_one_container(self) -> bool:
        """Whether the rest of the text is one object or array, going by its brackets."""
        if self.peek() not in (b"{", b"["):
            return False
        try:
            self.skip()
        except RowError:
            return False
        self.skip_space()
        return not self.peek()

    def _skip_brackets(self) -> None:
        """Skip a value that is not strict JSON. Any error in it is reported when it is decoded."""
        start, depth = self.at, 0
        while depth <= MAX_DEPTH and (bracket := _TO_BRACKET.match(self.text, self.at)):
            self.at = bracket.end()
            depth += 1 if bracket[1] else -1
            if depth == 0:
                return
        decode(bytes(self.text[start : self.at + 65536]), start)
        raise RowError(CUT_SHORT, at=len(self.text) - 1)

    def items(self) -> Iterator[str | int]:
        """Stop at each value of the object or array at the cursor, giving its name or index.

        The caller moves past the value before asking for the next.
        """
        closer = b"}" if self.peek() == b"{" else b"]"
        self.at += 1
        self.skip_space()
        index, more = 0, self.peek() != closer
        while more:
            if closer == b"}":
                name = self._expect(_NAME, "a member's name")
                self.at = name.end()
                yield decode(name[1], name.start())
            else:
                yield index
            comma = self._expect(_COMMA, "a comma")
            self.at, index, more = comma.end(), index + 1, bool(comma[1])
        if self.peek() != closer:
            raise self._unexpected(f"`,` or `{closer.decode()}`")
        self.at += 1

    def elements(self) -> Iterator[tuple[int, int]]:
        """Move past the array at the cursor, giving the start and end of each element."""
        next_batch = 0
        for _ in self.items():
            start = self.at
            self.skip()
            yield start, self.at
            if self.at >= next_batch:
                next_batch = self.at + _BATCH_BYTES
                yield from self._elements_until(next_batch)

    def _elements_until(self, about: int) -> Iterator[tuple[int, int]]:
        """Move past the elements up to roughly offset `about`, giving the start and end of each.

        One call of the decoder splits them all, which is quicker than skipping each. The batch
        ends where the bytes around the comma at the cursor appear again. If the decoder finds
        that this is not between two elements, the cursor stays where it is.
        """
        gap = self._expect(_COMMA, "a comma")
        start, separator = gap.end(), bytes(gap[0])
        boundary = bytes(self.text[self.at - 1 : start + _OPENING_BYTES])
        cut = bytes(self.text[about : about + _BATCH_BYTES // 8]).find(boundary)
        if not gap[1] or cut < 0:
            return
        batch = b"".join([b"[", self.text[start : about + cut + 1], b"]"])
        with suppress(msgspec.DecodeError, RecursionError):
            elements = _split_array(batch)
            if not batch.startswith(separator.join(elements), 1):  # they are unevenly spaced
                return
            for element in elements:
                self.at = start + len(element)
                yield start, self.at
                start = self.at + len(separator)

    def seek(self, path: Sequence[str | int]) -> None:
        """Move into the value at the cursor, as far along `path` as it goes."""
        for step in path:
            if self.peek() not in (b"{", b"["):
                return
            container = self.at
            for key in self.items():
                if key == step:
                    break
                self.skip()
            else:
                self.at = container
                return

    def _expect(self, pattern: re.Pattern[bytes], what: str) -> re.Match[bytes]:
        if match := pattern.match(self.text, self.at):
            return match
        raise self._unexpected(what)

    def _unexpected(self, what: str) -> RowError:
        in_open_string = self.peek() == b'"' and not _SCALAR.match(self.text, self.at)
        if self.at >= len(self.text) or in_open_string:
            return RowError(CUT_SHORT, at=len(self.text) - 1)
        return RowError(f"malformed JSON: expected {what}", at=self.at)


def has_json_lines(text: bytes | mmap, start: int, lines: int) -> bool:
    """Whether one of the first `lines` is a row of JSON Lines, rather than part of a document."""
    view, end = memoryview(text), start
    for number in range(lines):
        line = Scanner(view, end)
        end = text.find(b"\n", line.at, line.at + 2 * MAX_ROW_BYTES) + 1 or len(text)
        following = Scanner(view, end).peek()
        # Within one document, a comma or a closing bracket would have to follow a value.
        # The last line counts only as the second of two, of which the first may be damaged.
        may_be_row = following not in (b",", b"]", b"}") and (following or number == 1)
        if may_be_row and Scanner(view[:end], line.at).holds_one_container():
            return True
        opens_array = number == 0 and line.peek() == b"["
        if opens_array or not following:
            break
    return False
