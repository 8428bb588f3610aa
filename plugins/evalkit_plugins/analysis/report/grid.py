"""The grid of cases by systems, with the most urgent rows first.

It uses the comparison's case numbers, so the comparison must have been made in the same workspace.
"""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from functools import cache
from math import inf
from operator import attrgetter
from typing import NamedTuple

import numpy as np

from evalkit_plugins.analysis.comparison import Cell, Comparison
from evalkit_plugins.analysis.comparison.sides.side import ALL_SYSTEMS
from evalkit_plugins.analysis.report.cells import Counts, GridCell, describe_cell, shown_fields
from evalkit_plugins.analysis.report.trend import CellHistory
from evalkit_plugins.analysis.workspace import Workspace

URGENCY = ("broke", "noisy", "missing", "failed", "errored", "fixed", "flaky")
_FIRST_OF_A_KIND = 25
_LONGEST_NAME = 1000

_RESULTS = """
    create or replace temp table report_results as
    select position, case_no, column_no, outcome, score
    from candidate_results r left join report_columns c on c.name = r.system
"""
_CASES = f"""
    select case_no, id, key, left(name, {_LONGEST_NAME}),
        case_no in (select case_no from grid where base_case >= 0)
    from candidate_cases
    join (select case_no, min(position) as position from report_results group by 1) using (case_no)
    order by position
"""
_COUNTS = """
    select column_no, case_no, count(*) filter (outcome = 'passed'),
        count(*) filter (outcome = 'failed'), count(*) filter (outcome = 'error'),
        count(*) filter (outcome = 'unjudged') as unjudged,
        coalesce(if(unjudged > 0, avg(score), null), 'nan')
    from report_results where column_no is not null group by case_no, column_no
"""


class GridRow(NamedTuple):
    number: int
    id: str
    name: str
    cells: tuple[GridCell, ...]
    marks: frozenset[str]
    """The marks of all its cells."""
    rank: tuple[float, ...]
    edit: Sequence[str]
    """How the case was edited since the baseline."""


def grid_rows(
    workspace: Workspace,
    systems: Sequence[str],
    comparison: Comparison,
    histories: Mapping[str, Mapping[str, CellHistory]],
    is_lower_better: bool,
) -> list[GridRow]:
    """The rows, most urgent first. Also creates `report_columns` and `report_results`."""
    workspace.put("report_columns", {"column_no": "integer", "name": "varchar"}, enumerate(systems))
    workspace.rows(_RESULTS)
    cases = workspace.rows(_CASES)
    edits = {(edit.key, edit.case[:_LONGEST_NAME]): edit.changes for edit in comparison.edited}
    edited, case_marks = {}, {}
    for _, id_, key, name, is_paired in cases:
        if is_paired and (key, name) in edits:
            edited[id_], case_marks[id_] = edits[key, name], "edited"
        elif not is_paired and comparison.base is not None:
            case_marks[id_] = "added"

    # These three are keyed by system, and then by case id.
    compared: defaultdict[str, dict[str, Cell]] = defaultdict(dict)
    for cell in (*comparison.cells, *comparison.failing_on_baseline):
        compared[cell.system][cell.case_id] = cell
    reruns: defaultdict[str, dict[str | None, str]] = defaultdict(dict)
    if comparison.reruns:
        for suspect in comparison.reruns.suspects:
            reruns[suspect.system][suspect.case_id] = suspect.outcome
    groups: defaultdict[str, dict[str, tuple[str, ...]]] = defaultdict(lambda: defaultdict(tuple))
    for place, group in enumerate(comparison.groups, 1):
        for member in group.members:
            groups[member.system][member.case_id] += (f"group-{place}",)

    ids, numbers = [case[1] for case in cases], [case[0] for case in cases]
    describe = cache(describe_cell)  # most cells are alike

    def column(system: str, counts: list[Counts]) -> Iterator[GridCell]:
        as_one = compared.get(ALL_SYSTEMS.name)
        changes, history = compared[system], histories.get(system, {})
        for id_, count in zip(ids, counts, strict=True):
            change = _cell_of_one_system(as_one.get(id_), count) if as_one else changes.get(id_)
            yield describe(
                count,
                shown_fields(change) if change else None,
                history.get(id_),
                reruns[system].get(id_),
                groups[system].get(id_),
                case_marks.get(id_),
            )

    columns = map(column, systems, _counts(workspace, numbers, len(systems)))

    @cache
    def marks_and_rank(cells: tuple[GridCell, ...]) -> tuple[frozenset[str], tuple[float, ...]]:
        marks = frozenset(mark for cell in cells for mark in cell.marks)
        return marks, _rank(cells, -1 if is_lower_better else 1)

    rows = [
        GridRow(number, id_, name, cells, *marks_and_rank(cells), edited.get(id_, ()))
        for (number, id_, _, name, _), cells in zip(cases, zip(*columns, strict=True), strict=True)
    ]
    return sorted(rows, key=attrgetter("rank"))


def _counts(workspace: Workspace, cases: list[int], columns: int) -> Iterator[list[Counts]]:
    """For each of the grid's columns, the counts of each of `cases`."""
    column, case, *outcomes, score = workspace.arrays(_COUNTS)
    counts = np.zeros((columns, max(cases) + 1, len(outcomes)), int)
    scores = np.full(counts.shape[:2], None)
    counts[column, case] = np.column_stack(outcomes)
    scores[column, case] = np.where(np.isnan(score), None, score)
    for number in range(columns):
        yield list(zip(*counts[number, cases].T.tolist(), scores[number, cases], strict=True))


def by_priority(rows: Sequence[GridRow]) -> list[GridRow]:
    """The order in which rows get room for their texts: a few with each mark, then the rest."""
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


def _cell_of_one_system(whole: Cell | None, counts: Counts) -> Cell | None:
    """One system's part in a comparison of all systems as one: it broke only if it failed."""
    _, failed, *_ = counts
    return None if whole and whole.status == "broke" and not failed else whole


def _rank(cells: Sequence[GridCell], sign: int) -> tuple[float, ...]:
    """A row's sort key: its most urgent mark, new before old, most cells first; else its score."""
    marks = [mark for cell in cells for mark in cell.marks]
    if "known" not in marks:
        for rank, mark in enumerate(URGENCY):
            if marked := [cell for cell in cells if mark in cell.marks]:
                return rank, all(cell.is_old for cell in marked), -len(marked)
    scores = [sign * cell.score for cell in cells if cell.score is not None]
    return len(URGENCY), -len(marks), min(scores, default=inf)
