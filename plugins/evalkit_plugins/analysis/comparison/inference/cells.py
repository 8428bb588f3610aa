"""Which cells broke. Values are in shares of the measure's scale."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from functools import lru_cache, reduce
from math import lgamma
from typing import NamedTuple

import numpy as np
from attrs import frozen

from evalkit_plugins.analysis.comparison.arrays import Flags, Floats, Ints, median, ratio
from evalkit_plugins.analysis.comparison.inference.moments import Moments
from evalkit_plugins.analysis.comparison.inference.scale import (
    POINT,
    ROUNDING,
    STEP,
    least_change,
    robust_deviation,
)

_UNLIKELY = 0.01
"""A flip whose own p-value is above this is unconfirmed."""
_FEWEST_CELLS_FOR_NOISE = 10
_FLAKY = 0.05
"""A case is flaky if more than this share of its trials go against its usual outcome."""


@frozen(eq=False)
class Verdicts:
    """Each cell's trials, as passes and failures with the same means and variances.

    For a cell that only ever had two values, such as true verdicts, these are its very trials.
    """

    base_passes: Ints
    base_trials: Ints
    passes: Ints
    trials: Ints
    gap: Floats
    """The value of a pass, less that of a failure."""


def as_verdicts(before: Moments, after: Moments) -> Verdicts:
    # Trials of two values have the variance (high - mean) * (mean - low). Two sides give both.
    drop = before.mean - after.mean
    solved = (ratio(before.variance - after.variance, drop) + before.mean + after.mean) / 2
    middle = (before.mean.min() + before.mean.max()) / 2
    if before.is_binary:
        middle = 0.5 if before.mean.max() > 0 else -0.5
    centre = np.where(abs(drop) > ROUNDING, solved, middle)
    gap = 2 * np.hypot(centre - before.mean, np.sqrt(before.variance))
    base_passes, passes = (
        np.rint(side.count * (0.5 + ratio(side.mean - centre, gap)))
        .clip(0, side.count)
        .astype(np.int64)
        for side in (before, after)
    )
    base_trials, trials = (side.count.astype(np.int64) for side in (before, after))
    return Verdicts(base_passes, base_trials, passes, trials, gap)


class Margins(NamedTuple):
    """What stays the same when a cell's trials are shuffled between the sides."""

    base_trials: int
    trials: int
    all_passes: int


@lru_cache(maxsize=4096)
def _chances(cell: Margins) -> Floats:
    """The chance of each number of current passes, from 0 up, if the sides are alike."""
    logs = np.full(cell.trials + 1, -np.inf)
    fewest, most = max(0, cell.all_passes - cell.base_trials), min(cell.trials, cell.all_passes)
    for passes in range(fewest, most + 1):
        base_passes = cell.all_passes - passes
        counts = passes, cell.trials - passes, base_passes, cell.base_trials - base_passes
        logs[passes] = -sum(lgamma(count + 1) for count in counts)
    chances = np.exp(logs - logs.max())
    normalised: Floats = chances / chances.sum()
    return normalised


def p_values(cells: Sequence[Margins]) -> Floats:
    """Fisher's exact test of a drop in some cells together, for each total of current passes."""
    return np.cumsum(reduce(np.convolve, map(_chances, cells)))


@frozen(eq=False)
class Breaks:
    broke: Flags
    confirmed: Flags
    """The broken cells that luck is unlikely to explain."""


def find_breaks(
    before: Moments,
    after: Moments,
    case: Ints,
    excused: Flags,
    *,
    cell_alpha: float,
    case_alpha: float,
    least_drop: float | None = None,
) -> Breaks:
    """The cells that fell beyond chance, alone or with their case's others, or that flipped."""
    is_binary = before.is_binary and after.is_binary
    drop = before.mean - after.mean
    step: Floats | float
    if least_drop is not None:
        step = least_gap = least_drop
    elif is_binary:
        step = least_gap = STEP / 5
    else:  # a cell's trials could have been steady by chance, so the others count as tests too
        step, least_gap = least_change(before), POINT - ROUNDING
    fell = (drop > step + ROUNDING) & ~excused
    if not fell.any():
        return Breaks(fell, fell)

    cells = as_verdicts(before, after)
    could_fall = (cells.gap > least_gap) & ~excused
    broke, least_p = _tested(cells, case, fell, could_fall, cell_alpha, case_alpha)
    flipped = fell & (cells.base_passes == cells.base_trials) & (cells.passes == 0)
    if not is_binary and least_drop is None:
        noise = min(beyond_other_cells(drop), _beyond_repeats(before, after))
        flipped &= drop > max(STEP, noise) + ROUNDING
    broke = (broke & fell) | flipped
    return Breaks(broke, broke & (least_p <= _UNLIKELY) & (cells.trials > 1))


