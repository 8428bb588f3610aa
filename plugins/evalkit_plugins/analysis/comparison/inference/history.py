"""What the baseline does now, from its runs. Values are in shares of the measure's scale."""

from collections.abc import Collection, Iterator
from math import log, sqrt

import numpy as np
from attrs import evolve, frozen

from evalkit_plugins.analysis.comparison.arrays import Flags, Floats, Ints, median, ratio
from evalkit_plugins.analysis.comparison.inference.moments import Evidence, Moments
from evalkit_plugins.analysis.comparison.inference.scale import (
    MATERIAL,
    POINT,
    ROUNDING,
    STEP,
    least_change,
    robust_deviation,
)
from evalkit_plugins.analysis.statistics import student_tail

_FEWEST_CELLS = 3
"""A move in fewer cells than this is a change in those cells, and not in the whole run."""
_BEYOND_SAMPLING, _BEYOND_DRIFT = 3.0, 5.0
"""How many standard deviations a run must move to stand out."""
_BAD_RUN_ALPHA, _TREND_ALPHA = 0.02, 0.0001
_FEWEST_RUNS_FOR_A_TREND = 5
_CHANGE_PENALTY, _EDIT_DISCOUNT = 3.5, 1.0
"""The cost of a change point in log likelihood, and the discount on it at a known edit."""
_MOST_PENALTY = 2.75
"""The cap on that cost, times log(trials), so a clean break in ten trials is always found."""


@frozen
class Drift:
    """How much a system's mean varies from run to run, beyond the luck of its trials."""

    variance: float = 0.0
    freedom: int = 0
    runs: int = 1
    """How many runs the baseline's mean rests on."""

    @property
    def of_a_change(self) -> float:
        """The variance that it adds to the difference between a new run and the baseline."""
        return self.variance * (1 + 1 / self.runs)


@frozen(eq=False)
class Recent:
    """What the baseline does now."""

    cells: Moments
    """Each cell's trials since it last changed."""
    levels: Moments
    """The part of `cells` that also came after the system last changed as a whole."""
    latest: Floats
    """Each cell's mean in its newest run."""
    already: Flags
    """Where the newest run is well below the earlier ones, and the current run is as low."""
    since: Ints
    """The column of the first run after each cell changed, or -1 if it never did."""
    outliers: list[int]
    """The columns of the runs that were set aside for some system."""
    drift: dict[int, Drift]


def recent_behaviour(evidence: Evidence) -> Recent:
    history, current, systems = evidence.history, evidence.current, evidence.systems
    cells, runs = history.count.shape
    if runs == 1:
        only, drift = history[:, 0], dict.fromkeys(systems, Drift())
        return Recent(only, only, only.mean, np.zeros(cells, bool), np.full(cells, -1), [], drift)

    age = np.arange(runs)
    is_outlier, is_edit = np.zeros((2, cells, runs), bool)
    for system, rows in systems.items():
        is_outlier[rows] = np.isin(age, outlier_runs(history[rows], current[rows]))
        is_edit[rows] = np.isin(age, list(evidence.edits.get(system, ())))
    history = keep_runs(history, ~is_outlier)

    newest = (history.count > 0).argmax(axis=1)
    latest = history.mean[np.arange(cells), newest]
    earlier = history.only(age > newest[:, None]).pooled()
    fall = np.where(earlier.count > 0, earlier.mean - latest, 0)
    step = least_change(earlier)
    already = (fall > step) & (current.mean > latest - step) & (current.mean < earlier.mean - step)
    since = _last_changes(history, is_edit)
    # One run cannot show a change by itself, but here the current run is a second witness.
    is_witnessed = already & (since < 0) & (fall > 2.5 * np.sqrt(earlier.variance))
    since = np.where(is_witnessed, newest, since)
    fixed = _fresh_fixes(history, current)
    since = np.where((fixed >= 0) & ((since < 0) | (fixed < since)), fixed, since)
    recent = keep_runs(history, (age <= since[:, None]) | (since[:, None] < 0))

    is_level, drift = np.ones((cells, runs), bool), {}
    for system, rows in systems.items():
        shifts = _shifts(history[rows], evidence.edits.get(system, ()))
        is_level[rows] = age <= min(shifts, default=runs)
        drift[system] = _drift(history[rows[since[rows] < 0]], shifts)
        if trend := _trend(history[rows].only(is_level[rows])):
            is_level[rows], drift[system] = age == newest[rows, None], trend
    # One system's few runs may look steadier than it is, so it drifts at least as the others do.
    shared = sum(each.variance for each in drift.values()) / len(drift)
    drift = {n: evolve(each, variance=max(each.variance, shared)) for n, each in drift.items()}
    levels = keep_runs(recent, is_level).pooled()
    outliers = age[is_outlier.any(axis=0)].tolist()
    return Recent(recent.pooled(), levels, latest, already, since, outliers, drift)


