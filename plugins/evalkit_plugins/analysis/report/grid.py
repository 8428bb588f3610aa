"""Each case on each system, with what most needs a look first.

Cases are numbered as the comparison numbered them, so it must have been made in this workspace.
"""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from functools import cache
from math import inf
from operator import attrgetter
from typing import NamedTuple

from attrs import frozen

from evalkit import Run
from evalkit_plugins.analysis.comparison import Cell, Comparison, outline
from evalkit_plugins.analysis.comparison.sides.side import ALL_SYSTEMS
from evalkit_plugins.analysis.report.trend import CellHistory
from evalkit_plugins.analysis.workspace import Workspace
from evalkit_plugins.engine.connection import of_runs
from evalkit_plugins.rendering import display

URGENCY = ("broke", "noisy", "missing", "failed", "errored", "fixed", "flaky")
_FIRST_OF_A_KIND = 25
_LONGEST_NAME = 1000
_NO_HISTORY = CellHistory()

_RESULTS = """
    create or replace temp table report_results as
    select position, case_no, column_no, outcome, score
    from results r join candidate_members m on m.id = r.case_id
    left join report_columns c on c.name = r.system
    where {results}
"""
_CASES = f"""
    select case_no, id, key, left(name, {_LONGEST_NAME}),
        case_no in (select case_no from case_pairs)
    from candidate_cases
    join (select case_no, min(position) as position from report_results group by 1) using (case_no)
    order by position
"""
_COUNTS = """
    select case_no, column_no, count(*) filter (outcome = 'passed'),
        count(*) filter (outcome = 'failed'), count(*) filter (outcome = 'error'),
        count(*) filter (outcome = 'unjudged') as unjudged, if(unjudged > 0, avg(score), null)
    from report_results where column_no is not null group by case_no, column_no
"""
_Counts = tuple[int, int, int, int, float | None]
_NOT_RUN: _Counts = 0, 0, 0, 0, None
_GRADES = attrgetter("base_passes", "base_trials", "passes", "trials", "base_score", "score")
_STANDING = attrgetter("status", "measure", "is_confirmed", "is_already_failing", "since")


@frozen(eq=False, kw_only=True)
class GridCell:
    """What the page says of a cell. Most cells are alike, and share one of these."""

    counts: tuple[int, int, int, int]
    """How many trials passed, failed, errored, and have no verdict."""
    score: float | None
    """Only where some have no verdict."""
    before: str
    after: str
    """The grades that were compared. `after` is empty if nothing changed."""
    marks: list[str]
    """The comparison's status, and the other kinds of cell that it is."""
    groups: Sequence[str]
    outcomes: str
    failing_since: str | None


class GridRow(NamedTuple):
    number: int
    id: str
    name: str
    cells: tuple[GridCell, ...]
    marks: frozenset[str]
    """Those of any of its cells."""
    edit: Sequence[str]
    """How the case was edited since the baseline."""


class _Context(NamedTuple):
    """What is known of a cell besides its results and its comparison."""

    history: CellHistory = _NO_HISTORY
    rerun: str | None = None
    """What fresh trials showed, if it was a suspect."""
    groups: tuple[str, ...] = ()


def grid_rows(
    workspace: Workspace,
    run: Run,
    systems: Sequence[str],
    comparison: Comparison,
    histories: Mapping[tuple[str, str], CellHistory],
    is_lower_better: bool,
) -> list[GridRow]:
    """Also leaves the tables `report_columns` and `report_results`."""
    workspace.put("report_columns", {"column_no": "integer", "name": "varchar"}, enumerate(systems))
    workspace.rows(_RESULTS.format(results=of_runs([run.id], "r.run_id")))
    counted = {row[:2]: row[2:] for row in workspace.rows(_COUNTS)}
    listed = *comparison.cells, *comparison.failing_on_baseline
    compared = {(cell.case_id, cell.system): cell for cell in listed}
    contexts, no_context = _contexts(comparison, histories), _Context()
    edits = {(edit.key, edit.case[:_LONGEST_NAME]): edit.changes for edit in comparison.edited}
    shared: dict[object, GridCell] = {}

    @cache
    def marks_of(cells: tuple[GridCell, ...]) -> frozenset[str]:
        return frozenset(mark for cell in cells for mark in cell.marks)

    rows = []
    for number, case_id, key, name, is_paired in workspace.rows(_CASES):
        edit = edits.get((key, name)) if is_paired else None
        case_change = None if edit is None else "edited"
        if comparison.base is not None and not is_paired:
            case_change = "added"
        # If all systems were judged as one, only those that failed are marked as broken.
        as_one = compared.get((case_id, ALL_SYSTEMS.name))
        cells = []
        for column, system in enumerate(systems):
            counts = counted.get((number, column), _NOT_RUN)
            change = compared.get((case_id, system))
            if not change and as_one and (as_one.status != "broke" or counts[1]):
                change = as_one
            context = contexts.get((case_id, system), no_context)
            facts = counts, context, case_change, change and (_GRADES(change), _STANDING(change))
            if not (cell := shared.get(facts)):
                cell = shared[facts] = _cell(counts, change, context, case_change)
            cells.append(cell)
        row = tuple(cells)
        rows.append(GridRow(number, case_id, name, row, marks_of(row), edit or ()))
    rank = cache(lambda cells: _rank(cells, -1 if is_lower_better else 1))
    return sorted(rows, key=lambda row: rank(row.cells))


