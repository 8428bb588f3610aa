"""Finds a CSV file's header by the names of the fields in it."""

from collections.abc import Collection
from functools import partial

from evalkit import CsvRows, Source
from evalkit_plugins.readers.generic import names, values
from evalkit_plugins.readers.generic.names import plain

_USUAL_NAMES = frozenset(names.CASE_NAMES).union(*names.USUAL.values())


def find_table(source: Source) -> CsvRows | None:
    """A file without any known name is a table only if it is named like one."""
    known = _USUAL_NAMES | {plain(path) for paths in source.mapping.values() for path in paths}
    table = source.table(partial(_count_names, known))
    return table or (source.table() if is_named_csv(source) else None)


def is_named_csv(source: Source) -> bool:
    return source.suffix in (".csv", ".tsv")


def _count_names(known: Collection[str], cells: list[str]) -> int:
    filled = {plain(cell.rpartition(".")[2]) for cell in cells if cell.strip()}
    is_data = any(cell[:1].isdigit() and values.is_number(cell) for cell in cells[:2])
    if len(filled) < 2 or is_data:
        return 0
    found = {name for name in filled if name in known}
    found |= {cell for cell in cells if cell.lower().endswith("_id") and plain(cell) not in known}
    # `pass` and `error` are values as well as names, so together they count once.
    return len({"pass" if values.is_verdict(name) else name for name in found})
