"""The judged cells by name, each with the reason and the output that explain it."""

from typing import Any

from evalkit_plugins.analysis.comparison.cells import Measure
from evalkit_plugins.analysis.comparison.evidence import Side
from evalkit_plugins.analysis.comparison.records import Cell
from evalkit_plugins.analysis.workspace import Workspace
from evalkit_plugins.engine.connection import of_runs

_LISTED = """
    select case_no, system_no, status, name, key, id,
        base_passes, base_trials, passes, trials, base_score, score
    from statuses join candidate_cases using (case_no) where status <> 'same' or $every
    order by case when way = 'scores' then -abs(gain) else 0 end, name, id, system_no
"""
# The trial that shows a change best: the worst one on the worse side, and the best on the other.
_CLEAREST_TRIAL = """
    select t.case_no, t.system_no, arg_min(
        [coalesce(error, reason, list_filter(checks, lambda c: not c.passed)[1].reason), {output}],
        (
            case when outcome = 'error' then 0.5 when passed then t.lean else -t.lean end,
            t.lean * {sign} * r.score,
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
    select case_no, system_no, case_no as own_case, system_no as own_system,
        if(status = 'fixed', -1, 1) as lean
    from statuses where status not in ('same', 'missing')
"""
_BASE_CELLS = """
    select case_no, system_no, p.base_no as own_case, s.base_no as own_system,
        if(status = 'fixed', 1, -1) as lean
    from statuses join case_pairs p using (case_no) join system_pairs s using (system_no)
    where status not in ('same', 'missing')
"""


def listed_cells(
    workspace: Workspace,
    base: Side | None,
    candidate: Side,
    measure: Measure,
    *,
    outputs: bool,
    every: bool,
) -> list[Cell]:
    """The cells that changed, with their reasons. With `every`, the unchanged cells too."""
    cells = {
        (case_no, system): Cell(status, name, key, id_, candidate.systems[system].name, *grades)
        for case_no, system, status, name, key, id_, *grades in workspace.rows(
            _LISTED, {"every": every}
        )
    }

    def clearest(side: Side, wanted: str) -> list[tuple[Any, ...]]:
        sql = _CLEAREST_TRIAL.format(
            side=side.name,
            cells=wanted,
            output="output" if outputs else "null",
            sign=measure.sign,
            is_folded=len(side.systems) < len(side.runs[0].systems),
            results=of_runs([run.id for run in side.runs], "r.run_id"),
        )
        return workspace.rows(sql)

    for case_no, system, (reason, output) in clearest(candidate, _CANDIDATE_CELLS):
        cell = cells[case_no, system]
        cell.reason, cell.output = None if cell.status == "fixed" else reason, output
    if outputs and base and base.runs:
        for case_no, system, (_, output) in clearest(base, _BASE_CELLS):
            cells[case_no, system].base_output = output
    return list(cells.values())
