"""Each case on each system, with what most needs a look first.

Cases are numbered as the comparison numbered them, so it must have been made in this workspace.
"""

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Literal

from attrs import define

from evalkit import Run
from evalkit_plugins.analysis.comparison import Cell, Comparison
from evalkit_plugins.analysis.comparison.sides.side import ALL_SYSTEMS
from evalkit_plugins.analysis.report.trend import CellHistory
from evalkit_plugins.analysis.workspace import Workspace
from evalkit_plugins.engine.connection import of_runs

URGENCY = ("broke", "noisy", "missing", "failed", "errored", "fixed", "flaky")
_FIRST_OF_A_KIND = 25
_LONGEST_NAME = 1000
_NO_HISTORY = CellHistory()

_CASES = """
    select case_no, id, key, left(name, {longest}), case_no in (select case_no from case_pairs)
    from candidate_cases
"""
_CELLS = """
    select case_no, system, count_if(outcome = 'passed'), count_if(outcome = 'failed'),
        count_if(outcome = 'error'), count_if(outcome = 'unjudged'), avg(score)
    from results r join candidate_members m on m.id = r.case_id
    where {results} group by all order by min(position)
"""


@define
class GridCell:
    passed: int = 0
    failed: int = 0
    errors: int = 0
    unjudged: int = 0
    score: float | None = None
    compared: Cell | None = None
    history: CellHistory = _NO_HISTORY
    rerun: str | None = None
    """What fresh trials showed, if it was a suspect."""
    case_change: Literal["added", "edited"] | None = None

    @property
    def failing_since(self) -> str | None:
        """By the stored runs, else by the baseline's."""
        return self.history.failing_since or (self.compared and self.compared.since) or None

    @property
    def may_be_flakiness(self) -> bool:
        """Whether it changed since the baseline, but as it did before or in fresh trials."""
        change = self.compared
        if not change or change.status not in ("broke", "fixed", "noisy"):
            return False
        if self.rerun == "flaky":
            return True
        is_flaky = self.history.was_flaky and self.history.is_flaky
        return is_flaky and not change.is_confirmed and not change.measure

    @property
    def marks(self) -> list[str]:
        """The comparison's status, and the other kinds of cell that it is."""
        status = self.compared.status if self.compared else "same"
        marks = [] if status in ("same", "errored") else [str(status)]
        if self.failed:
            marks.append("failed")
        if self.errors:
            marks.append("errored")
        if self.history.is_flaky or self.rerun == "flaky" or (self.passed and self.failed):
            marks.append("flaky")
        if self.may_be_flakiness:
            marks.append("doubted")
        if self.rerun == "confirmed":
            marks.append("confirmed")
        if self.compared and self.compared.is_already_failing:
            marks.append("already")
        if self.case_change:
            marks.append(self.case_change)
        return marks


@define
class GridRow:
    number: int
    id: str
    name: str
    cells: list[GridCell]
    edit: Sequence[str] = ()
    """How the case was edited since the baseline."""

    @property
    def marks(self) -> list[str]:
        return [mark for cell in self.cells for mark in cell.marks]


def grid_rows(
    workspace: Workspace,
    run: Run,
    systems: Sequence[str],
    comparison: Comparison,
    histories: Mapping[tuple[str, str], CellHistory],
    is_lower_better: bool,
) -> list[GridRow]:
    cases = {
        number: facts for number, *facts in workspace.rows(_CASES.format(longest=_LONGEST_NAME))
    }
    edits = {(edit.key, edit.case[:_LONGEST_NAME]): edit.changes for edit in comparison.edited}
    counted: dict[int, dict[str, GridCell]] = {}
    sql = _CELLS.format(results=of_runs([run.id], "r.run_id"))
    for number, system, *figures in workspace.rows(sql):
        counted.setdefault(number, {})[system] = GridCell(*figures)
    compared = {(cell.case_id, cell.system): cell for cell in comparison.cells}
    compared |= {(cell.case_id, cell.system): cell for cell in comparison.failing_on_baseline}
    suspects = comparison.reruns.suspects if comparison.reruns else ()
    reruns = {(suspect.case_id, suspect.system): suspect.outcome for suspect in suspects}

    def row(number: int, found: dict[str, GridCell]) -> GridRow:
        id_, key, name, is_paired = cases[number]
        edit = edits.get((key, name)) if is_paired else None
        is_added = comparison.base is not None and not is_paired
        cells = [found.get(system) or GridCell() for system in systems]
        whole = compared.get((id_, ALL_SYSTEMS.name))
        for system, cell in zip(systems, cells, strict=True):
            cell.compared = compared.get((id_, system)) or _share_of(whole, cell)
            cell.case_change = "added" if is_added else None if edit is None else "edited"
            cell.rerun = reruns.get((id_, system))
            cell.history = histories.get((id_, system), _NO_HISTORY)
        return GridRow(number, id_, name, cells, edit or ())

    rows = [row(number, found) for number, found in counted.items()]
    return sorted(rows, key=lambda row: _rank(row, -1 if is_lower_better else 1))


def worth_opening(rows: Sequence[GridRow]) -> list[GridRow]:
    """The first few of each kind, so that no kind is crowded out, and then the rest in order."""
    seen = Counter[str]()
    first: list[GridRow] = []
    rest: list[GridRow] = []
    for row in rows:
        kinds = set(row.marks) or {"steady"}
        seen.update(kinds)
        (first if min(seen[kind] for kind in kinds) <= _FIRST_OF_A_KIND else rest).append(row)
    return first + rest


def _share_of(whole: Cell | None, cell: GridCell) -> Cell | None:
    """If all systems were judged as one, only those that failed are marked as broken."""
    return None if whole and whole.status == "broke" and not cell.failed else whole


def _rank(row: GridRow, sign: int) -> tuple[float, ...]:
    """By the most urgent mark, new ones first, then by how many cells have it, then by score."""
    marks = row.marks
    if "known" not in marks:
        for rank, mark in enumerate(URGENCY):
            if mark in marks:
                cells = [cell for cell in row.cells if mark in cell.marks]
                is_old = all(
                    c.may_be_flakiness or c.failing_since or "already" in c.marks for c in cells
                )
                return rank, is_old, -len(cells)
    scores = [sign * c.score for c in row.cells if c.unjudged and c.score is not None]
    return len(URGENCY), -len(marks), min(scores, default=float("inf"))
