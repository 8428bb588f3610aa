"""The grid's rows as the script reads them, and the words for those that did not fit."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence

from evalkit import brief, counted
from evalkit_plugins.analysis.comparison import outline
from evalkit_plugins.analysis.report.grid import URGENCY, GridCell, GridRow
from evalkit_plugins.analysis.report.records import ReportData
from evalkit_plugins.rendering import display


def rows(report: ReportData, spots: Mapping[str, int]) -> Iterator[tuple[object, ...]]:
    groups_of = defaultdict(list)
    for number, group in enumerate(report.comparison.groups, 1):
        for member in group.members:
            groups_of[member.case_id, member.system].append(f"group-{number}")
    for row in report.rows:
        cells = [
            _cell(cell, groups_of.get((row.id, system.name), ()))
            for system, cell in zip(report.systems, row.cells, strict=True)
        ]
        values = [facet.of_case.get(row.number, ()) for facet in report.facets]
        yield row.id, brief(row.name, 160), cells, values, spots.get(row.id)


def _cell(cell: GridCell, groups: Sequence[str]) -> list[int | str]:
    """In the order that `readCell` takes, up to the last thing that is known."""
    before = after = score = ""
    if cell.unjudged and cell.score is not None:
        score = display.number(cell.score)
    if cell.compared:
        before, after = outline.grades(cell.compared)
        before = "" if before == display.UNKNOWN else before
        after = "" if cell.compared.status == "same" else after
    counts = cell.passed, cell.failed, cell.errors, cell.unjudged
    known: list[int | str] = [*counts, before, cell.history.outcomes]
    known += " ".join([*cell.marks, *groups]), after, score, cell.failing_since or ""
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
    marks = Counter(m for row in rows for m in set(row.marks))
    found = ", ".join(f"{marks[mark]:,} {mark}" for mark in URGENCY if marks[mark])
    return f"{len(rows):,} ({found or 'none of which broke, failed or errored'})"
