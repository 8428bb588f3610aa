"""Cells that each fell too little to be broken, but together by more than chance."""

import numpy as np

from evalkit_plugins.analysis.comparison.arrays import (
    Flags,
    Floats,
    are_among,
    median,
    ratio,
    rows_by,
)
from evalkit_plugins.analysis.comparison.inference.cells import (
    Margins,
    beyond_other_cells,
    p_values,
)
from evalkit_plugins.analysis.comparison.inference.history import Drift
from evalkit_plugins.analysis.comparison.inference.moments import Evidence, Moments
from evalkit_plugins.analysis.comparison.inference.scale import POINT, ROUNDING
from evalkit_plugins.analysis.comparison.inference.system import fall

_FEWEST_IN_A_SLICE = 5
"""In a smaller slice, noisy ratings can all fall alike by luck, and then show no spread."""
_NO_RISE = 0.3
"""Where noise is as likely up as down, k falls and no rise have at most this chance, over 2^k."""


def standing_out(drop: Floats, alpha: float) -> Flags:
    """For one trial against one: several cells that fell far more than any other cell moved."""
    beyond_usual = drop - max(median(drop), 0)
    fell: Flags = beyond_usual > max(POINT - 2 * ROUNDING, beyond_other_cells(drop)) + ROUNDING
    return fell & (_NO_RISE * 0.5 ** int(fell.sum()) <= alpha)


def in_fallen_slices(evidence: Evidence, before: Moments, fell: Flags, alpha: float) -> Flags:
    """The cells that `fell` in a slice that is lower, and has more than its share of such cells.

    Without the first test a noisy slice would fail, and without the second, drift or luck would.
    """
    cells, number = evidence.slices()
    is_compared = are_among(cells, evidence.cells)
    members, number = np.searchsorted(evidence.cells, cells[is_compared]), number[is_compared]
    after, sizes = evidence.current, np.bincount(number)
    drops = ratio(np.bincount(number, (before.mean - after.mean)[members]), sizes)
    is_tested, found = sizes >= _FEWEST_IN_A_SLICE, np.zeros(len(fell), bool)
    is_suspect = (is_tested & (drops >= POINT - ROUNDING))[number]
    members, limit = members[is_suspect], alpha / max(1, is_tested.sum())
    for places in rows_by(number[is_suspect]).values():
        rows = members[places]
        held = ~fell[evidence.systems[evidence.system[rows[0]]]]
        shares = p_values([Margins(len(held) - len(rows), len(rows), int(held.sum()))])
        if shares[(~fell[rows]).sum()] <= limit:
            found[rows] |= fell[rows] & (fall(before[rows], after[rows], Drift()).p <= limit)
    return found
