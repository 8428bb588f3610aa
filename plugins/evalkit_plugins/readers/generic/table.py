"""CSV as spreadsheets save it: any usual separator, and perhaps a title above the header."""

import csv
import io
from collections.abc import Collection, Iterable, Iterator
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

from evalkit import MAX_ROW_BYTES, RowError, Source
from evalkit_plugins.readers.generic import names, values
from evalkit_plugins.readers.generic.names import plain

_SEPARATORS = ",;\t|"
_TITLE_ROWS = 30
_SPAN_BYTES = 2 << 20
_FOOTER_BYTES = 1 << 12
_SUMMARY_ROWS = frozenset(
    {"total", "totals", "grandtotal", "sum", "average", "avg", "mean", "overall"}
)
_USUAL_NAMES = frozenset(names.CASE_NAMES).union(*names.USUAL.values())


class Records(NamedTuple):
    """The records from one offset of a file to another."""

    path: Path
    separator: str
    start: int
    end: int

    def cells(self) -> Iterator[tuple[int, list[str]]]:
        """Each record with the offset at which it starts."""
        csv.field_size_limit(max(csv.field_size_limit(), MAX_ROW_BYTES))
        start = read = self.start

        def lines(file: io.TextIOBase) -> Iterator[str]:
            nonlocal read
            while start < self.end and (line := file.readline(MAX_ROW_BYTES + 1)):
                try:
                    read += len(line) if line.isascii() else len(line.encode())
                except UnicodeEncodeError as error:
                    at = read + len(line[: error.start].encode())
                    hint = 'Save the file as "CSV UTF-8".'
                    raise RowError("the text is not valid UTF-8", hint=hint, at=at) from None
                if read - start > MAX_ROW_BYTES:
                    raise RowError(f"the row is larger than {MAX_ROW_BYTES >> 20} MiB", at=start)
                yield line

        with self.path.open(encoding="utf-8", errors="surrogateescape", newline="") as file:
            file.seek(start)
            try:
                for cells in _reader(lines(file), self.separator, strict=True):
                    yield start, cells
                    start = read
            except csv.Error as error:
                hint = "Check its quotes."
                raise RowError(f"malformed CSV: {error}", hint=hint, at=start) from None


class _Rows(NamedTuple):
    records: Records
    header: list[str]
    is_last: bool = False

    def rows(self) -> Iterator[tuple[int, dict[str, Any] | RowError]]:
        header = self.header
        width = max(number for number, name in enumerate(header) if name) + 1
        records: Iterable[tuple[int, list[str]]] = self.records.cells()
        footer = self.records.end
        if self.is_last:
            records = list(records)
            footer = _footer(records) or footer
        for at, cells in records:
            first = cells[0].strip() if cells else ""
            if first in ("", header[0]) and (_is_empty(cells) or _stripped(cells) == header):
                continue  # an empty row, or the header of a file that was joined on
            if at >= footer:
                hint = "Remove it, or pass over it with --skip-invalid."
                yield at, RowError("the row looks like a total of the others", hint=hint)
            elif len(cells) < width or (len(cells) > len(header) and not _is_empty(cells[width:])):
                message = f"the row has {len(cells)} cells, but the header has {width}"
                yield at, RowError(message, hint="Check its quotes and separators.")
            else:
                row: dict[str, Any] = dict(zip(header, cells, strict=False))
                row.pop("", None)
                yield at, {n: cell or None for n, cell in row.items()} if "" in cells else row


class Table(NamedTuple):
    source: Source
    separator: str
    title_rows: int

    @classmethod
    def find(cls, source: Source) -> "Table | None":
        """The separator and the row under which the most cells are names of fields."""
        if b"\0" in source.head[:1024].partition(b"\n")[0] or source.head.lstrip().startswith(
            (b"{", b"[{", b"[\n")
        ):
            return None
        known = _USUAL_NAMES | {plain(p) for paths in source.mapping.values() for p in paths}
        text = source.head.decode(errors="replace")
        found = [
            (merit, -number, separator)
            for separator in _SEPARATORS
            for number, merit in enumerate(_merits(text, separator, known))
            if merit[0] or (merit[1] > 1 and cls.is_named_so(source))
        ]
        if not found:
            return None
        _, row, separator = max(found, key=lambda candidate: candidate[:2])
        return cls(source, separator, -row)

    @staticmethod
    def is_named_so(source: Source) -> bool:
        return source.name.lower().removesuffix(".gz").endswith((".csv", ".tsv"))

    def beginning(self) -> _Rows:
        """The rows, for a look at the first few."""
        header, body = self.split()
        return _Rows(body, header)

    def spans(self) -> Iterator[_Rows]:
        """Only a reading from the start can tell a record's end from a quoted line break."""
        header, body = self.split()
        start = body.start
        for at, _ in body.cells() if body.end - start > _SPAN_BYTES else ():
            if at - start > _SPAN_BYTES and body.end - at > _FOOTER_BYTES:
                yield _Rows(body._replace(start=start, end=at), header)
                start = at
        yield _Rows(body._replace(start=start), header, is_last=True)

    def split(self) -> tuple[list[str], Records]:
        """The names of the columns, and the records below them."""
        path = self.source.path
        whole = Records(path, self.separator, self.source.start, path.stat().st_size)
        records = islice(whole.cells(), self.title_rows, None)
        at, cells = next(records, (whole.start, []))
        header = _stripped(cells)
        _check_header(header, at)
        return header, whole._replace(start=next(records, (whole.end, []))[0])


def _reader(lines: Iterable[str], separator: str, *, strict: bool) -> Iterator[list[str]]:
    return csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=strict)


def _merits(text: str, separator: str, known: Collection[str]) -> Iterator[tuple[int, int]]:
    """For each of the first rows: how many known names it has, and how many cells."""
    for cells in islice(
        _reader(io.StringIO(text, newline=""), separator, strict=False), _TITLE_ROWS
    ):
        filled = {plain(cell.rpartition(".")[2]) for cell in cells if cell.strip()}
        is_markdown = separator == "|" and bool(cells) and not cells[0]
        is_data = any(cell[:1].isdigit() and values.is_number(cell) for cell in cells[:2])
        is_header = len(filled) > 1 and not is_markdown and not is_data
        usual = {name for name in filled if name in known}
        usual |= {
            cell for cell in cells if cell.lower().endswith("_id") and plain(cell) not in known
        }
        # `pass` and `error` are values as well as names, so a row of them is no better than one.
        merit = len({"pass" if values.is_verdict(name) else name for name in usual})
        yield (merit, len(filled)) if is_header else (0, 0)


def _stripped(cells: list[str]) -> list[str]:
    return [cell.strip() for cell in cells]


def _is_empty(cells: list[str]) -> bool:
    return not "".join(cells).strip()


def _footer(records: list[tuple[int, list[str]]]) -> int | None:
    """Where the totals at the end begin. A case called `sum` is neither capitalised nor sparse."""
    filled = [(at, list(filter(None, _stripped(cells)))) for at, cells in records[-_TITLE_ROWS:]]
    filled = [(at, cells) for at, cells in filled if cells]
    fewest = min((len(c) for _, c in filled if plain(c[0]) not in _SUMMARY_ROWS), default=0)
    start = None
    for at, cells in reversed(filled):
        if plain(cells[0]) not in _SUMMARY_ROWS or (cells[0].islower() and len(cells) >= fewest):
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
