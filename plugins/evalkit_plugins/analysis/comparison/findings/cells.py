"""The judged cells by name, each with the reason and the output that explain it."""

from collections.abc import Iterable
from operator import attrgetter
from typing import Any

import numpy as np
from attrs import astuple
from numpy.typing import NDArray

from evalkit import counted
from evalkit_plugins.analysis.comparison.arrays import (
    Flags,
    Floats,
    Ints,
    distinct,
    renumbering,
    to_digits,
)
from evalkit_plugins.analysis.comparison.inference.moments import Moments
from evalkit_plugins.analysis.comparison.judgement import Judgement
from evalkit_plugins.analysis.comparison.measures import PASS_RATE, PASSED, SCORE, Measure
from evalkit_plugins.analysis.comparison.records import Cell, ComparisonData, Reason
from evalkit_plugins.analysis.comparison.sides.side import Side

# The trial that shows a change best: the worst one on the worse side, and the best on the other.
# `worse` is 1 for a cell that is worse on this side, and -1 for one that is better.
_CLEAREST_TRIAL = """
    select cell_no, arg_min(
        [coalesce(error, reason, list_filter(checks, lambda c: not c.passed)[1].reason), {output}],
        (if(outcome = 'error', 0.5, if(passed, worse, -worse)), worse * {sign} * score,
            age, position)
    )
    from {side}_results r
    join listed t on t.case_no = r.case_no and t.system_no = {system}
    group by all
"""


def add_cells(found: ComparisonData, judgement: Judgement, *, outputs: bool, every: bool) -> None:
    """List the cells that changed or fail, or `every` cell."""
    grid, since = judgement.grid, judgement.failing_since
    _, verdicts = grid.sides(PASSED)
    is_added_failure = (grid.base_case < 0) & (verdicts.count > 0) & (verdicts.mean < 1)
    is_added_failure &= ~grid.is_known
    is_added_failure &= found.base is not None and PASS_RATE in judgement.grades
    explained = (judgement.status != "same") | is_added_failure | (since >= 0)
    found.already_failing = len(set(grid.case[judgement.already_failing].tolist()))
    cells = _cells(judgement, np.flatnonzero(explained | every))
    if explained.any():
        _add_reasons(judgement, cells, explained, outputs=outputs)
    found.cells = [cell for cell in cells.values() if every or cell.status != "same"]
    explained_rows = set(np.flatnonzero(explained).tolist())
    for row in filter(explained_rows.__contains__, cells):
        if is_added_failure[row]:
            found.added_failing.append(cells[row])
        elif since[row] >= 0:
            cells[row].since = grid.pairing.base.run_names[since[row]]
            found.failing_on_baseline.append(cells[row])
    if count := len({cell.case_id for cell in found.added_failing}):
        message = f"{counted(count, 'added case')} {'fails' if count == 1 else 'fail'}"
        found.findings.append(Reason("added-failing", "pass", message, message))


def _cells(judgement: Judgement, rows: Ints) -> dict[int, Cell]:
    """The cells by grid row, ordered by the largest change of score, and then by name."""
    grid, candidate = judgement.grid, judgement.pairing.candidate
    scores, verdicts, measures = _grades(judgement, rows)
    is_scored = np.isnan(verdicts[-1]) | measures.astype(bool)
    change = np.nan_to_num(abs(scores[1] - scores[0])) * is_scored
    numbers = distinct(grid.case[rows]).tolist()
    numbers.sort(key=lambda number: (candidate.cases[number].name, candidate.cases[number].id))
    rank = renumbering({number: place for place, number in enumerate(numbers)})
    order = np.lexsort((rank(grid.case[rows]), -change))

    rows = rows[order]
    cases = [candidate.cases[number] for number in grid.case[rows].tolist()]
    no_texts = [None] * len(rows)
    cells = map(
        Cell,
        judgement.status[rows].tolist(),
        *(map(attrgetter(field), cases) for field in ("name", "key", "id")),
        [candidate.systems[number].name for number in grid.system[rows].tolist()],
        *_as_lists(verdicts[:, order], int),
        *_as_lists(scores[:, order], float),
        *(no_texts, no_texts, no_texts),
        measures[order].tolist(),
        _as_lists(np.where(judgement.status == "broke", judgement.confirmed, np.nan)[rows], bool),
        judgement.already_failing[rows].tolist(),
    )
    return dict(zip(rows.tolist(), cells, strict=True))


