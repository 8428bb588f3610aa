"""Finds which row of a CSV file is its header."""

from contextlib import suppress
from itertools import islice

from evalkit import CsvRows, RowError, Source
from evalkit_plugins.mapping import values
from evalkit_plugins.mapping.paths import plain
from evalkit_plugins.readers.generic import names

_ROWS_TO_COMPARE = 50


def find_csv(source: Source) -> CsvRows | None:
    """The header is the row with the most known names. Without any, the file's name must tell."""
    known = names.KNOWN | {plain(path) for paths in source.mapping.values() for path in paths}

    def count_names(cells: list[str]) -> int:
        filled = {plain(cell.rpartition(".")[2]) for cell in cells if cell.strip()}
        if len(filled) < 2 or any(c[:1].isdigit() and values.is_number(c) for c in cells[:2]):
            return 0
        found = (filled & known) | {plain(cell) for cell in cells if cell.lower().endswith("_id")}
        # `pass` and `error` are values as well as names, so together they count once.
        return len({"pass" if values.is_verdict(name) else name for name in found})

    if not (table := source.table(count_names)):
        return source.table() if source.suffix in (".csv", ".tsv") else None
    with suppress(RowError):  # reading the file reports it
        _, header = next(table.cells())
        whole = source.table() if count_names(header) <= 1 else None
        if whole and _starts_at_a_result(table, whole):
            return whole
    return table


def _starts_at_a_result(table: CsvRows, whole: CsvRows) -> bool:
    """Whether the header's one known name is a value such as `pass`, as those below it are."""
    (place, header), *below = islice(table.cells(), _ROWS_TO_COMPARE)
    top, first = next(whole.cells())
    is_title = len(first) != len(header) or any(map(names.YEAR.search, first))
    if top >= place or is_title:
        return False
    pairs = (pair for _, row in below if row != header for pair in zip(header, row, strict=False))
    return any(
        plain(name) in names.KNOWN and (name == cell or (name + cell).lower() == "passfail")
        for name, cell in pairs
    )
