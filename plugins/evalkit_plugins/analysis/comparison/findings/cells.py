"""The judged cells by name, each with the reason and the output that explain it."""

from typing import Any

import numpy as np
from attrs import astuple

from evalkit_plugins.analysis.comparison.inference.moments import Flags, Moments
from evalkit_plugins.analysis.comparison.judgement import Judgement
from evalkit_plugins.analysis.comparison.measures import PASSED, SCORE, Measure
from evalkit_plugins.analysis.comparison.records import Cell
from evalkit_plugins.analysis.comparison.sides.side import Side
from evalkit_plugins.analysis.statistics import round_significant
from evalkit_plugins.engine.connection import of_runs

_NAMES = """
    select cell_no, name, key, id, system_no
    from listed join grid using (cell_no) join candidate_cases using (case_no)
    order by name, id, system_no
"""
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


def added_and_failing(judgement: Judgement) -> Flags:
    grid = judgement.grid
    _, verdicts = grid.sides(PASSED)
    has_verdicts = any(measure.key == PASSED for measure in judgement.grades)
    return (
        grid.is_added & ~grid.is_known & (verdicts.count > 0) & (verdicts.mean < 1) & has_verdicts
    )


def listed_cells(
    judgement: Judgement, explained: Flags, *, outputs: bool, every: bool
) -> dict[int, Cell]:
    """The `explained` cells with their reasons, or `every` cell, by their rows in the grid."""
    pairing, status = judgement.grid.pairing, judgement.status
    workspace, candidate = pairing.workspace, pairing.candidate
    rows = np.flatnonzero(explained | every)
    if not len(rows):
        return {}
    lean = np.where(status == "fixed", -1, 1) * (explained & (status != "missing"))
    workspace.put_arrays("listed", {"cell_no": rows, "lean": lean[rows]})
    cells = {
        row: Cell(status[row], name, key, id_, candidate.systems[system].name)
        for row, name, key, id_, system in workspace.rows(_NAMES)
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
    main = judgement.grades[0] if judgement.grades else None
    if main and main.key not in (PASSED, SCORE):
        scores = _sides(judgement, main.key)
    else:
        scores = _sides(judgement, SCORE)
    for row, before, after in _means(scores, list(cells)):
        cells[row].base_score, cells[row].score = before, after
    if main:
        _add_verdicts(main, _sides(judgement, main.key), cells)

    broke = [row for row, cell in cells.items() if cell.status == "broke"]
    for place, each in enumerate(judgement.judged):
        shown = [row for row in broke if judgement.shown[row] == place]
        for row, before, after in _means(_sides(judgement, each.measure.key), shown):
            cell = cells[row]
            cell.is_confirmed = bool(judgement.confirmed[row])
            if each.measure != main:
                cell.measure, cell.base_score, cell.score = each.measure.name, before, after


def _add_verdicts(main: Measure, sides: tuple[Moments, Moments], cells: dict[int, Cell]) -> None:
    """A main measure that is only ever 0 or 1 is shown as verdicts."""
    if not all(side.is_binary for side in sides):
        return
    rows, columns = list(cells), []
    for side in sides:
        rate = side.mean[rows] if main.better == "higher" else 1 - side.mean[rows]
        counts = np.rint([rate * side.count[rows], side.count[rows]]).astype(int).tolist()
        columns.append([pair if pair[1] else (None, None) for pair in zip(*counts, strict=True)])
    for cell, before, after in zip(cells.values(), *columns, strict=True):
        (cell.base_passes, cell.base_trials), (cell.passes, cell.trials) = before, after


def _sides(judgement: Judgement, key: str) -> tuple[Moments, Moments]:
    """The baseline's trials that count, and the current ones, for every cell of the grid."""
    history, current = judgement.grid.sides(key)
    before = Moments(*np.array(astuple(history.pooled())))  # a copy, to write in
    for each in judgement.judged + judgement.reported:
        if each.measure.key == key:
            weighed = each.assessment.baseline.cells * (each.assessment.scale * each.measure.sign)
            before.count[each.rows], before.mean[each.rows] = weighed.count, weighed.mean
            before.variance[each.rows] = weighed.variance
    return before, current


def _means(sides: tuple[Moments, Moments], rows: list[int]) -> "zip[Any]":
    before, after = (
        [
            round_significant(mean) + 0.0 if count else None
            for count, mean in zip(side.count[rows].tolist(), side.mean[rows].tolist(), strict=True)
        ]
        for side in sides
    )
    return zip(rows, before, after, strict=True)