def _as_lists(values: Floats, kind: type) -> Any:
    """An array as nested lists of `kind`, with None for NaN."""
    known = np.nan_to_num(values).astype(kind).astype(object)
    known[np.isnan(values)] = None
    return known.tolist()


def _grades(judgement: Judgement, rows: Ints) -> tuple[Floats, Floats, NDArray[np.object_]]:
    """Each cell's scores on both sides, its passes and trials on both, and `Cell.measure`."""
    main, size = next(iter(judgement.grades), None), len(judgement.status)
    scores = _means(_sides(judgement, main.key if main and main.key != PASSED else SCORE))
    verdicts, measures = np.full((4, size), np.nan), np.full(size, None)
    sides = _sides(judgement, main.key) if main else ()
    if main and all(side.is_binary for side in sides):
        verdicts = np.concatenate([_verdicts(main, side) for side in sides])
    broke_on = np.where(judgement.status == "broke", judgement.broke_on, "")
    for each in judgement.judged:
        if each.measure != main and (at := broke_on[each.cells] == each.measure.key).any():
            measures[each.cells[at]] = each.measure.name
            compared = each.baseline.cells, each.current
            scores[:, each.cells[at]] = _means(side[at] * each.unit for side in compared)
    return scores[:, rows], verdicts[:, rows], measures[rows]


def _verdicts(main: Measure, side: Moments) -> Floats:
    """A row of passes and a row of trials. A measure of zeros and ones counts as a verdict."""
    rate = side.mean if main.better == "higher" else 1 - side.mean
    return np.where(side.count > 0, np.rint([rate * side.count, side.count]), np.nan)


def _means(sides: Iterable[Moments]) -> Floats:
    """Each side's means as a row, with NaN where a cell has no trials."""
    return np.array([np.where(s.count > 0, to_digits(s.mean, 12) + 0.0, np.nan) for s in sides])


def _sides(judgement: Judgement, key: str) -> tuple[Moments, Moments]:
    """The baseline's trials that count, and the current ones, for every cell of the grid."""
    history, current = judgement.grid.sides(key)
    before = np.array(astuple(history.pooled()))
    for each in judgement.judged + judgement.reported:
        if each.measure.key == key:
            before[:, each.cells] = astuple(each.baseline.cells * each.unit)
    return Moments(*before), current


def _add_reasons(
    judgement: Judgement, cells: dict[int, Cell], explained: Flags, *, outputs: bool
) -> None:
    grid, pairing, status = judgement.grid, judgement.pairing, judgement.status
    rows = np.flatnonzero(explained & (status != "missing"))
    worse = np.where(status[rows] == "fixed", -1, 1)

    def clearest(side: Side, case: Ints, system: Ints, worse: Ints) -> list[tuple[Any, ...]]:
        listed = {"cell_no": rows, "case_no": case[rows], "system_no": system[rows], "worse": worse}
        side.workspace.put_arrays("listed", listed)
        sql = _CLEAREST_TRIAL.format(
            side=side.name,
            output="output" if outputs else "null",
            sign=judgement.score.sign,
            system=side.system_sql,
        )
        return side.workspace.rows(sql)

    for row, (reason, output) in clearest(pairing.candidate, grid.case, grid.system, worse):
        cell = cells[row]
        cell.reason = None if cell.status == "fixed" else reason
        cell.output = output
    if outputs and pairing.base.runs:
        for row, (_, output) in clearest(pairing.base, grid.base_case, grid.base_system, -worse):
            cells[row].base_output = output