def start_of_streak(history: Moments, latest: Floats) -> Ints:
    """The column of the oldest run since which each cell has been as low as it is in its latest."""
    has_run = history.count > 0
    is_as_low = ~has_run | (history.mean <= latest[:, None] + ROUNDING)
    streak = np.logical_and.accumulate(is_as_low, axis=1) & has_run
    oldest: Ints = (streak * np.arange(streak.shape[1])).max(axis=1)
    return oldest


def _fresh_fixes(history: Moments, current: Moments) -> Ints:
    """The column of the first run after a cell rose from two low runs in a row, or -1.

    One good run is usually luck, but not in a baseline where nothing that rose ever fell back.
    If nothing that fell came back either, a rise of two steps from a cell's first run is enough.
    """
    columns = np.argsort(history.count == 0, axis=1, kind="stable")  # each cell's own runs first
    means = np.take_along_axis(np.where(history.count > 0, history.mean, np.nan), columns, axis=1)
    before = np.maximum(means, np.pad(means[:, 1:], ((0, 0), (0, 1)), constant_values=np.nan))
    if not _has_peak(-np.column_stack([current.mean, means])):
        before = np.where(np.isnan(before), means + STEP, before)
    rose = np.fmin.accumulate(means, axis=1)[:, :-1] > before[:, 1:] + STEP
    has_mixed_trials = max(history.variance.max(), current.variance.max()) > STEP**2
    if has_mixed_trials or _has_peak(means):
        return np.full(len(means), -1)
    return np.where(rose.any(axis=1), columns[np.arange(len(means)), rose.argmax(axis=1)], -1)


def _has_peak(means: Floats) -> bool:
    """Whether any row rises by a step, and then falls by one."""
    lowest_since = np.fmin.accumulate(means, axis=1)
    lowest_until = np.fmin.accumulate(means[:, ::-1], axis=1)[:, ::-1]
    return bool((means > np.maximum(lowest_since, lowest_until) + STEP).any())


def keep_runs(history: Moments, kept: Flags) -> Moments:
    """Only the `kept` runs, except in a cell that would be left with none."""
    is_emptied = ~(kept & (history.count > 0)).any(axis=1, keepdims=True)
    return history.only(kept | is_emptied)


@frozen(eq=False)
class _Levels:
    """Each run of one system as a whole."""

    columns: Ints
    offsets: Floats
    """How far each cell was from its own mean, in each run."""
    means: Floats
    noise: Floats
    """The variance of each mean that the luck of its trials explains."""

    @classmethod
    def of(cls, history: Moments) -> "_Levels":
        columns = np.flatnonzero(history.count.any(axis=0))
        runs, whole = history[:, columns], history.pooled()
        cells = (runs.count > 0).sum(axis=0)
        offsets = np.where(runs.count > 0, runs.mean - whole.mean[:, None], 0)
        variance = whole.variance * ratio(whole.count, whole.count - 1)
        noise = ratio(variance[:, None], runs.count).sum(axis=0) / cells**2
        return cls(columns, offsets, offsets.sum(axis=0) / cells, noise)


def outlier_runs(history: Moments, current: Moments) -> list[int]:
    """The runs that are unlike the rest as a whole.

    The newest may instead be how things now are. It is set aside only if it was worse, and neither
    the run before it nor the current one was like it.
    """
    levels = _Levels.of(history)
    if len(levels.columns) < 3:
        return []
    usual = median(levels.means)
    distances = levels.means - usual
    is_odd = _stand_out(distances, levels.offsets, levels.noise)
    newest = np.logical_and.accumulate(is_odd & (distances * distances[0] > 0))
    now = float((current.mean - history.pooled().mean).mean()) - usual
    if distances[0] > 0 or now < distances[0] / 2 or newest.sum() > 1:
        is_odd &= ~newest
    return sorted({*levels.columns[is_odd].tolist(), *_bad_runs(history, current)})


def _bad_runs(history: Moments, current: Moments) -> Iterator[int]:
    """The runs that had more than their share of the failures of otherwise steady cells.

    Flaky cells can hide such a run in the mean.
    """
    means = np.where(history.count > 0, history.mean, np.inf)
    lowest, next_lowest = np.sort(means, axis=1)[:, :2].T
    is_lone = np.isfinite(next_lowest) & (next_lowest > lowest + 2 * STEP)
    worst, columns = means.argmin(axis=1), np.flatnonzero(history.count.any(axis=0))
    total, runs = int(is_lone.sum()), len(columns)
    for column in columns.tolist():
        failed = is_lone & (worst == column)
        count = int(failed.sum())
        is_repeated = (current.mean < lowest + STEP)[failed].sum() >= count / 2
        if count < _FEWEST_CELLS or (column == columns[0] and is_repeated):
            continue
        if runs * _binomial_tail(count, total, 1 / runs) < _BAD_RUN_ALPHA:
            yield column


def _binomial_tail(count: int, total: int, chance: float) -> float:
    """The chance of `count` or more hits in `total` tries."""
    hits = np.arange(1, total + 1)
    ratios = np.log((total - hits + 1) / hits * chance / (1 - chance))
    return float(np.exp(total * log(1 - chance) + ratios.cumsum())[count - 1 :].sum())


