"""Suspects, and the rounds of fresh trials that they get. Higher values are better."""

from collections.abc import Callable, Mapping, Sequence
from functools import cached_property
from statistics import fmean

import numpy as np
from attrs import Factory, define

from evalkit_plugins.analysis.comparison.arrays import Flags, Ints
from evalkit_plugins.analysis.comparison.inference.assessment import Assessment
from evalkit_plugins.analysis.comparison.inference.moments import Moments
from evalkit_plugins.analysis.comparison.records import Outcome

FreshValues = Mapping[tuple[str, int], list[float]]
"""One side's values in a round, by the key of their measure and the number of their cell."""
Draw = Callable[[list[int], int, bool], tuple[Sequence[FreshValues], int]]
"""Takes cells, a number of trials, and whether to run only the base and not this change too.
Returns each side's values, or no sides if a harness failed, and the number of calls made."""


@define(eq=False)
class Suspect:
    """One measure of a cell, or of all a system's cells, in shares of its scale."""

    assessment: Assessment
    rows: Ints
    """Its cells' places in the assessment."""
    fresh: list[list[list[float]]] = Factory(list)
    """For each side that is re-run, each cell's trials so far."""
    asked: int = 0
    outcome: Outcome = "unsettled"

    @cached_property
    def cells(self) -> list[int]:
        return list(self.assessment.cells[self.rows].tolist())

    @property
    def system(self) -> int:
        return int(self.assessment.system[self.rows[0]])

    @property
    def baseline(self) -> Moments:
        return self.assessment.baseline.levels[self.rows]

    @property
    def is_cleared(self) -> bool:
        return self.outcome in ("worse-on-base", "flaky")

    def clear(self, *, is_worse_on_base: bool) -> None:
        self.outcome = "worse-on-base" if is_worse_on_base else "flaky"
        self.assessment.cleared[self.rows] = True

    def add(self, asked: int, sides: Sequence[FreshValues]) -> None:
        self.asked += asked
        self.fresh = self.fresh or [[[] for _ in self.cells] for _ in sides]
        key, scale = self.assessment.measure.key, self.assessment.scale
        for earlier, trials in zip(self.fresh, sides, strict=True):
            for own, cell in zip(earlier, self.cells, strict=True):
                own += [value / scale for value in trials.get((key, cell), ())]

    def sides(self) -> tuple[Moments, Moments]:
        """Before and after. The baseline stands in for a base that is not re-run."""
        current, *base = map(moments, self.fresh)
        return base[0] if base else self.baseline, current

    def measured_sides(self) -> tuple[Moments, Moments]:
        """`sides`, without the cells that lost most of their trials."""
        before, after = self.sides()
        return before[self.has_trials()], after[self.has_trials()]

    def has_trials(self, needed: float = 1) -> Flags:
        """Whether each cell has the `needed` trials on each side, and half of those asked for."""
        counts = [min(map(len, sides)) for sides in zip(*self.fresh, strict=True)]
        return np.array(counts) >= max(needed, self.asked / 2)


@define
class Rounds:
    """Gets fresh trials for suspects, up to a `cap` on the calls."""

    draw: Draw
    has_base: bool
    cap: int
    is_capped: bool = False
    calls: int = 0
    calls_asked: int = 0

    def run(self, suspects: Sequence[Suspect], wanted: int, *, only_base: bool = False) -> bool:
        """Run a round, and say whether it ran. Near the cap it has fewer trials than `wanted`."""
        cells = sorted({cell for suspect in suspects for cell in suspect.cells})
        calls_a_trial = len(cells) * (2 if self.has_base and not only_base else 1)
        # A harness may run more than it is asked to, such as every system.
        excess = max(1.0, self.calls / self.calls_asked) if self.calls_asked else 1.0
        trials = min(wanted, int((self.cap - self.calls) / (calls_a_trial * excess)))
        self.is_capped |= trials < wanted
        if trials < (1 if suspects[0].asked else wanted):
            return False
        sides, calls = self.draw(cells, trials, only_base)
        self.calls += calls
        self.calls_asked += calls_a_trial * trials
        if sides:
            for suspect in suspects:
                suspect.add(trials, sides)
        return bool(sides)


def default_cap(results: int) -> int:
    return max(400, 8 * results)


def moments(groups: Sequence[Sequence[float]]) -> Moments:
    described = []
    for values in groups:
        mean = fmean(values or [0])
        described.append((len(values), mean, fmean([(each - mean) ** 2 for each in values] or [0])))
    return Moments(*np.array(described).T)
