"""Which cells are suspects, and when fresh trials confirm or clear one."""

from collections.abc import Iterable, Iterator, Sequence
from math import sqrt

import numpy as np
from attrs import define

from evalkit_plugins.analysis.comparison.arrays import Flags, Floats
from evalkit_plugins.analysis.comparison.confirmation.rounds import Rounds, Suspect, moments
from evalkit_plugins.analysis.comparison.inference.assessment import Assessment
from evalkit_plugins.analysis.comparison.inference.cells import Margins, as_verdicts, p_values
from evalkit_plugins.analysis.comparison.inference.history import Drift
from evalkit_plugins.analysis.comparison.inference.moments import Moments
from evalkit_plugins.analysis.comparison.inference.scale import ROUNDING, least_change
from evalkit_plugins.analysis.comparison.inference.system import fall

_ROUNDS, _ROUNDS_IF_NOISY = (2, 4, 6, 8), (1, 1, 2, 4, 4, 8)
"""How many trials each round asks for."""
_PLANNED = sum(_ROUNDS)
_NOISY_SHARE, _FEW, _MANY = 0.05, 4, 20
_ALPHA, _JOINT_ALPHA, _STAYED_ALPHA = 0.01, 0.002, 0.025
_BASELINE_DEVIATIONS, _FRESH_DEVIATIONS = 1.25, 2.5
_MOST_TRIALS_TO_DOUBT = 6
"""A cell with more trials than this is not re-run: a few fresh ones could not outweigh them."""


@define(eq=False, kw_only=True)
class CellSuspect(Suspect):
    margin: float
    """How near to the base it must come to be cleared."""
    needed: float
    """How many fresh trials it needs before it can be judged."""
    p: float = 1.0

    @property
    def baseline(self) -> Moments:
        return self.assessment.baseline.cells[self.rows]

    @property
    def first_drop(self) -> float:
        return float(self.baseline.mean[0] - self.assessment.current.mean[self.rows[0]])

    @property
    def is_behind(self) -> bool:
        before, after = self.sides()
        return bool(before.mean[0] - after.mean[0] > self.margin + ROUNDING)

    @property
    def shortfall(self) -> float:
        """How far even its best fresh trial is below the baseline, or 0 if one has come near."""
        before, after = self.sides()
        drop = float(before.mean[0]) - max(self.fresh[0][0], default=0)
        near = min(self.margin, _FRESH_DEVIATIONS * sqrt(after.variance[0]))
        return drop if self.has_trials(self.needed)[0] and drop > near + ROUNDING else 0

    @property
    def is_down_on_base(self) -> bool:
        """Whether the base was re-run, and none of its trials came near the baseline."""
        near = self.baseline.mean[0] - self.margin / 2
        return any(max(trials, default=near) < near for [trials] in self.fresh[1:])

    def p_value(self, more_failures: int = 0, *, none_passed: bool = False) -> float:
        """The p-value of its trials so far, by Fisher's exact test."""
        cell = as_verdicts(*self.sides())
        passes = 0 if none_passed else int(cell.passes[0])
        trials, good = int(cell.trials[0]) + more_failures, max(1, int(cell.base_passes[0]))
        return float(p_values([Margins(int(cell.base_trials[0]), trials, good + passes)])[passes])


def settle_cells(
    measures: Sequence[Assessment], eligible: Flags, rounds: Rounds
) -> list[CellSuspect]:
    doubtful = eligible.copy()
    for measure in measures:
        doubtful[measure.cells] &= measure.current.count <= _MOST_TRIALS_TO_DOUBT
    suspects = [suspect for measure in measures for suspect in _screen(measure, doubtful)]
    # With many slight drops, as on a judge's 1 to 3, one trial clears most at half the cost.
    slight = _cells(suspects) - _cells([each for each in suspects if each.needed > 1])
    is_noisy = len(slight) > max(_NOISY_SHARE * len(eligible), _FEW)
    planned = iter(_ROUNDS_IF_NOISY if is_noisy else _ROUNDS)
    # With no fresh base, every cell that fell counts as a test, since luck chose the suspects.
    tests = len(suspects) if rounds.has_base else sum((_drops(m) > 0).sum() for m in measures)
    tried = suspects
    while tried and rounds.run(tried, next(planned, tried[0].asked)):  # then the trials double
        _judge(suspects, tried, tests, has_base=rounds.has_base)
        confirmed = _cells([each for each in suspects if each.outcome == "confirmed"])
        tried = [s for s in tried if s.outcome == "unsettled" and s.cells[0] not in confirmed]
        tried = [each for each in tried if each.asked < _PLANNED or each.shortfall]
    return suspects


