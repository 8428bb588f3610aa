"""What `accept` takes from a run: for each measure, the cells in which it clearly changed.

Everything else keeps its history, which is what shows a cell to be flaky.
"""

from collections.abc import Collection
from typing import NamedTuple

import numpy as np

from evalkit_plugins.analysis.comparison.arrays import Ints, are_among, distinct
from evalkit_plugins.analysis.comparison.inference.scale import MATERIAL, ROUNDING
from evalkit_plugins.analysis.comparison.judgement import Judgement, lost
from evalkit_plugins.analysis.comparison.measures import COST, ERROR, LATENCY, METRIC


class Changes(NamedTuple):
    cells: dict[str, Ints]
    """For each measure, the rows of the grid to take."""
    cases: set[int]
    """The run's cases that are new, or changed in a judged measure."""
    measures: list[str]
    """The names of the other measures that are taken: those added, removed or only reported."""
    errored_cells: int
    """How many of the wanted cells had only errors, and so are not taken."""


def find_changes(
    judgement: Judgement, named: Collection[int] | None, failed: Collection[str]
) -> Changes:
    """The changes in the `named` cases, or in all. `failed` has the gate's reason codes."""
    grid = judgement.grid
    cells = _changed_cells(judgement)
    if named is None:
        _add_overall_moves(cells, judgement, failed)
    history, current = grid.sides(ERROR)
    before = history.pooled()
    is_replaced = (before.count == 0) | (before.mean == 1) | (current.count == 0)
    is_wanted = np.ones(len(grid.case), bool)
    if named is not None:  # a named case is replaced whole, if nothing in it clearly changed
        is_wanted = np.isin(grid.case, list(named))
        changed = distinct(np.flatnonzero(is_replaced), *cells.values())
        is_replaced |= ~np.isin(grid.case, grid.case[changed])
    is_open = is_wanted & ~grid.errored

    judged, others, taken = {each.measure.key for each in judgement.judged}, [], {}
    names = {grade.key: grade.name for grade in judgement.grades}
    for key, measured in grid.measures.items():
        source = key if key in judged or key == ERROR else _original(judgement, key)
        rows = measured.rows
        is_taken = are_among(rows, cells[source]) | ~measured.in_base
        taken[key] = rows[(is_taken | is_replaced[rows]) & is_open[rows]]
        if source == key and key not in judged and not is_replaced[taken[key]].all():
            others.append(names.get(key, key.removeprefix(METRIC)))
    changed = distinct(np.flatnonzero(is_replaced), *(cells[key] for key in judged))
    cases = set(grid.case[changed[is_open[changed]]].tolist())
    return Changes(taken, cases, others, int((is_wanted & grid.errored).sum()))


def _original(judgement: Judgement, key: str) -> str:
    """The grade that a measure duplicates, or else its own key, so that both change together."""
    return next((g.key for g in judgement.primary if judgement.grid.repeats(g.key, key)), key)


def _changed_cells(judgement: Judgement) -> dict[str, Ints]:
    """For each measure, the cells that lost it, broke on it, were fixed or changed scale."""
    grid = judgement.grid
    cells = {key: np.zeros(0, np.int64) for key in grid.measures}
    expected = judgement.grades + [other for other in judgement.others if other.may_be_a_grade]
    cells |= {measure.key: lost(grid, measure.key) for measure in expected}
    for each in judgement.judged:
        key, is_fixed = each.measure.key, each.fixes & (judgement.status[each.cells] == "fixed")
        is_changed = each.breaks.broke | is_fixed | (each.measure in judgement.rescaled)
        cells[key] = distinct(cells[key], each.cells[is_changed])
    return cells


def _add_overall_moves(
    cells: dict[str, Ints], judgement: Judgement, failed: Collection[str]
) -> None:
    """Add the cells behind a system's overall change, unless the changed cells account for it."""
    limits = {COST: "max-cost-increase", LATENCY: "max-latency-increase"}
    if judgement.judged:
        limits[judgement.judged[0].measure.key] = "max-drop"
    for each in judgement.judged + judgement.reported:
        key = each.measure.key
        changed = are_among(each.cells, cells[key])
        change = (each.current.mean - each.baseline.levels.mean) * ~changed
        for system, rows in each.systems.items():
            is_clear = each.is_clear(each.falls[system]) or each.is_clear(each.rises[system])
            remains = abs(change[rows].mean()) > MATERIAL / 2 or not changed[rows].any()
            has_moved = is_clear or each.has_headline_fallen(system)
            if limits.get(key) in failed or (has_moved and remains):
                cells[key] = distinct(cells[key], each.cells[rows[abs(change[rows]) > ROUNDING]])
