"""A measure's scale, and how much of it makes a change material."""

from math import ceil
from typing import Any

import numpy as np

from evalkit_plugins.analysis.comparison.arrays import Floats, median
from evalkit_plugins.analysis.comparison.inference.moments import Moments

STEP = 0.25
"""A cell that moves by more has changed materially."""
POINT = 0.1
"""A steady cell that moves by this or more has changed: one point on a rating of up to ten."""
MATERIAL = 0.02
"""A system's mean that moves by more has changed materially."""
ROUNDING = 1e-9
_FEWEST_STEADY_TRIALS = 5


def scale_of(means: Floats) -> float:
    """The length of a measure's scale: from 0 to its usual extremes, and at least 1."""
    ordered = np.sort(means)
    extremes = ceil((len(means) - 1) / 20) if len(means) >= 5 else 0
    return max(1.0, float(max(ordered[-1 - extremes], 0) - min(ordered[extremes], 0)))


def robust_deviation(distances: Floats) -> float:
    """A standard deviation that a few wild values do not move, from distances to the centre."""
    return 1.4826 * median(abs(distances))


def beyond_noise(deviation: Any) -> Floats:
    """The least change that is material, given the noise's standard deviation."""
    least: Floats = np.clip(3 * deviation, POINT - 2 * ROUNDING, STEP)
    return least


def least_change(cells: Moments) -> Floats:
    """Each cell's least material change: a step, or less if enough trials show it to be steady."""
    is_known = cells.count >= _FEWEST_STEADY_TRIALS
    return np.where(is_known, beyond_noise(np.sqrt(cells.variance)), STEP)


def least_material(level: float) -> float:
    """How far a mean must fall from `level` to have fallen materially."""
    return min(MATERIAL, STEP * level) if level > 0 else MATERIAL
