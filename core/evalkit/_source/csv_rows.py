"""The rows of a CSV file as spreadsheets save it, each a dict by the header's names."""

from collections.abc import Iterator
from functools import cached_property
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple, NoReturn

from evalkit._errors import RowError
from evalkit._source import limits
from evalkit._source.csv_records import Layout, Records, width_of
from evalkit._source.decoding import not_json
from evalkit._source.rows import JsonRows, Span

_SAMPLE_BYTES = 1 << 17

_Record = tuple[int, list[str], list[bytes]]


class CsvRows(JsonRows):
    """Each cell is text, or None if it is empty."""

    def __init__(self, path: Path, start: int, layout: Layout, *, verbatim: bool = False) -> None:
        self._whole = Records(path, layout.separator, start, path.stat().st_size, verbatim)
        self._title_rows = layout.title_rows

    @property
    def header(self) -> list[str]:
        """The names of the columns. A missing or repeated name is a `RowError`."""
        return self._header_and_body[0]

    def spans(self) -> Iterator[Span]:
        return self._spans(limits.SPAN_BYTES // 5)  # CSV is denser than JSON

    def cells(self) -> Iterator[tuple[int, list[str]]]:
        """The place and the cells of the header, and then of each row that is not empty.

        This is for a table whose columns go by position, since their names may repeat.
        """
        records = islice(self._records(), self._title_rows, None)
        return ((at, cells) for at, cells, _ in records if width_of(cells))

    def _records(self) -> Iterator[_Record]:
        return (record for piece in self._whole.split(_SAMPLE_BYTES) for record in piece.cells())

    def index(self, schema: type[Any]) -> NoReturn:
        raise RowError("expected JSON, but the file is CSV", at=self._whole.start)

    def _spans_to_sample(self) -> Iterator[Span]:
        return self._spans(_SAMPLE_BYTES)

    def _spans(self, size: int) -> Iterator[Span]:
        header, body = self._header_and_body
        return (_CsvSpan(piece, header) for piece in body.split(size))

    @cached_property
    def _header_and_body(self) -> tuple[list[str], Records]:
        whole, records = self._whole, self._records()
        at, cells, lines = next(islice(records, self._title_rows, None), (whole.start, [], []))
        header = _stripped(cells)
        _check_header(header, at)
        return header, whole._replace(start=at + sum(map(len, lines)))


class _CsvSpan(NamedTuple):
    records: Records
    header: list[str]

    def rows(self) -> Iterator[tuple[int, dict[str, Any] | RowError]]:
        header, width = self.header, width_of(self.header)
        for at, cells, lines in self.records.cells():
            first = cells[0].strip() if cells else ""
            if first in ("", header[0]) and (not width_of(cells) or _stripped(cells) == header):
                continue  # an empty row, or the header of a file that was appended
            if len(cells) == 1 and first.startswith("```"):
                yield at, not_json(first.encode(), at)
            elif len(cells) < width or (len(cells) > len(header) and width_of(cells) > width):
                message = f"the row has {len(cells)} cells, but the header has {width}"
                yield at, RowError(message, hint="Check its quotes and separators.")
            else:
                values = self.records.with_nulls(cells, lines) if "" in cells else cells
                row = dict(zip(header, values, strict=False))
                row.pop("", None)
                yield at, row


def _stripped(cells: list[str]) -> list[str]:
    return [cell.strip() for cell in cells]


def _check_header(header: list[str], at: int) -> None:
    if not any(header):
        raise RowError("the table has no header", at=at)
    seen = set()
    for name in filter(None, header):
        if name.casefold() in seen:
            raise RowError(f"the header has two columns called {name[:60]!r}", at=at)
        seen.add(name.casefold())
