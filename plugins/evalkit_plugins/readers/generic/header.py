"""Finds which row of a CSV file is its header.

Counting known names is not enough: a block of settings may have more than the header, and a
result may hold words such as `question`. So each cell is also compared with the rest of its column.
"""

from collections.abc import Callable, Sequence
from contextlib import suppress
from itertools import islice
from typing import NamedTuple

from evalkit import CsvRows, RowError, Source
from evalkit_plugins.mapping import values
from evalkit_plugins.mapping.paths import plain
from evalkit_plugins.readers.generic import names

_ROWS_TO_COMPARE, _COLUMNS_TO_COMPARE = 30, 40
# Words that share a column. Unlike in `values.VERDICT_WORDS`, `pass` is unrelated to `yes`.
_OPPOSITES = (
    ("pass", "fail"), ("passed", "failed"), ("correct", "incorrect", "wrong"),
    ("true", "false"), ("yes", "no"),
)  # fmt: skip


class _Row(NamedTuple):
    cells: list[str]
    known_names: int
    heads_grades: bool
    """Whether more of its cells name a column of grades than look like values."""
    is_result: bool
    """Whether it heads no grades, and has a cell that is like the rest of its column."""


def find_csv(source: Source) -> CsvRows | None:
    """The file as a table. With no known name in it, its suffix must be `.csv` or `.tsv`."""
    known = names.KNOWN | {plain(path) for paths in source.mapping.values() for path in paths}

    def count_names(cells: list[str]) -> int:
        filled = {plain(cell.rpartition(".")[2]) for cell in cells if cell.strip()}
        if len(filled) < 2 or any(map(_is_number, cells[:2])):
            return 0
        found = (filled & known) | {plain(cell) for cell in cells if cell.lower().endswith("_id")}
        # `pass` and `error` are values as well as names, so together they count once.
        return len({"pass" if values.is_verdict(name) else name for name in found})

    if not (table := source.table(count_names)):
        return source.table() if source.suffix in (".csv", ".tsv") else None
    with suppress(RowError):  # reading the file reports it
        (_, named), whole = next(table.cells()), source.table()
        first = [cells for _, cells in islice(whole.cells(), _ROWS_TO_COMPARE)] if whole else []
        header = _header(first, named, count_names)
        if header != named:
            return source.table(lambda cells: cells == header) or table
    return table


def _header(
    table: Sequence[list[str]], most_named: list[str], count_names: Callable[[list[str]], int]
) -> list[str]:
    rows: list[_Row] = []
    chosen = None
    for number, cells in enumerate(table):
        results = sum(row.is_result for row in rows)
        if results > 1 and (chosen or most_named in table[:number]):
            break
        rows.append(row := _compared(table, number, count_names(cells)))
        # A block of settings or totals has at most one row of values, and the table follows it.
        is_inner = 0 < number < len(table) - 1
        if row.heads_grades and row.known_names > 1 and results <= 1 and is_inner:
            chosen = cells
    return chosen or _at_or_above(most_named, rows)


def _at_or_above(most_named: list[str], rows: Sequence[_Row]) -> list[str]:
    """The row with the most names, unless it is a result or heads a second table."""
    place = next((n for n, row in enumerate(rows) if row.cells == most_named), 0)
    above = rows[:place]
    if above and rows[place].is_result:
        headers = [r for r in above if not (r.is_result or any(map(names.YEAR.search, r.cells)))]
        ranked = sorted(headers, key=lambda row: (row.heads_grades, row.known_names))
        return (ranked[-1] if ranked else rows[place]).cells
    if above and above[0].heads_grades and sum(row.is_result for row in above) > 1:
        return above[0].cells
    return most_named


def _compared(table: Sequence[list[str]], number: int, known_names: int) -> _Row:
    cells = table[number]
    above, below = (
        [row for row in part if len(row) == len(cells) and row != cells]
        for part in (table[:number], table[number:])
    )
    grade_names = alike = 0
    for place, cell in enumerate(cells[:_COLUMNS_TO_COMPARE]):
        earlier = [row[place] for row in above]
        column = earlier[1:] + [row[place] for row in below]
        is_verdict = _is_verdict_given(cell, column, earlier, known_names)
        if not is_verdict and _names_grades(cell, column):
            grade_names += 1
        elif is_verdict or _is_like(cell, column):
            alike += 1
    heads_grades = grade_names > alike and not any(map(_is_number, cells[:2]))
    return _Row(cells, known_names, heads_grades, bool(alike) and not heads_grades)


def _is_verdict_given(cell: str, column: list[str], above: list[str], names_in_row: int) -> bool:
    """Whether `pass` is a value. In `id,pass` it is a name, unless the column has begun above."""
    has_header = any(plain(other) in names.USUAL["passed"] for other in above)
    has_begun = (has_header and not _is_number(above[-1])) or _is_like(cell, above)
    return values.is_verdict(cell) and (has_begun or (names_in_row < 2 and _is_like(cell, column)))


def _is_like(cell: str, column: Sequence[str]) -> bool:
    if _is_number(cell):
        return 2 * sum(map(_is_number, column)) > len(column)
    word = values.word(cell)
    alike = next((words for words in _OPPOSITES if word in words), [word])
    return bool(word) and any(values.word(other) in alike for other in column)


def _names_grades(cell: str, column: list[str]) -> bool:
    is_named = plain(cell) in names.USUAL["passed"] or names.GRADE.search(names.words(cell[:40]))
    filled = list(filter(str.strip, column)) if is_named and len(cell.split()) <= 2 else []
    return 2 * sum(map(values.is_grade, filled)) > len(filled)


def _is_number(cell: str) -> bool:
    return any(map(str.isdigit, cell[:2])) and values.is_number(cell)