def worth_opening(rows: Sequence[GridRow]) -> list[GridRow]:
    """The first few of each kind, so that no kind is crowded out, and then the rest in order."""
    seen = Counter[str]()
    crowded: set[str] = set()
    first: list[GridRow] = []
    rest: list[GridRow] = []
    for row in rows:
        kinds = (row.marks or {"steady"}) - crowded
        (first if kinds else rest).append(row)
        for kind in kinds:
            seen[kind] += 1
            if seen[kind] == _FIRST_OF_A_KIND:
                crowded.add(kind)
    return first + rest


def _contexts(
    comparison: Comparison, histories: Mapping[tuple[str, str], CellHistory]
) -> dict[tuple[str, str], _Context]:
    """By case id and system."""
    contexts = defaultdict(_Context, {cell: _Context(each) for cell, each in histories.items()})
    for suspect in comparison.reruns.suspects if comparison.reruns else ():
        if suspect.case_id:
            cell = suspect.case_id, suspect.system
            contexts[cell] = contexts[cell]._replace(rerun=suspect.outcome)
    for number, group in enumerate(comparison.groups, 1):
        for member in group.members:
            history, rerun, groups = contexts[cell := (member.case_id, member.system)]
            contexts[cell] = _Context(history, rerun, (*groups, f"group-{number}"))
    return contexts


def _cell(
    counts: _Counts, change: Cell | None, context: _Context, case_change: str | None
) -> GridCell:
    passed, failed, errors, unjudged, score = counts
    history, rerun, groups = context
    status = change.status if change else "same"
    kinds = {
        "failed": failed,
        "errored": errors,
        "flaky": history.is_flaky or rerun == "flaky" or (passed and failed),
        "doubted": change and _may_be_flakiness(change, context),
        "confirmed": rerun == "confirmed",
        "already": change and change.is_already_failing,
    }
    marks = [] if status in ("same", "errored") else [str(status)]
    marks += [kind for kind, applies in kinds.items() if applies]
    before, after = outline.grades(change) if change else ("", "")
    return GridCell(
        counts=(passed, failed, errors, unjudged),
        score=score,
        before="" if before == display.UNKNOWN else before,
        after="" if status == "same" else after,
        marks=[*marks, case_change] if case_change else marks,
        groups=groups,
        outcomes=history.outcomes,
        failing_since=history.failing_since or (change.since if change else None),
    )


def _may_be_flakiness(change: Cell, context: _Context) -> bool:
    """Whether it changed since the baseline, but as it did before or in fresh trials."""
    if change.status not in ("broke", "fixed", "noisy"):
        return False
    is_flaky = context.history.was_flaky and context.history.is_flaky
    return context.rerun == "flaky" or (is_flaky and not change.is_confirmed and not change.measure)


def _rank(cells: Sequence[GridCell], sign: int) -> tuple[float, ...]:
    """By the most urgent mark, new ones first, then by how many cells have it, then by score."""
    marks = [mark for cell in cells for mark in cell.marks]
    if "known" not in marks:
        for rank, mark in enumerate(URGENCY):
            if marked := [cell for cell in cells if mark in cell.marks]:
                is_old = all(
                    cell.failing_since or "doubted" in cell.marks or "already" in cell.marks
                    for cell in marked
                )
                return rank, is_old, -len(marked)
    scores = [sign * cell.score for cell in cells if cell.score is not None]
    return len(URGENCY), -len(marks), min(scores, default=inf)
