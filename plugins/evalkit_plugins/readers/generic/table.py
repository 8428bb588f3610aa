"""CSV as spreadsheets save it: any usual separator, and perhaps a title above the header."""

import csv
import io
from collections.abc import Collection, Iterator
from itertools import islice
from typing import Any, NamedTuple

from evalkit import MAX_ROW_BYTES, RowError, Source
from evalkit_plugins.readers.generic import names
from evalkit_plugins.readers.generic.names import plain

_SEPARATORS = ",;\t|"
_TITLE_ROWS = 30
_ROWS_IN_SPAN = 4096
_SPAN_BYTES = 2 << 20
_SUMMARY_ROWS = frozenset(
    {"total", "totals", "grandtotal", "sum", "average", "avg", "mean", "overall"}
)
_USUAL_NAMES = frozenset(names.LAST_RESORT_CASES).union(*names.USUAL.values())


class _Cells(NamedTuple):
    located: list[tuple[int, dict[str, Any] | RowError]]

    def rows(self) -> list[tuple[int, dict[str, Any] | RowError]]:
        return self.located


class Table(NamedTuple):
    source: Source
    separator: str
    title_rows: int

    @classmethod
    def find(cls, source: Source) -> "Table | None":
        """The separator and the row under which the most cells are names of fields."""
        if b"\0" in source.head[:1024] or source.head.lstrip().startswith((b"{", b"[{", b"[\n")):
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

    def sample(self, count: int) -> list[dict[str, Any]]:
        rows = islice(self._rows(), count)
        return [row for _, row in rows if isinstance(row, dict)]

    def spans(self) -> Iterator[_Cells]:
        span: list[tuple[int, dict[str, Any] | RowError]] = []
        for at, row in self._rows():
            if span and (len(span) >= _ROWS_IN_SPAN or at - span[0][0] > _SPAN_BYTES):
                yield _Cells(span)
                span = []
            span.append((at, row))
        yield _Cells(span)

    def _rows(self) -> Iterator[tuple[int, dict[str, Any] | RowError]]:
        records = islice(self._records(), self.title_rows, None)
        at, cells = next(records)
        header = [cell.strip() for cell in cells]
        _refuse_namesakes(header, at)
        width = max(number for number, name in enumerate(header) if name) + 1
        for at, cells in records:
            filled = [cell for cell in cells if cell and not cell.isspace()]
            if not filled or (cells[0].strip() == header[0] and _stripped(cells) == header):
                continue  # an empty row, or the header of a file that was joined on
            if len(cells) < width or (len(cells) > len(header) and any(_stripped(cells[width:]))):
                message = f"the row has {len(cells)} cells, but the header has {width}"
                yield at, RowError(message, hint="Check its quotes and separators.")
            elif len(filled) < width and plain(filled[0]) in _SUMMARY_ROWS:
                hint = "Remove it, or pass over it with --skip-invalid."
                yield at, RowError("the row looks like a total of the others", hint=hint)
            else:
                yield at, {name: cell or None for name, cell in zip(header, cells) if name}  # noqa: B905

    def _records(self) -> Iterator[tuple[int, list[str]]]:
        """Each record with the offset at which it starts."""
        csv.field_size_limit(max(csv.field_size_limit(), MAX_ROW_BYTES))
        start = read = self.source.start

        def lines(file: io.TextIOBase) -> Iterator[str]:
            nonlocal read
            while line := file.readline(MAX_ROW_BYTES + 1):
                try:
                    read += len(line) if line.isascii() else len(line.encode())
                except UnicodeError as error:
                    at = read + len(line[: error.start].encode())  # type: ignore[attr-defined]
                    hint = 'Save the file as "CSV UTF-8".'
                    raise RowError("the text is not valid UTF-8", hint=hint, at=at) from None
                if read - start > MAX_ROW_BYTES:
                    raise RowError(f"the row is larger than {MAX_ROW_BYTES >> 20} MiB", at=start)
                yield line

        with self.source.path.open(
            encoding="utf-8-sig", errors="surrogateescape", newline=""
        ) as file:
            try:
                for cells in _reader(lines(file), self.separator, strict=True):
                    yield start, cells
                    start = read
            except csv.Error as error:
                raise RowError(
                    f"malformed CSV: {error}", hint="Check its quotes.", at=start
                ) from None


def _reader(lines: Any, separator: str, *, strict: bool) -> Iterator[list[str]]:
    return csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=strict)


def _merits(text: str, separator: str, known: Collection[str]) -> Iterator[tuple[int, int]]:
    """For each of the first rows: how many known names it has, and how many cells."""
    for cells in islice(
        _reader(io.StringIO(text, newline=""), separator, strict=False), _TITLE_ROWS
    ):
        filled = {plain(cell.rpartition(".")[2]) for cell in cells if cell.strip()}
        is_markdown = separator == "|" and bool(cells) and not cells[0]
        is_header = len(filled) > 1 and not is_markdown
        yield (sum(name in known for name in filled), len(filled)) if is_header else (0, 0)


def _stripped(cells: list[str]) -> list[str]:
    return [cell.strip() for cell in cells]


def _refuse_namesakes(header: list[str], at: int) -> None:
    seen = set()
    for name in filter(None, header):
        if name.casefold() in seen:
            raise RowError(f"the header has two columns called {name[:60]!r}", at=at)
        seen.add(name.casefold())
