"""What to re-run, and what the fresh trials show. Pure, so that a simulation can run it.

Arrays have a row for each measure and a column for each cell. Values are in shares of the
measure's scale, and higher is better.
"""

from collections.abc import Callable, Iterator, Sequence
from typing import Literal, NamedTuple

import numpy as np
from attrs import astuple, define

from evalkit_plugins.analysis.comparison.inference.assessment import Assessment
from evalkit_plugins.analysis.comparison.inference.cells import Margins, as_verdicts, p_values
from evalkit_plugins.analysis.comparison.inference.history import Drift
from evalkit_plugins.analysis.comparison.inference.moments import (
    ROUNDING,
    STEP,
    Flags,
    Floats,
    Ints,
    Moments,
)
from evalkit_plugins.analysis.comparison.inference.system import fall

Outcome = Literal["confirmed", "flaky", "unsettled"]

_CELL_ROUNDS, _SYSTEM_ROUNDS = (2, 4, 6, 8), (1, 2)
"""How many trials each round asks for."""
_CAUTIOUS_ROUNDS, _NOISY_SUITE = (1, 1, 4, 6, 8), 0.05
"""For when more than this share of the cells need only one trial, as with a judge's 1 to 3."""
_CELL_ALPHA, _JOINT_ALPHA, _SYSTEM_ALPHA = 0.01, 0.002, 0.02
_LOOKS_LOWER = 0.05
"""The p-value of a fall in the main measure at which a system is re-run whole."""
_NO_SIGN, _SAME_AGAIN = 0.3, 0.1
"""The fresh p-values that clear a system, and that bear out a fall which was already clear."""
_BASELINE_DEVIATIONS = 1.25
_MOST_TRIALS_TO_DOUBT = 6
"""A finding on more trials of each cell stands, since a few fresh ones could not outweigh it."""
_FEW_SUSPECTS, _MANY_SUSPECTS = 4, 20
_NEARLY_ALL = 0.9
_RUNS_OF_CALLS, _FEWEST_CALLS = 8, 400


def default_cap(results: int) -> int:
    return max(_FEWEST_CALLS, _RUNS_OF_CALLS * results)


class Round(NamedTuple):
    """Fresh trials, in the measures' own units."""

    current: Moments
    base: Moments | None
    calls: int


Draw = Callable[[Flags, int], Round | None]
"""Makes so many trials of some cells. None means that the harness failed."""


@define(eq=False)
class Tally:
    """The fresh trials of one stage."""

    current: Moments
    base: Moments
    """The baseline's own trials, if the base is not re-run."""
    asked: int = 0
    """How many were asked of the cells that were in every round."""


@define(eq=False)
class SystemSuspect:
    measure: int
    system: int
    cells: Ints
    was_clear: bool
    """Whether its fall fails the gate without fresh trials."""
    outcome: Outcome = "unsettled"


