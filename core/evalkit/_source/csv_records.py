"""Splits CSV text into records of cells, and finds its separator and its header."""

import io
import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from functools import cache
from importlib.util import find_spec, module_from_spec
from itertools import accumulate, islice
from pathlib import Path
from typing import Any, NamedTuple

from evalkit._errors import RowError
from evalkit._source import limits

HeaderRating = Callable[[list[str]], int]
"""Given a row's cells, says how many of them are names that the reader knows."""

_SEPARATORS = ",;\t|"
_HEADER_SEARCH_ROWS = 30


class Layout(NamedTuple):
    separator: str
    title_rows: int
    """How many records come before the header."""


class Records(NamedTuple):
    """The records from one offset of a file to another."""

    path: Path
    separator: str
    start: int
    end: int
    verbatim: bool = False
    """Whether spaces after a separator belong to the cell."""

    def split(self, size: int) -> Iterator["Records"]:
        """Pieces of about `size` bytes, each of whole records.

        A quoted cell may hold line breaks, so only a scan from the start finds a record's end.
        """
        separator = re.escape(self.separator)
        quote = '"' if self.verbatim else ' *+"'
        cell = f'(?:{quote}[^"]*+(?:""[^"]*+)*+"|(?!{quote}))[^{separator}\\r\\n]*+'
        whole_records = re.compile(f"(?:{cell}(?:{separator}{cell})*+[\\r\\n]++)*+".encode())
        start, wanted = self.start, size
        with self.path.open("rb") as file:
            while self.end - start > wanted:
                file.seek(start)
                if length := whole_records.match(file.read(wanted)).end():  # type: ignore[union-attr]
                    yield self._replace(start=start, end=start + length)
                    start, wanted = start + length, size
                elif wanted > limits.MAX_ROW_BYTES:
                    raise limits.row_too_large(start)
                else:
                    wanted = min(2 * wanted, limits.MAX_ROW_BYTES + 1)
        yield self._replace(start=start)

    def cells(self) -> Iterator[tuple[int, list[str], list[bytes]]]:
        """Each record's offset, its cells, and the lines that it was read from."""
        with self.path.open("rb") as file:
            file.seek(self.start)
            lines = file.read(self.end - self.start).splitlines(keepends=True)
        offsets = list(accumulate(map(len, lines), initial=self.start))
        texts = map(bytes.decode, lines)
        records = _csv_reader(texts, self.separator, strict=True, verbatim=self.verbatim)
        first = 0
        try:
            for cells in records:
                yield offsets[first], cells, lines[first : records.line_num]
                first = records.line_num
        except UnicodeDecodeError as error:
            at = offsets[records.line_num] + error.start
            hint = 'Save the file as "CSV UTF-8".'
            raise RowError("the text is not valid UTF-8", hint=hint, at=at) from None
        except _csv_module().Error as error:
            hint = "Check its quotes."
            raise RowError(f"malformed CSV: {error}", hint=hint, at=offsets[first]) from None

    def with_nulls(self, cells: list[str], lines: list[bytes]) -> list[str | None]:
        """A record's cells, with None for the empty ones. If `verbatim`, `""` stays text."""
        separator, text = self.separator.encode(), b"".join(lines).rstrip(b"\r\n")
        if self.verbatim and separator + b'""' + separator in separator + text + separator:
            # The csv module does not say which cells had quotes, so cut out what is between them.
            # A cell that had quotes keeps one, and only a truly empty cell is left empty.
            marks = b'"'.join(text.split(b'"')[::2]).split(separator)
            if len(marks) == len(cells):
                return [cell if mark else None for cell, mark in zip(cells, marks, strict=True)]
        return [cell or None for cell in cells]


def layout_by_names(head: str, rate: HeaderRating) -> Layout | None:
    """The layout whose header is the row that `rate` rates highest, if any rates above 0.

    One cell may list known names too, so a separator is preferred if it splits most of the rows
    below into as many cells as the header.
    """
    ranks = {}
    for separator in _SEPARATORS:
        records = _first_records(head, separator)
        ratings = [0 if _is_markdown(cells, separator) else rate(cells) for cells in records]
        if (rating := max(ratings, default=0)) > 0:
            title_rows = ratings.index(rating)
            header, *below = records[title_rows:]
            fits = [len(cells) == len(header) for cells in below if width_of(cells)]
            most_fit = 2 * sum(fits) > len(fits)
            ranks[Layout(separator, title_rows)] = most_fit, rating, -title_rows
    return max(ranks, key=ranks.__getitem__, default=None)


def layout_by_shape(head: str, *, is_named_csv: bool) -> Layout | None:
    """The separator that gives the most rows one width, and the first row that fills that width.

    Unless the file's name says CSV, most rows must agree, since prose has commas too.
    """
    ranks = {}
    for separator in _SEPARATORS:
        records = _first_records(head, separator)
        filled = [cells for cells in records if width_of(cells)]
        split = [cells for cells in filled if width_of(cells) > 1]
        if not split:
            continue
        agreeing, size = _commonest(map(len, split))
        if is_named_csv or agreeing > max(1, len(filled) / 2):
            _, width = _commonest(width_of(cells) for cells in split if len(cells) == size)
            header = next(
                (n for n, cells in enumerate(records) if _could_be_header(cells, width)), None
            )
            if header is not None:
                ranks[Layout(separator, header)] = agreeing, size
    return max(ranks, key=ranks.__getitem__, default=None)


def width_of(cells: list[str]) -> int:
    """How many cells there are, up to the last that is filled."""
    return max((number for number, cell in enumerate(cells, 1) if cell.strip()), default=0)


def _is_markdown(cells: list[str], separator: str) -> bool:
    """Whether the row starts with `|`, as those of a Markdown table do."""
    return separator == "|" and bool(cells) and cells[0] == ""


def _could_be_header(cells: list[str], width: int) -> bool:
    """A title fills few cells, whereas a header leaves at most an index column unnamed."""
    return width_of(cells) >= width and 2 * sum(bool(cell.strip()) for cell in cells) > width


def _commonest(numbers: Iterable[int]) -> tuple[int, int]:
    """How often the commonest number occurs, and the number. The larger wins a tie."""
    return max((count, number) for number, count in Counter(numbers).items())


def _first_records(head: str, separator: str) -> list[list[str]]:
    return list(islice(_csv_reader(io.StringIO(head, newline=""), separator), _HEADER_SEARCH_ROWS))


def _csv_reader(
    lines: Iterable[str], separator: str, *, strict: bool = False, verbatim: bool = False
) -> Any:
    return _csv_module().reader(
        lines, delimiter=separator, skipinitialspace=not verbatim, strict=strict
    )


@cache
def _csv_module() -> Any:
    """A private copy of the `_csv` module, so that raising its field size limit affects no one."""
    spec = find_spec("_csv")
    assert spec
    assert spec.loader
    parser = module_from_spec(spec)
    spec.loader.exec_module(parser)
    parser.field_size_limit((1 << 31) - 1)  # rows are measured as they are read
    return parser
