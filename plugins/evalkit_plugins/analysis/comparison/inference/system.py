"""Whether a system fell as a whole. Values are in shares of the measure's scale."""

from math import cbrt, sqrt

import numpy as np
from attrs import frozen

from evalkit_plugins.analysis.comparison.arrays import Floats, dot, median, ratio
from evalkit_plugins.analysis.comparison.inference.cells import as_verdicts
from evalkit_plugins.analysis.comparison.inference.history import Drift
from evalkit_plugins.analysis.comparison.inference.moments import Moments
from evalkit_plugins.analysis.comparison.inference.scale import (
    ROUNDING,
    beyond_noise,
    least_material,
    robust_deviation,
)
from evalkit_plugins.analysis.statistics import student_quantile, student_tail

_LEAST_FREEDOM = 6
"""Or a baseline of two or three runs, whose drift is all but unknown, would excuse anything."""
_NORMAL = 10**6
"""As degrees of freedom."""


@frozen
class Fall:
    p: float
    is_material: bool
    error: float
    """The standard error of the change in the system's mean."""
    freedom: int
    size: float
    """How far the mean fell."""
    cells: int


def fall(before: Moments, after: Moments, drift: Drift) -> Fall:
    """Test the sum of the cells' shortfalls against the luck of their trials, and against drift."""
    drop = np.where(abs(before.mean - after.mean) > ROUNDING, before.mean - after.mean, 0)
    trials = before.count + after.count
    weight = before.count * after.count / trials
    squares = before.count * before.variance + after.count * after.variance + weight * drop**2
    luck = float((weight * squares / (trials - 1)).sum() / weight.sum() ** 2)
    error, freedom = _with_drift(luck, drift)
    shortfall, level = dot(weight, drop), float(before.mean.mean())
    if shortfall <= 0:
        return Fall(1.0, False, error, freedom, float(drop.mean()), len(drop))

    one_trial, skew = _trial_size_and_skew(before, after)
    z = (shortfall - one_trial / 2) / float(weight.sum()) / error
    p = student_tail(_unskewed(z, skew * (luck / error**2) ** 1.5), freedom)
    if len(drop) > 2 and not (before.is_binary and after.is_binary):
        p = min(p, _paired(drop, drift.of_a_change, freedom))
        if drop.min() >= 0 and not drift.of_a_change and (before.count == after.count).all():
            p = min(p, 0.5 ** int(np.count_nonzero(drop)))  # the sign test, as no cell rose
    return Fall(p, _is_material(drop, level), error, freedom, float(drop.mean()), len(drop))


def tolerated_fall(before: Moments, after: Moments, drift: Drift, alpha: float) -> float:
    """The largest fall in the mean that is immaterial, or that measured noise accounts for.

    Unlike `fall`, this takes only the spread within a side for noise. One trial has none.
    """
    old, new = (ratio(side.variance * side.count, side.count - 1) for side in (before, after))
    # One trial takes its noise from the other side, and a few new ones may agree by luck.
    old, new = np.where(before.count > 1, old, new), np.maximum(old, new)
    luck = float((old / before.count + new / after.count).sum()) / len(old) ** 2
    error, freedom = _with_drift(luck, drift)
    noise = student_quantile(alpha, freedom) * error
    return max(least_material(float(before.mean.mean())), noise) + ROUNDING


def _with_drift(luck: float, drift: Drift) -> tuple[float, int]:
    """The standard error of a change whose trials give it the variance `luck`, and its freedom."""
    if not (wander := drift.of_a_change):
        return sqrt(luck), _NORMAL
    freedom = round(max(drift.freedom, _LEAST_FREEDOM) * (1 + luck / wander))
    return sqrt(luck + wander), min(freedom, _NORMAL)


def _trial_size_and_skew(before: Moments, after: Moments) -> tuple[float, float]:
    """What one trial typically adds to the shortfall, and the shortfall's skew under chance.

    Without them, two stray failures in a suite that nearly always passes would look like proof.
    """
    cells = as_verdicts(before, after)
    total = before.count + after.count
    rate = (cells.base_passes + cells.passes) / total
    variance = cells.gap**2 * rate * (1 - rate) * before.count * after.count / (total - 1)
    if variance.sum() <= 0:
        return 0.0, 0.0
    shares, gap = variance / variance.sum(), cells.gap
    lean = (2 * rate - 1) * ratio(before.count - after.count, total - 2)
    return dot(shares, gap), dot(shares, gap * lean) / sqrt(variance.sum())


def _unskewed(z: float, skew: float) -> float:
    """Wilson and Hilferty's normal equivalent of `z`. A skew that would favour it is ignored."""
    if skew < 1e-6 or z <= 0:
        return z
    return 6 / skew * (cbrt(1 + skew * z / 2) - 1) + skew / 6


def _paired(drop: Floats, wander: float, freedom: int) -> float:
    """Student's paired test. Scores that fall alike say more than their signs do."""
    error = sqrt(float(drop.var(ddof=1)) / len(drop) + wander)
    return student_tail(float(drop.mean()) / max(error, ROUNDING), min(len(drop) - 1, freedom))


def _is_material(drop: Floats, level: float) -> bool:
    """Whether the mean fell enough, or fell mostly through cells that moved materially."""
    step = beyond_noise(robust_deviation(drop - median(drop)))
    in_steps = float(drop[abs(drop) > step + ROUNDING].sum())
    is_enough = float(drop.mean()) >= least_material(level) - ROUNDING
    return is_enough or in_steps > max(float(drop.sum()) / 2, 0)