class Confirmation:
    """Screens a comparison's cells and systems, and then settles the suspects."""

    def __init__(
        self,
        assessments: Sequence[Assessment],
        cells: Sequence[Ints],
        eligible: Flags,
        *,
        has_base: bool,
        cap: int,
    ) -> None:
        """`cells` has the columns of each assessment's rows. Only `eligible` ones are re-run."""
        self._assessments, self._cells, self._eligible = assessments, cells, eligible
        self.has_base, self.cap = has_base, cap
        self.calls = self._calls_asked = 0
        self.is_capped = False
        self.suspects, self.confirmed, self.cleared = np.zeros((3, len(cells), len(eligible)), bool)
        self.systems: list[SystemSuspect] = []
        self._scales = np.array([[each.scale] for each in assessments])
        self.cell_trials = self._tally([each.baseline.cells for each in assessments])
        self.system_trials = self._tally([each.baseline.levels for each in assessments])

    @property
    def unsettled(self) -> Flags:
        return self.suspects & ~self.confirmed & ~self.cleared

    def settle(self, draw: Draw, *, cells_fail: bool = True) -> None:
        """Whole systems cost far more, so they are re-run only if the cells leave the gate open."""
        if cells_fail:
            self._settle_cells(draw)
        if not (self.suspects & ~self.cleared).any():
            self._settle_systems(draw)

    def _settle_cells(self, draw: Draw) -> None:
        screened = zip(*map(_screen, self._assessments), strict=True)
        is_suspect, margin, needed = map(self._spread, screened)
        self.suspects = (is_suspect > 0) & self._eligible
        tally, p = self.cell_trials, np.ones(margin.shape)
        is_slight = (needed * self.suspects).max(axis=0) == 1
        is_noisy = is_slight.sum() > max(_NOISY_SUITE * len(is_slight), _FEW_SUSPECTS)
        rounds = _CAUTIOUS_ROUNDS if is_noisy else _CELL_ROUNDS
        for trials in rounds:
            if not self._add_round(draw, tally, np.asarray(self.unsettled.any(axis=0)), trials):
                return
            is_open = self.unsettled & self._is_measured(tally, needed)
            is_behind = is_open & (tally.base.mean - tally.current.mean > margin + ROUNDING)
            is_last = tally.asked == sum(rounds)
            self.confirmed |= is_behind & self._are_worse(is_behind, p, is_last=is_last)
            self.cleared |= is_open & ~self.confirmed & (~is_behind | is_last)

    def _are_worse(self, is_behind: Flags, p: Floats, *, is_last: bool) -> Flags:
        """Tests the suspects that are still behind. `p` keeps each one's latest p-value."""
        tally, is_flipped = self.cell_trials, np.zeros(is_behind.shape, bool)
        for measure, cells in enumerate(is_behind):
            if cells.any():
                at = measure, cells
                p[at], is_flipped[at] = _test_cells(tally.base[at], tally.current[at])
        is_worse = p <= _largest_significant(p[self.suspects])
        if self.has_base:
            if is_last or is_behind.any(axis=0).sum() > _MANY_SUSPECTS:
                return is_worse | self._fell_together(self.suspects & ~self.confirmed & ~is_worse)
        elif is_last or is_flipped.sum() > max(_MANY_SUSPECTS, _NEARLY_ALL * self.suspects.sum()):
            # A baseline of few trials can prove nothing, so a lasting flip must be enough.
            return is_worse | is_flipped
        return is_worse

    def _fell_together(self, group: Flags) -> Flags:
        """For each measure, whether some suspects fell as a group."""
        tally, fell = self.cell_trials, np.zeros((len(self.suspects), 1), bool)
        for measure, cells in enumerate(group & (tally.base.count * tally.current.count > 0)):
            if cells.any():
                found = fall(tally.base[measure, cells], tally.current[measure, cells], Drift())
                fell[measure] = found.p <= _JOINT_ALPHA * self._share(measure)
        return fell

    def _settle_systems(self, draw: Draw) -> None:
        self.systems = list(self._lower_systems())
        for trials in _SYSTEM_ROUNDS:
            still_open = [each for each in self.systems if each.outcome == "unsettled"]
            cells = np.zeros(len(self._eligible), bool)
            for each in still_open:
                cells[each.cells] = True
            if not self._add_round(draw, self.system_trials, cells, trials):
                return
            for each in still_open:
                each.outcome = self._test_system(each)

    def _lower_systems(self) -> Iterator[SystemSuspect]:
        for measure, assessment in enumerate(self._assessments):
            rows = assessment.evidence.systems()
            for system, found in assessment.falls().items():
                was_clear = assessment.is_clear(found)
                looks_lower = not measure and found.is_material and found.p <= _LOOKS_LOWER
                cells = self._cells[measure][rows[system]]
                cells = cells[self._eligible[cells]]
                can_tell = self._trials_of(measure, system) <= sum(_SYSTEM_ROUNDS)
                if (was_clear or looks_lower) and can_tell and len(cells):
                    yield SystemSuspect(measure, system, cells, was_clear)

    def _test_system(self, suspect: SystemSuspect) -> Outcome:
        tally, measure = self.system_trials, suspect.measure
        assessment = self._assessments[measure]
        is_measured = self._is_measured(tally, 1)[measure, suspect.cells]
        if is_measured.mean() < _NEARLY_ALL:
            return "unsettled"
        at = measure, suspect.cells[is_measured]
        drift = Drift() if self.has_base else assessment.baseline.drift[suspect.system]
        found = fall(tally.base[at], tally.current[at], drift)
        alpha = _SYSTEM_ALPHA * self._share(measure) / len(assessment.baseline.drift)
        if not self.has_base:  # the baseline's luck may be what made it a suspect
            alpha = assessment.system_alpha
        if found.is_material and found.p <= (_SAME_AGAIN if suspect.was_clear else alpha):
            return "confirmed"
        is_outweighed = tally.asked >= self._trials_of(measure, suspect.system)
        if tally.asked == sum(_SYSTEM_ROUNDS) or (is_outweighed and found.p > _NO_SIGN):
            return "flaky"
        return "unsettled"

    def _add_round(self, draw: Draw, tally: Tally, cells: Flags, wanted: int) -> bool:
        """Whether there was a round. Near the cap it has fewer trials than are `wanted`."""
        if not cells.any():
            return False
        calls_a_trial = int(cells.sum()) * (2 if self.has_base else 1)
        # A harness may run more than it is asked to, such as every system.
        excess = max(1.0, self.calls / self._calls_asked) if self._calls_asked else 1.0
        trials = min(wanted, int((self.cap - self.calls) / (calls_a_trial * excess)))
        self.is_capped |= trials < wanted
        if trials < (1 if tally.asked else wanted) or (fresh := draw(cells, trials)) is None:
            return False
        self.calls += fresh.calls
        self._calls_asked += calls_a_trial * trials
        tally.asked += trials
        tally.current = self._joined(tally.current, fresh.current.only(cells))
        if fresh.base is not None:
            tally.base = self._joined(tally.base, fresh.base.only(cells))
        return True

    def _joined(self, earlier: Moments, fresh: Moments) -> Moments:
        scaled = Moments(fresh.count, fresh.mean / self._scales, fresh.variance / self._scales**2)
        parts = zip(astuple(earlier), astuple(scaled), strict=True)
        return Moments(*(np.stack(pair, axis=1) for pair in parts)).pooled()

    def _is_measured(self, tally: Tally, needed: Floats | float) -> Flags:
        """Errors and missing values may have taken some of the trials, but not most."""
        count = tally.current.count
        if self.has_base:
            count = np.minimum(count, tally.base.count)
        is_measured: Flags = count >= np.maximum(needed, tally.asked / 2)
        return is_measured

    def _trials_of(self, measure: int, system: int) -> int:
        evidence = self._assessments[measure].evidence
        return round(float(evidence.current.count[evidence.system == system].mean()))

    def _share(self, measure: int) -> float:
        """Of a chance of a false alarm. The other measures share a third of the main one's."""
        return 1 / (3 * (len(self._assessments) - 1)) if measure else 1.0

    def _spread(self, values: Sequence[Floats | Flags]) -> Floats:
        """Each assessment's rows, in their cells' columns."""
        spread = np.zeros(self.suspects.shape)
        for measure, cells in enumerate(self._cells):
            spread[measure, cells] = values[measure]
        return spread

    def _tally(self, baseline: Sequence[Moments]) -> Tally:
        empty = Moments(*np.zeros((3, *self.suspects.shape)))
        if self.has_base:
            return Tally(empty, empty)
        return Tally(empty, Moments(*map(self._spread, zip(*map(astuple, baseline), strict=True))))


