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
from evalkit._source.rows import JsonRows, Span

_FOOTER_BYTES = 1 << 12
_FOOTER_ROWS = 30
_SUMMARY_LABEL = re.compile(
    r"\W*(totals?|grand[\W_]*total|sum|average|avg|mean|overall)\W*", re.IGNORECASE
)

_Record = tuple[int, list[str], list[str]]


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
        # Only a reading from the start can tell a record's end from a quoted line break.
        header, body = self._header_and_body
        start, size = body.start, limits.SPAN_BYTES // 2  # CSV is denser than JSON
        for at, _, _ in body.cells() if body.end - start > size else ():
            if at - start > size and body.end - at > _FOOTER_BYTES:
                yield _CsvSpan(body._replace(start=start, end=at), header)
                start = at
        yield _CsvSpan(body._replace(start=start), header, is_last=True)

    def index(self, schema: type[Any]) -> NoReturn:
        raise RowError("expected JSON, but the file is CSV", at=self._whole.start)

    def _spans_to_sample(self) -> Iterator[Span]:
        header, body = self._header_and_body
        yield _CsvSpan(body._replace(end=min(body.end, body.start + limits.SPAN_BYTES)), header)

    @cached_property
    def _header_and_body(self) -> tuple[list[str], Records]:
        whole = self._whole
        records = islice(whole.cells(), self._title_rows, None)
        at, cells, lines = next(records, (whole.start, [], []))
        header = _stripped(cells)
        _check_header(header, at)
        return header, whole._replace(start=at + len("".join(lines).encode()))


class _CsvSpan(NamedTuple):
    records: Records
    header: list[str]
    is_last: bool = False

    def rows(self) -> Iterator[tuple[int, dict[str, Any] | RowError]]:
        header, width = self.header, width_of(self.header)
        records: Iterable[_Record] = self.records.cells()
        footer = self.records.end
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
            elif len(cells) < width or (len(cells) > len(header) and width_of(cells) > width):
                message = f"the row has {len(cells)} cells, but the header has {width}"
                yield at, RowError(message, hint="Check its quotes and separators.")
            else:
                values = self._with_nulls(cells, lines) if "" in cells else cells
                row = dict(zip(header, values, strict=False))
                row.pop("", None)
                yield at, row

    def _with_nulls(self, cells: list[str], lines: list[str]) -> list[Any]:
        if not self.records.verbatim:
            return [cell or None for cell in cells]
        quotes = self.records.quoted(lines)
        return [c if c or quote else None for c, quote in zip(cells, quotes, strict=False)]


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
