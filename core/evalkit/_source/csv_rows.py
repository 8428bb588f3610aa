"""The rows of a CSV file as spreadsheets save it, each a dict by the header's names."""

import re
from collections.abc import Iterable, Iterator
from functools import cached_property
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple, NoReturn

from evalkit._errors import RowError
from evalkit._source import limits
from evalkit._source.csv_records import Layout, Records, width_of
from evalkit._source.decoding import not_json
from evalkit._source.rows import JsonRows, Span

_GLANCE_BYTES = 1 << 17
_FOOTER_ROWS = 30
_SUMMARY_LABEL = re.compile(
    r"\W*(grand[\W_]*)?(total|sum|average|avg|mean|overall)s?([ _]scores?| ?\(.*\))?\W*", re.I
)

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
        return (record for piece in self._whole.split(_GLANCE_BYTES) for record in piece.cells())

    def index(self, schema: type[Any]) -> NoReturn:
        raise RowError("expected JSON, but the file is CSV", at=self._whole.start)

    def _spans_to_sample(self) -> Iterator[Span]:
        return self._spans(_GLANCE_BYTES)

    def _spans(self, size: int) -> Iterator[Span]:
        header, body = self._header_and_body
        return (_CsvSpan(piece, header, piece.end == body.end) for piece in body.split(size))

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
    is_last: bool = False

    def rows(self) -> Iterator[tuple[int, dict[str, Any] | RowError]]:
        header, width = self.header, width_of(self.header)
        records: Iterable[_Record] = self.records.cells()
        footer, verbatim = self.records.end, self.records.verbatim
        if self.is_last:
            records = [record for record in records if "".join(record[1]).strip()]
            footer = _footer_start(records) or footer
        for at, cells, lines in records:
            first = cells[0].strip() if cells else ""
            if first in ("", header[0]) and (not width_of(cells) or _stripped(cells) == header):
                continue  # an empty row, or the header of a file that was appended
            if at >= footer:
                hint = "Remove it, or skip it with `skip_invalid=True`."
                yield at, RowError("the row looks like a total of the others", hint=hint)
            elif len(cells) == 1 and first.startswith("```"):
                yield at, not_json(first.encode(), at)
            elif len(cells) < width or (len(cells) > len(header) and width_of(cells) > width):
                message = f"the row has {len(cells)} cells, but the header has {width}"
                yield at, RowError(message, hint="Check its quotes and separators.")
            else:
                values: list[Any] = cells
                if "" in cells:
                    values = [cell or None for cell in cells]
                    if verbatim and b'""' in (text := b"".join(lines)):
                        values = self._with_empty_texts(values, text)
                row = dict(zip(header, values, strict=False))
                row.pop("", None)
                yield at, row

    def _with_empty_texts(self, values: list[Any], record: bytes) -> list[Any]:
        if not (record.startswith(b'""') or self.records.separator.encode() + b'""' in record):
            return values
        quotes = self.records.quoted(record)
        return [v or ("" if quote else None) for v, quote in zip(values, quotes, strict=False)]


def _stripped(cells: list[str]) -> list[str]:
    return [cell.strip() for cell in cells]


def _footer_start(records: list[_Record]) -> int | None:
    """Where the closing rows of totals begin.

    A row that starts with `sum` is data if that is in lower case and the row is as full as others.
    """
    last = [(at, list(filter(None, _stripped(cells)))) for at, cells, _ in records[-_FOOTER_ROWS:]]
    filled = [(at, cells, _SUMMARY_LABEL.fullmatch(cells[0])) for at, cells in last if cells]
    fewest = min((len(cells) for _, cells, label in filled if not label), default=0)
    start = None
    for at, cells, label in reversed(filled):
        if not label or (cells[0].islower() and len(cells) >= fewest):
            break
        start = at
    return start


def _check_header(header: list[str], at: int) -> None:
    if not any(header):
        raise RowError("the table has no header", at=at)
    seen = set()
    for name in filter(None, header):
        if name.casefold() in seen:
            raise RowError(f"the header has two columns called {name[:60]!r}", at=at)
        seen.add(name.casefold())