def _screen(assessment: Assessment) -> tuple[Flags, Floats, Floats]:
    """Which cells are suspects, how near each must come to be cleared, and in how many trials."""
    before, after = assessment.baseline.cells, assessment.evidence.current
    drop, least_drop = before.mean - after.mean, assessment.evidence.least_drop
    step = STEP if least_drop is None else least_drop
    is_far = drop > step + ROUNDING
    is_unusual = drop >= _BASELINE_DEVIATIONS * np.sqrt(before.variance)
    broke = assessment.breaks().broke
    is_suspect = broke | (is_far & is_unusual & ~assessment.baseline.already)
    is_suspect &= after.count <= _MOST_TRIALS_TO_DOUBT
    return is_suspect, np.where(is_far, step, drop / 2), np.maximum(after.count, 1 + broke)


def _test_cells(before: Moments, after: Moments) -> tuple[list[float], Flags]:
    """Each cell's p-value, and whether it went from nearly always good to always bad."""
    cells = as_verdicts(before, after)
    columns = cells.base_trials, cells.trials, cells.base_passes + cells.passes
    margins = map(Margins, *(column.tolist() for column in columns))
    p = [float(p_values([m])[passes]) for m, passes in zip(margins, cells.passes, strict=True)]
    was_good = cells.base_passes >= _NEARLY_ALL * cells.base_trials
    return p, was_good & (cells.passes == 0)


def _largest_significant(p: Floats) -> float:
    """Benjamini and Hochberg's rule, so that many broken cells need no more trials than one."""
    ordered = np.sort(p)
    return float(ordered[ordered <= _CELL_ALPHA * np.arange(1, len(p) + 1) / len(p)].max(initial=0))
