"""All the tests of a comparison, within one budget for false alarms."""

from collections.abc import Sequence
from functools import cached_property
from math import inf
from typing import NamedTuple

import numpy as np
from attrs import Factory, asdict, evolve, frozen

from evalkit_plugins.analysis.comparison.arrays import Flags
from evalkit_plugins.analysis.comparison.inference.ceiling import Ceiling
from evalkit_plugins.analysis.comparison.inference.cells import Breaks, find_breaks
from evalkit_plugins.analysis.comparison.inference.history import (
    Recent,
    keep_runs,
    recent_behaviour,
)
from evalkit_plugins.analysis.comparison.inference.moments import Evidence
from evalkit_plugins.analysis.comparison.inference.scale import POINT, ROUNDING, STEP, scale_of
from evalkit_plugins.analysis.comparison.inference.system import Fall, fall, tolerated_fall
from evalkit_plugins.analysis.comparison.inference.together import in_fallen_slices, standing_out
from evalkit_plugins.analysis.comparison.measures import EXPENSES


class Budget(NamedTuple):
    """The chance of a false alarm that each kind of test may spend."""

    cell: float
    case: float
    system: float
    headline: float = 0
    """Mostly spent on falls that the test of the system also finds."""
    slice: float = 0
    share: float = 0
    """This measure's share of the budget for fresh trials. It is 1 for the main measure."""
    collapse: float = inf
    """From this many cells, a mean that moves by over half the scale needs no test."""


_MAIN = 0.009, 0.0012, 0.002, 0.01, 0.004, 1
_OTHERS = 0.001, 0.0005, 0.002, 0.002, 0.002, 1 / 3
"""The fields of the main measure's `Budget`, and of the one that the other measures share."""
_SYSTEMS_ALONE = 4
"""The factor on the systems' budget when a broken cell does not fail the gate."""
_MAIN_COLLAPSE, _OTHER_COLLAPSE = 2, 4
"""`Budget.collapse` in that mode. No test can detect a flip of under seven one-trial cells."""
_OTHER_UNITS = 5
"""A scale that shrank by a larger factor during the baseline's runs is in other units."""
NOTICE = Budget(cell=0, case=0, system=0.025)
"""The budget of a measure whose change is only reported."""


