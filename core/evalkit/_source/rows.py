"""Rows of JSON that stay on disk until they are asked for, a span at a time."""

import mmap
from abc import ABC, abstractmethod
from array import array
from collections.abc import Callable, Iterable, Iterator
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple, Protocol, TypeVar

from evalkit._errors import Place, RowError
from evalkit._source import limits
from evalkit._source.decoding import decode
from evalkit._source.references import RowRef, decode_fields

T = TypeVar("T")


class Span(Protocol):
    """Consecutive rows that can be pickled, and so read in another process."""

    def rows(self) -> Iterable[tuple[Place, Any]]:
        """Each row with its place: JSON text as `bytes`, a decoded value, or a `RowError`."""


def decoded(place: Place, row: Any) -> Any:
    """The value of a row as a span gave it. A bad row raises its `RowError`."""
    if type(row) is bytes:
        if type(place) is int:
            return decode(row, place)
        try:
            return decode(row)
        except RowError as fault:
            fault.at = place
            raise
    if isinstance(row, RowError):
        raise row
    return row


def located_rows(
    spans: Iterable[Span], convert: Callable[[Any], Any] | None = None
) -> Iterator[tuple[Place, Any]]:
    """Each row's place with its value, or with what `convert` makes of that.

    For a row that cannot be decoded or converted, the value is its `RowError`, with `at` set.
    """
    for span in spans:
        for place, row in span.rows():
            try:
                value = decoded(place, row)
                if convert:
                    value = convert(value)
            except RowError as fault:
                if fault.at is None:
                    fault.at = place
                value = fault.with_traceback(None)
            yield place, value


class _LineSpan(NamedTuple):
    path: Path
    start: int
    end: int

    def rows(self) -> Iterator[tuple[int, bytes]]:
        at = self.start
        with self.path.open("rb", buffering=1 << 18) as file:
            file.seek(at)
            for line in file:
                if not line.isspace():
                    yield at, line.rstrip()
                at += len(line)
                if at >= self.end:
                    return


class _ElementSpan(NamedTuple):
    path: Path
    bounds: "array[int]"
    """The start and the end of each element, in turn."""

    def rows(self) -> Iterator[tuple[int, bytes]]:
        with self.path.open("rb", buffering=1 << 18) as file:
            for start, end in zip(self.bounds[::2], self.bounds[1::2], strict=True):
                file.seek(start)
                yield start, file.read(end - start)


class _OversizedRow(NamedTuple):
    at: int

    def rows(self) -> Iterator[tuple[int, RowError]]:
        yield self.at, limits.row_too_large(self.at)


class JsonRows(ABC):
    """Rows of JSON values that stay on disk: lines, an array's elements, or a table's rows."""

    _path: Path

    @abstractmethod
    def spans(self) -> Iterator[Span]: ...

    def __iter__(self) -> Iterator[Any]:
        return (decoded(place, row) for span in self.spans() for place, row in span.rows())

    def index(self, schema: type[T]) -> Iterator[tuple[RowRef, T | None]]:
        """Where each row is, with the few fields of it that say which result it belongs to.

        A row that does not fit `schema` has None. Loading it later raises its fault.
        """
        for span in self.spans():
            for place, row in span.rows():
                if isinstance(row, RowError):
                    yield RowRef(self._path, int(place), limits.MAX_ROW_BYTES + 1), None
                else:
                    yield RowRef(self._path, int(place), len(row)), decode_fields(row, schema)

    def sample(self, count: int) -> list[dict[str, Any]]:
        """The valid objects among the first `count` rows, or fewer where rows are large."""
        rows = islice(located_rows(islice(self._spans_to_sample(), 2)), count)
        return [value for _, value in rows if isinstance(value, dict)]

    def _spans_to_sample(self) -> Iterator[Span]:
        return self.spans()


class JsonLines(JsonRows):
    def __init__(self, path: Path, text: bytes | mmap.mmap, start: int) -> None:
        self._path, self._text, self._start = path, text, start

    def spans(self) -> Iterator[Span]:
        text, start, size = self._text, self._start, len(self._text)
        while start < size:
            end = text.find(b"\n", start + limits.SPAN_BYTES) + 1 or size
            last_line = text.rfind(b"\n", start, start + limits.SPAN_BYTES) + 1 or start
            if end - last_line <= limits.MAX_ROW_BYTES:
                yield _LineSpan(self._path, start, end)
            else:
                if last_line > start:
                    yield _LineSpan(self._path, start, last_line)
                yield _OversizedRow(last_line)
            start = end


class JsonArray(JsonRows):
    def __init__(self, path: Path) -> None:
        self._path = path
        self._spans: list[_ElementSpan | _OversizedRow] = []
        self._open_bounds: array[int] | None = None
        self._length = 0
        self.was_read = False

    def append(self, start: int, end: int) -> None:
        self._length += 1
        if end - start > limits.MAX_ROW_BYTES:
            self._spans.append(_OversizedRow(start))
            self._open_bounds = None
            return
        if self._open_bounds is None or start - self._open_bounds[0] > limits.SPAN_BYTES:
            self._open_bounds = array("Q")
            self._spans.append(_ElementSpan(self._path, self._open_bounds))
        self._open_bounds.extend((start, end))

    def __len__(self) -> int:
        return self._length

    def spans(self) -> Iterator[Span]:
        yield from self._spans
        self.was_read = True

    def _spans_to_sample(self) -> Iterator[Span]:
        return iter(self._spans)


def load_json(value: Any) -> Any:
    """A part of `Source.document()` as plain values, with its `JsonRows` read into lists."""
    if isinstance(value, dict):
        return {name: load_json(item) for name, item in value.items()}
    return list(value) if isinstance(value, JsonRows) else value
