"""The audit's model: each value is its case's level, plus its system's effect, plus noise.

With no cell missing, the effects are the systems' centred means and the reliability is
Cronbach's alpha. Least squares extends both to a grid with gaps, so that a system gains
nothing by missing the hard cases.
"""

import numpy as np
from attrs import frozen

from evalkit_plugins.analysis.audit.grid import Flags, Floats
from evalkit_plugins.analysis.statistics import student_quantile

FEWEST_CASES = 6
"""With fewer cases, one system wins them all by chance more than 5% of the time."""
ROUNDING = 1e-12


@frozen(eq=False)
class Model:
    effects: Floats
    levels: Floats
    deviations: Floats
    """Each value minus its case's level. A missing value is replaced by its system's effect."""
    reliability: float | None
    smallest_difference: float | None
    beats: Flags
    """Whether the row's system is better than the column's, beyond chance."""


def comparable(values: Floats) -> Flags:
    """Flag the largest group of systems that are linked by shared cases, directly or not."""
    graded = np.isfinite(values).astype(float)
    linked = graded.T @ graded > 0
    for _ in range(len(linked).bit_length()):  # each round follows chains twice as long
        if linked.all():
            break
        linked = linked.astype(float) @ linked > 0
    group: Flags = linked[linked.sum(axis=1).argmax()]
    return group


def varies(values: Floats) -> Flags:
    """Which rows hold values that differ by more than rounding, on a scale of about 1."""
    low, high = np.fmin.reduce(values, axis=1), np.fmax.reduce(values, axis=1)
    differ: Flags = high - low > ROUNDING
    return differ


def centred(values: Floats) -> Floats:
    """Each row minus its mean. Missing values, and rows that do not vary, become zero."""
    is_informative = np.isfinite(values) & varies(values)[:, None]
    return np.where(is_informative, values - np.nanmean(values, axis=1, keepdims=True), 0)


def fit(values: Floats) -> Model:
    """Fit values of which higher is better.

    The systems must all be `comparable`, and each case must have at least two values.
    """
    graded, spread = np.isfinite(values), centred(values)
    cases, systems = values.shape
    shares = graded / graded.sum(axis=1, keepdims=True)
    information = np.diag(graded.sum(axis=0)) - shares.T @ graded
    # Effects are known only up to a constant. Adding one to the matrix pins their sum at zero.
    covariance = np.linalg.inv(information + 1 / systems) - 1 / systems
    effects = covariance @ spread.sum(axis=0)
    offsets = shares @ effects
    deviations = np.where(graded, spread + offsets[:, None], effects)
    levels = np.nanmean(values, axis=1) - offsets
    freedom = int(graded.sum()) - cases - systems + 1
    if freedom < 1:
        return Model(effects, levels, deviations, None, None, np.zeros_like(covariance, bool))

    noise = np.square(deviations - effects).sum() / freedom
    error = noise * covariance.trace() / (systems - 1)
    observed = effects.var(ddof=1)
    reliability = 1 - error / observed if observed > ROUNDING**2 * noise else 0

    variances = covariance.diagonal()
    pairs = systems * (systems - 1) / 2
    critical_t = student_quantile(0.025 / pairs, freedom)  # Bonferroni's correction
    margins = critical_t * np.sqrt(noise * abs(variances[:, None] + variances - 2 * covariance))
    smallest = critical_t * np.sqrt(2 * error)
    support = np.minimum.outer(graded.sum(axis=0), graded.sum(axis=0))
    if is_binary(values):  # a lead of five verdicts is a tie, however little noise there is
        margins = np.maximum(margins, (FEWEST_CASES - 1) / support)
        smallest = max(smallest, (FEWEST_CASES - 1) / cases)
    beats = (effects[:, None] - effects > margins + ROUNDING) & (support >= FEWEST_CASES)
    difference = float(smallest) if cases >= FEWEST_CASES else None
    return Model(
        effects, levels, deviations, round(float(reliability), 12) + 0.0, difference, beats
    )


def is_binary(values: Floats) -> bool:
    return bool(((values == 0) | (values == 1) | np.isnan(values)).all())