@frozen(eq=False, kw_only=True)
class Assessment(Evidence):
    """One measure's findings. Values are in shares of `scale`, and higher is better."""

    scale: float
    baseline: Recent
    budget: Budget
    cleared: Flags
    """The cells in which fresh trials have shown no fall."""
    settled: dict[int, bool] = Factory(dict)
    """For each system that fresh trials have settled, whether it fell."""

    @property
    def unit(self) -> float:
        """The factor that turns a value back into the measure's own units."""
        return self.scale * self.measure.sign

    @cached_property
    def breaks(self) -> Breaks:
        found, before = self._moves(1), self.baseline.levels
        # With more trials, or by more than a step, a fall is left to each cell's own test.
        is_one_trial = self.history.count.sum(axis=1).max() == self.current.count.max() == 1
        if not is_one_trial or self.least_drop is not None:
            return found
        drop = before.mean - self.current.mean
        fell = (drop >= POINT - ROUNDING) & ~self.baseline.already
        if not (fell & (drop <= STEP + ROUNDING)).any():
            return found
        together = in_fallen_slices(self, before, fell, self.budget.slice)
        # On so few trials, the tests of cells and cases leave their budgets unspent.
        together |= standing_out(drop, self.budget.cell + self.budget.case)
        return evolve(found, broke=found.broke | together)

    @cached_property
    def fixes(self) -> Flags:
        return self._moves(-1).broke

    @cached_property
    def falls(self) -> dict[int, Fall]:
        """The test of each system's overall fall."""
        return self._whole_moves(1)

    @cached_property
    def rises(self) -> dict[int, Fall]:
        return self._whole_moves(-1)

    @property
    def system_alpha(self) -> float:
        return self.budget.system / len(self.systems)

    @property
    def headline_alpha(self) -> float:
        return self.budget.headline / len(self.systems)

    def is_clear(self, move: Fall) -> bool:
        has_collapsed = move.cells >= self.budget.collapse and move.size > 0.5 + ROUNDING
        return has_collapsed or (move.is_material and move.p <= self.system_alpha)

    @cached_property
    def ceiling(self) -> Ceiling:
        """The top of the scale, where higher is better: a larger scale would look like a gain."""
        if self.measure.better != "higher":
            return Ceiling()
        return Ceiling.of(self.history.mean[self.history.count > 0] * self.unit)

    def means(self, system: int) -> tuple[float, float]:
        """A system's mean before and after, without any fall that the baseline's newest run had."""
        rows = self.systems[system]
        before = min(self.baseline.levels.mean[rows].mean(), self.baseline.latest[rows].mean())
        return float(before), float(self.current.mean[rows].mean())

    def has_headline_fallen(self, system: int) -> bool:
        """Whether the mean fell materially, by more than repeats, drift and re-runs explain."""
        if system not in self.headlines:
            return False
        rows, (level, mean) = self.systems[system], self.means(system)
        before, after = self.baseline.levels[rows], self.current[rows]
        cleared = float(((before.mean - after.mean) * self.cleared[rows]).mean())
        drift = self.baseline.drift[system]
        return level - mean - cleared > tolerated_fall(before, after, drift, self.headline_alpha)

    def _moves(self, sign: int) -> Breaks:
        return find_breaks(
            self.baseline.cells * sign,
            self.current * sign,
            self.case,
            self.baseline.already,
            cell_alpha=self.budget.cell,
            case_alpha=self.budget.case,
            least_drop=self.least_drop,
        )

    def _whole_moves(self, sign: int) -> dict[int, Fall]:
        before, after = self.baseline.levels * sign, self.current * sign
        return {
            system: fall(before[rows], after[rows], self.baseline.drift[system])
            for system, rows in self.systems.items()
        }


def assess(evidence: Evidence, budget: Budget) -> Assessment:
    means = evidence.history.pooled().mean
    # Something like cost has no scale but its own usual size.
    is_amount = evidence.measure.better is None or evidence.measure in EXPENSES
    scale = float(abs(means).mean()) if is_amount and means.any() else scale_of(means)
    found = _assess_at(scale, evidence, budget)
    recent_scale = scale_of(found.baseline.levels.mean * scale)
    if is_amount or recent_scale >= scale / _OTHER_UNITS:
        return found
    # Runs from before a change of units would make any real drop look tiny.
    history = keep_runs(evidence.history, abs(evidence.history.mean) <= 2 * recent_scale)
    return _assess_at(recent_scale, evolve(evidence, history=history), budget)


def _assess_at(scale: float, evidence: Evidence, budget: Budget) -> Assessment:
    scaled = evolve(
        evidence,
        history=evidence.history * (1 / scale),
        current=evidence.current * (1 / scale),
        least_drop=evidence.least_drop and evidence.least_drop / scale,
    )
    fields, cleared = asdict(scaled, recurse=False), np.zeros(len(evidence.case), bool)
    baseline = recent_behaviour(scaled)
    return Assessment(**fields, scale=scale, baseline=baseline, budget=budget, cleared=cleared)


def assess_all(measures: Sequence[Evidence], *, cells_fail: bool = True) -> list[Assessment]:
    """The first measure is the main one. Without `cells_fail`, only a system's fall is an alarm."""
    assessments = []
    for place, evidence in enumerate(measures):
        parts = _MAIN if place == 0 else [part / (len(measures) - 1) for part in _OTHERS]
        budget = Budget(*parts)
        if not cells_fail:
            collapse = _OTHER_COLLAPSE if place else _MAIN_COLLAPSE
            budget = budget._replace(system=budget.system * _SYSTEMS_ALONE, collapse=collapse)
        assessments.append(assess(evidence, budget))
    return assessments
