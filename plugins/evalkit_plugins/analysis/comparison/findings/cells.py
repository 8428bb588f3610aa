"""The judged cells by name, each with the reason and the output that explain it."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from attrs import astuple

from evalkit import counted
from evalkit_plugins.analysis.comparison.inference.moments import Flags, Moments, rows_by
from evalkit_plugins.analysis.comparison.judgement import Judgement
from evalkit_plugins.analysis.comparison.measures import PASS_RATE, PASSED, SCORE, Measure
from evalkit_plugins.analysis.comparison.records import Cell, ComparisonData, Reason
from evalkit_plugins.analysis.comparison.sides.side import Side
from evalkit_plugins.analysis.comparison.trials import rounded
from evalkit_plugins.engine.connection import of_runs

# The trial that shows a change best: the worst one on the worse side, and the best on the other.
_CLEAREST_TRIAL = """
    select t.cell_no, arg_min(
        [coalesce(error, reason, list_filter(checks, lambda c: not c.passed)[1].reason), {output}],
        (
            case when outcome = 'error' then 0.5 when passed then t.lean else -t.lean end,
            t.lean * {sign} * r.score,
            m.age,
            r.position
        )
    )
    from results r
    join {side}_members m on m.run_id = r.run_id and m.id = r.case_id
    join {side}_systems s on s.run_id = r.run_id and s.name = r.system
    join ({cells}) t on t.own_case = m.case_no and (t.own_system = s.system_no or {is_folded})
    where {results} group by all
"""
_CANDIDATE_CELLS = """
    select cell_no, case_no as own_case, system_no as own_system, lean
    from listed join grid using (cell_no) where lean <> 0
"""
_BASE_CELLS = """
    select cell_no, p.base_no as own_case, s.base_no as own_system, -lean as lean
    from listed join grid using (cell_no)
    join case_pairs p using (case_no) join system_pairs s using (system_no) where lean <> 0
"""


def add_cells(found: ComparisonData, judgement: Judgement, *, outputs: bool, every: bool) -> None:
    """List the cells that changed or fail, or `every` cell."""
    grid, since = judgement.grid, judgement.failing_since
    _, verdicts = grid.sides(PASSED)
    is_added_failure = grid.is_added & ~grid.is_known & (verdicts.count > 0) & (verdicts.mean < 1)
    is_added_failure &= found.base is not None and PASS_RATE in judgement.grades
    explained = (judgement.status != "same") | is_added_failure | (since >= 0)
    found.already_failing = len(set(grid.case[judgement.already_failing].tolist()))
    for row, cell in _cells(judgement, explained, outputs=outputs, every=every).items():
        cell.is_already_failing = bool(judgement.already_failing[row])
        if every or cell.status != "same":
            found.cells.append(cell)
        if is_added_failure[row]:
            found.added_failing.append(cell)
        elif since[row] >= 0:
            cell.since = grid.pairing.base.run_names[since[row]]
            found.failing_on_baseline.append(cell)
    if count := len({cell.case_id for cell in found.added_failing}):
        message = f"{counted(count, 'added case')} {'fails' if count == 1 else 'fail'}"
        found.findings.append(Reason("added-failing", "pass", message, message))


def _cells(
    judgement: Judgement, explained: Flags, *, outputs: bool, every: bool
) -> dict[int, Cell]:
    """By their rows in the grid. Those that are `explained` get a reason."""
    grid, pairing, status = judgement.grid, judgement.grid.pairing, judgement.status
    workspace, candidate = pairing.workspace, pairing.candidate
    rows = np.flatnonzero(explained | every)
    if not len(rows):
        return {}
    lean = np.where(status == "fixed", -1, 1) * (explained & (status != "missing"))
    workspace.put_arrays("listed", {"cell_no": rows, "lean": lean[rows]})
    listed = zip(grid.case[rows].tolist(), grid.system[rows].tolist(), rows.tolist(), strict=True)
    named = [(candidate.cases[case], system, row) for case, system, row in listed]
    cells = {
        row: Cell(status[row], case.name, case.key, case.id, candidate.systems[system].name)
        for case, system, row in sorted(named, key=lambda each: (each[0].name, each[0].id))
    }
    _add_grades(judgement, cells)
    sign = next((measure.sign for measure in judgement.grades if measure.key == SCORE), 1)

    def clearest(side: Side, wanted: str) -> list[tuple[Any, ...]]:
        sql = _CLEAREST_TRIAL.format(
            side=side.name,
            cells=wanted,
            output="output" if outputs else "null",
            sign=sign,
            is_folded=len(side.systems) < len(side.runs[0].systems),
            results=of_runs([run.id for run in side.runs], "r.run_id"),
        )
        return workspace.rows(sql) if explained.any() else []

    for row, (reason, output) in clearest(candidate, _CANDIDATE_CELLS):
        cell = cells[row]
        cell.reason, cell.output = None if cell.status == "fixed" else reason, output
    if outputs and pairing.base.runs:
        for row, (_, output) in clearest(pairing.base, _BASE_CELLS):
            cells[row].base_output = output
    return dict(sorted(cells.items(), key=lambda item: -_change_of_score(item[1])))


def _change_of_score(cell: Cell) -> float:
    if cell.score is None or cell.base_score is None or (cell.trials and not cell.measure):
        return 0
    return abs(cell.score - cell.base_score)


def _add_grades(judgement: Judgement, cells: dict[int, Cell]) -> None:
    """Of the main measure, or of what a cell broke on. Zeros and ones are shown as verdicts."""
    main, rows = next(iter(judgement.grades), None), list(cells)
    scored = main.key if main and main.key != PASSED else SCORE
    for cell, *means in zip(cells.values(), *_means(judgement, scored, rows), strict=True):
        cell.base_score, cell.score = means
    if main and all(side.is_binary for side in _sides(judgement, main.key)):
        counts = (_verdicts(main, side[rows]) for side in _sides(judgement, main.key))
        for cell, before, after in zip(cells.values(), *counts, strict=True):
            (cell.base_passes, cell.base_trials), (cell.passes, cell.trials) = before, after

    broke = np.flatnonzero(judgement.status == "broke")
    for place, at in rows_by(judgement.shown[broke]).items():
        measure, rows = judgement.judged[place].measure, broke[at].tolist()
        for row, *means in zip(rows, *_means(judgement, measure.key, rows), strict=True):
            cells[row].is_confirmed = bool(judgement.confirmed[row])
            if measure != main:
                cells[row].measure, cells[row].base_score, cells[row].score = measure.name, *means


def _verdicts(main: Measure, side: Moments) -> list[Any]:
    """Each cell's passes and trials."""
    rate = side.mean if main.better == "higher" else 1 - side.mean
    counts = np.rint([rate * side.count, side.count]).astype(int).T.tolist()
    return [pair if pair[1] else (None, None) for pair in counts]


def _means(judgement: Judgement, key: str, rows: list[int]) -> Iterator[list[Any]]:
    """Of some cells, on each side."""
    for side in _sides(judgement, key):
        means = (rounded(side.mean[rows], 12) + 0.0).astype(object)
        means[side.count[rows] == 0] = None
        yield means.tolist()


def _sides(judgement: Judgement, key: str) -> tuple[Moments, Moments]:
    """The baseline's trials that count, and the current ones, for every cell of the grid."""
    history, current = judgement.grid.sides(key)
    before = np.array(astuple(history.pooled()))
    for each in judgement.judged + judgement.reported:
        if each.measure.key == key:
            weighed = each.assessment.baseline.cells * (each.assessment.scale * each.measure.sign)
            before[:, each.rows] = astuple(weighed)
    return Moments(*before), current