def _drops(measure: Assessment) -> Floats:
    return measure.baseline.cells.mean - measure.current.mean


def _screen(measure: Assessment, eligible: Flags) -> Iterator[CellSuspect]:
    before, drop, broke = measure.baseline.cells, _drops(measure), measure.breaks.broke
    least_drop = measure.least_drop
    step = least_change(before) if least_drop is None else np.full(len(drop), least_drop)
    is_far = drop > step + ROUNDING
    is_unusual = drop >= _BASELINE_DEVIATIONS * np.sqrt(before.variance)
    is_suspect = broke | (is_far & is_unusual & ~measure.baseline.already)
    for row in np.flatnonzero(is_suspect & eligible[measure.cells]):
        margin = step[row] if is_far[row] else drop[row] / 2
        needed = max(measure.current.count[row], 2 if broke[row] else 1)
        yield CellSuspect(measure, np.array([row]), margin=margin, needed=needed)


def _judge(
    suspects: list[CellSuspect], tried: list[CellSuspect], tests: int, *, has_base: bool
) -> None:
    left = max(0, _PLANNED - tried[0].asked)
    measured = [each for each in tried if each.has_trials(each.needed)[0]]
    behind = {each for each in measured if each.is_behind}
    for each in behind:
        each.p = each.p_value()
    for each in set(measured) - behind:
        _clear(each)
    confirmed = _significant({each: each.p * tests for each in suspects}, _ALPHA)
    if not left or len(_cells(behind)) > _MANY:
        rest = [each for each in suspects if each not in confirmed and each.outcome != "confirmed"]
        confirmed |= _fell_together(rest) if has_base else _stayed_down(rest)
    for each in behind:
        if each in confirmed:
            each.outcome = "confirmed"
        elif has_base:
            if not left:
                _clear(each)
        elif not each.shortfall and (not left or each.p_value(more_failures=left) > _ALPHA):
            _clear(each)


def _clear(suspect: CellSuspect) -> None:
    is_down = suspect.baseline.mean[0] - suspect.sides()[1].mean[0] > suspect.margin + ROUNDING
    suspect.clear(is_worse_on_base=is_down and suspect.is_down_on_base)


def _fell_together(suspects: list[CellSuspect]) -> set[CellSuspect]:
    """The suspects on each measure in which they fell as a group."""
    fell = set()
    for measure in {each.assessment for each in suspects}:
        if group := [s for s in suspects if s.assessment is measure and s.has_trials()[0]]:
            after, before = (moments([each.fresh[side][0] for each in group]) for side in (0, 1))
            if fall(before, after, Drift()).p <= _JOINT_ALPHA * measure.budget.share:
                fell.update(group)
    return fell


def _stayed_down(suspects: list[CellSuspect]) -> set[CellSuspect]:
    """The suspects that have stayed down for longer than a lucky baseline can explain.

    The cells that fell as far and came back show how much luck there is, as in Storey's rule.
    A cell counts once, however many of its measures fell.
    """
    still_down = [each for each in suspects if each.outcome == "unsettled" and each.shortfall]
    p = {each: each.p_value(none_passed=True) for each in still_down}
    clearest = {each.cells[0]: each for each in sorted(p, key=lambda s: (-p[s], s.shortfall))}
    others = sorted((s for s in suspects if s.cells[0] not in clearest), key=lambda s: s.first_drop)
    drops, expected = np.array([*{s.cells[0]: s.first_drop for s in others}.values()]), {}
    for each in clearest.values():
        came_back = int((drops >= each.shortfall - ROUNDING).sum())
        expected[each] = (1 + came_back) * p[each] / (1 - p[each])
    return _significant(expected, _STAYED_ALPHA)


def _significant(expected: dict[CellSuspect, float], alpha: float) -> set[CellSuspect]:
    """Benjamini and Hochberg's rule. `expected` is how many as extreme chance would give."""
    ranked = enumerate(sorted(expected.values()), start=1)
    limit = max((value for rank, value in ranked if value <= alpha * rank + ROUNDING), default=-1)
    return {suspect for suspect, value in expected.items() if value <= limit}


def _cells(suspects: Iterable[CellSuspect]) -> set[int]:
    return {suspect.cells[0] for suspect in suspects}
