"""The grid's rows as the script reads them, and the words for those that did not fit."""

from collections import Counter
from collections.abc import Iterator, Sequence

from msgspec import Struct

from evalkit import brief, counted
from evalkit_plugins.analysis.report import GridCell, GridRow, Report
from evalkit_plugins.analysis.report.grid import URGENCY
from evalkit_plugins.rendering import figures, outline


class _Cell(Struct, array_like=True, omit_defaults=True, gc=False):
    """Written as a list that stops after the last thing known."""

    passed: int = 0
    failed: int = 0
    errors: int = 0
    unjudged: int = 0
    before: str = ""
    marks: str = ""
    after: str = ""
    score: str = ""


def rows(report: Report) -> Iterator[tuple[object, ...]]:
    for row in report.rows:
        values = [facet.of_case.get(row.number, ()) for facet in report.facets]
        yield row.id, brief(row.name, 160), list(map(_cell, row.cells)), values


def _cell(cell: GridCell) -> _Cell:
    shown = _Cell(cell.passed, cell.failed, cell.errors, cell.unjudged, marks=" ".join(cell.marks))
    if cell.unjudged and cell.score is not None:
        shown.score = figures.number(cell.score)
    if cell.compared:
        before, after = outline.grades(cell.compared)
        shown.before = "" if before == figures.UNKNOWN else before
        shown.after = "" if cell.compared.status == "same" else after
    return shown


def left_out(report: Report, listed: int, detailed: int) -> list[str]:
    notes = []
    if len(report.systems) < (systems := len(report.summary.systems)):
        notes.append(
            f"Of {systems:,} systems, the page shows the {len(report.systems)} with the most "
            "regressions and failures. The verdict is of them all."
        )
    if unlisted := report.rows[listed:]:
        notes.append(
            f"The grid lists the first {listed:,} of {len(report.rows):,} cases. "
            f"It leaves out {_tally(unlisted)}."
        )
    if bare := report.rows[detailed:listed]:
        notes.append(
            f"Inputs and outputs are included for the first {counted(detailed, 'case')}, and "
            f"left out for {_tally(bare)}."
        )
    return notes


def _tally(rows: Sequence[GridRow]) -> str:
    marks = Counter(m for row in rows for m in {m for cell in row.cells for m in cell.marks})
    found = ", ".join(f"{marks[mark]:,} {mark}" for mark in URGENCY if marks[mark])
    return f"{len(rows):,} ({found or 'none of which broke, failed or errored'})"