def _tested(
    cells: Verdicts,
    case: Ints,
    fell: Flags,
    could_fall: Flags,
    cell_alpha: float,
    case_alpha: float,
) -> tuple[Flags, Floats]:
    """Which cells are significant, alone or with their case's others, and their least p-values."""
    all_passes = cells.base_passes + cells.passes
    varies = (all_passes > 0) & (all_passes < cells.base_trials + cells.trials)
    rows = np.flatnonzero(varies & could_fall)
    columns = (column[rows].tolist() for column in (cells.base_trials, cells.trials, all_passes))
    margins, passes = list(map(Margins, *columns)), cells.passes[rows].tolist()
    by_case = defaultdict(list)
    for index, number in enumerate(case[rows].tolist()):
        by_case[number].append(index)
    # Flaky cases get a budget of their own, or they would raise the bar for the steady ones.
    is_flaky = _is_flaky_elsewhere(cells, case)[rows]
    alone = [np.flatnonzero(kind)[:, None].tolist() for kind in (is_flaky, ~is_flaky)]
    families = [(groups, cell_alpha / sum(map(bool, alone))) for groups in alone if groups]
    families.append(([group for group in by_case.values() if len(group) > 1], case_alpha))

    is_suspect = fell[rows].tolist()
    is_significant, least_p = np.zeros(len(case), bool), np.ones(len(case))
    for groups, alpha in families:
        kinds = [tuple(sorted(margins[i] for i in group)) for group in groups]
        possible = {kind: p_values(kind) for kind in set(kinds)}
        p = np.ones(len(groups))
        for place, group in enumerate(groups):
            if any(is_suspect[i] for i in group):
                p[place] = possible[kinds[place]][sum(passes[i] for i in group)]
        tests = [(possible[kind], count) for kind, count in Counter(kinds).items()]
        limit = _largest_significant(p, tests, alpha)
        members = rows[[index for group in groups for index in group]]
        p = np.repeat(p, [len(group) for group in groups])
        is_significant[members] |= p <= limit
        least_p[members] = np.minimum(least_p[members], p)
    return is_significant, least_p


def _is_flaky_elsewhere(cells: Verdicts, case: Ints) -> Flags:
    """Whether each cell's case is flaky in the baseline of the other systems."""
    odd = np.minimum(cells.base_passes, cells.base_trials - cells.base_passes)
    odd, trials = (np.bincount(case, own)[case] - own for own in (odd, cells.base_trials))
    is_flaky: Flags = odd > _FLAKY * trials
    return is_flaky


def _largest_significant(p: Floats, possible: Sequence[tuple[Floats, int]], alpha: float) -> float:
    """The largest significant p-value. `possible` has each kind of test's p-values and count.

    A p-value is weighed against how many as small the tests would give by chance. Most tests of
    few trials can give none, so this is far less strict than dividing by their number. As in
    Benjamini and Hochberg's rule, the k smallest may together spend k times `alpha`.
    """
    ordered = np.sort(p[p <= _UNLIKELY]) * (1 + ROUNDING)
    if not len(ordered):
        return -1.0
    expected = np.zeros(len(ordered))
    for values, count in possible:
        reachable = np.append(0.0, values)
        expected += count * reachable[np.searchsorted(reachable, ordered, side="right") - 1]
    significant = ordered[expected <= alpha * np.arange(1, len(ordered) + 1)]
    return float(significant.max(initial=-1))


def beyond_other_cells(drop: Floats) -> float:
    """How far a score must fall on thin evidence, given how the other cells moved.

    Rises show what noise can do. However large they are, half the scale is enough, unless most
    cells move that much.
    """
    needed = min(2 * float(-drop.min()), 2 * STEP)
    if len(drop) < _FEWEST_CELLS_FOR_NOISE:
        return needed
    return max(needed, 6 * robust_deviation(drop - median(drop)))


def _beyond_repeats(before: Moments, after: Moments) -> float:
    """Twice the widest swing between one cell's own trials, if enough cells were repeated.

    Repeats show the noise itself, so a cell that truly rose need not hide one that fell.
    """
    if (before.count > 1).sum() < _FEWEST_CELLS_FOR_NOISE:
        return np.inf
    widest_swing = 2 * float(np.sqrt(max(before.variance.max(), after.variance.max())))
    return 2 * widest_swing