def _shifts(history: Moments, edits: Collection[int]) -> list[int]:
    """The columns of the runs in which the system as a whole moved to another level."""
    levels = _Levels.of(history)
    if len(levels.columns) < 2:
        return []
    columns, noise = levels.columns[:-1], levels.noise[:-1] + levels.noise[1:]
    needed = np.where(np.isin(columns, list(edits)), 0.5, 1.0)
    is_shift = _stand_out(-np.diff(levels.means), -np.diff(levels.offsets), noise, needed)
    return list(columns[is_shift].tolist())


def _stand_out(
    moves: Floats, cell_moves: Floats, noise: Floats, needed: Floats | float = 1.0
) -> Flags:
    """Which moves are material, shared by several cells, and beyond both luck and other moves."""
    is_shared = (cell_moves * np.sign(moves) > MATERIAL).sum(axis=0) >= _FEWEST_CELLS
    least = np.maximum(MATERIAL, _BEYOND_SAMPLING * np.sqrt(noise))
    is_clear: Flags = is_shared & (abs(moves) > least)
    if len(moves) > 2:
        is_clear &= abs(moves) > needed * _BEYOND_DRIFT * robust_deviation(moves) / 2
    if not is_clear.all():
        is_clear &= abs(moves) > needed * _BEYOND_DRIFT * np.sqrt((moves[~is_clear] ** 2).mean())
    return is_clear


def _drift(history: Moments, shifts: list[int]) -> Drift:
    levels = _Levels.of(history)
    spans = np.split(levels.means, np.searchsorted(levels.columns, shifts, side="right"))
    freedom = sum(len(span) - 1 for span in spans if len(span))
    if not freedom:
        return Drift()
    observed = sum(float(span.var()) * len(span) for span in spans if len(span)) / freedom
    return Drift(max(0.0, observed - float(levels.noise.mean())), freedom, max(1, len(spans[0])))


def _trend(history: Moments) -> Drift | None:
    """If the system has been climbing or sliding run by run, its drift around that line.

    Then only its newest run says where it is now.
    """
    levels = _Levels.of(history)
    if (runs := len(levels.columns)) < _FEWEST_RUNS_FOR_A_TREND:
        return None
    steps, means = levels.columns - levels.columns.mean(), levels.means - levels.means.mean()
    slope = float(steps @ means / (steps @ steps))
    scatter, luck = float(((means - slope * steps) ** 2).sum()) / (runs - 2), levels.noise.mean()
    t = abs(slope) * sqrt(steps @ steps / max(scatter, ROUNDING))
    if abs(slope) * np.ptp(steps) < 2 * MATERIAL or student_tail(t, runs - 2) > _TREND_ALPHA:
        return None
    return Drift(max(0.0, scatter - float(luck)), runs - 2)


def _last_changes(history: Moments, is_edit: Flags) -> Ints:
    """Split each cell's runs into the spans that fit best, and give where the last one starts.

    Each split has a penalty, which grows with the number of cells that could split by chance.
    """
    cells, runs = history.count.shape
    means = np.where(history.count > 0, history.mean, np.nan)
    lowest, highest = np.nanmin(means, axis=1), np.nanmax(means, axis=1)
    since, rows = np.full(cells, -1), np.flatnonzero(highest - lowest >= POINT - ROUNDING)
    if not len(rows):
        return since
    varying, reach = history[rows], 2 * np.sqrt(history.variance[rows])
    # Each cell is put on a scale from 0 to 1, where its trials can be treated as verdicts.
    low = np.maximum(np.nanmin(means[rows] - reach, axis=1), lowest.min())
    size = np.minimum(np.nanmax(means[rows] + reach, axis=1), highest.max()) - low
    whole = varying.pooled()
    dispersion = whole.variance / ((whole.mean - low) * (low + size - whole.mean))
    passes = varying.count * (varying.mean - low[:, None]) / size[:, None]
    trials, passes = (np.pad(x.cumsum(axis=1), ((0, 0), (1, 0))) for x in (varying.count, passes))
    most = _MOST_PENALTY * np.log(whole.count[:, None])
    penalty = np.minimum(_CHANGE_PENALTY + log(len(rows)), most) - _EDIT_DISCOUNT * is_edit[rows]
    penalty[:, -1] = 0

    costs = np.zeros((len(rows), runs + 1))  # of the best spans, from each column to the oldest
    for start in reversed(range(runs)):
        later = slice(start + 1, None)
        misfit = _misfit(*(x[:, later] - x[:, [start]] for x in (passes, trials)))
        choices = misfit / dispersion[:, None] + penalty[:, start:] + costs[:, later]
        costs[:, start] = choices.min(axis=1)
    oldest = choices.argmin(axis=1)
    since[rows] = np.where(oldest < runs - 1, oldest, -1)
    return since


def _misfit(passes: Floats, trials: Floats) -> Floats:
    """The negative log likelihood of some verdicts, at their own pass rate."""
    rate = np.clip(ratio(passes, trials), 1e-12, 1 - 1e-12)
    misfit: Floats = -passes * np.log(rate) - (trials - passes) * np.log1p(-rate)
    return misfit
