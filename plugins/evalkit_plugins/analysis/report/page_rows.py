"""The grid's rows as the script reads them, and the words for those that did not fit."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from functools import cache

from evalkit import brief, counted
from evalkit_plugins.analysis.report.grid import URGENCY, GridCell, GridRow
from evalkit_plugins.analysis.report.records import ReportData
from evalkit_plugins.rendering import display


def rows(report: ReportData, spots: Mapping[str, int]) -> Iterator[tuple[object, ...]]:
    as_list = cache(_as_list)
    for row in report.rows:
        values = [facet.of_case.get(row.number, ()) for facet in report.facets]
        yield row.id, brief(row.name, 160), list(map(as_list, row.cells)), values, spots.get(row.id)


def _as_list(cell: GridCell) -> list[int | str]:
    """In the order that `readCell` takes, up to the last thing that is known."""
    marks = " ".join([*cell.marks, *cell.groups])
    score = "" if cell.score is None else display.number(cell.score)
    known: list[int | str] = [*cell.counts, cell.before, cell.outcomes, marks, cell.after, score]
    known.append(cell.failing_since or "")
    while known and not known[-1]:
        known.pop()
    return known


def left_out(report: ReportData, listed: int, bare: Sequence[GridRow]) -> list[str]:
    notes = []
    if len(report.systems) < (systems := len(report.summary.systems)):
        notes.append(
            f"Of {systems:,} systems, the page shows the {len(report.systems)} with the most "
            "regressions and failures. The verdict covers all of them."
        )
    if unlisted := report.rows[listed:]:
        notes.append(
            f"The grid lists the first {listed:,} of {len(report.rows):,} cases. "
            f"It leaves out {_tally(unlisted)}."
        )
    if bare:
        notes.append(
            f"Inputs and outputs are included for {counted(listed - len(bare), 'case')}, and "
            f"left out for {_tally(bare)}."
        )
    return notes


def _tally(rows: Sequence[GridRow]) -> str:
    marks = Counter(m for row in rows for m in row.marks)
    found = ", ".join(f"{marks[mark]:,} {mark}" for mark in URGENCY if marks[mark])
    return f"{len(rows):,} ({found or 'none of which broke, failed or errored'})"
