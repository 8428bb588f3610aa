"""Which cells are suspects, and when fresh trials confirm or clear one."""

from bisect import bisect_left
from collections.abc import Iterator, Sequence
from math import comb, sqrt

import numpy as np
from attrs import define

from evalkit_plugins.analysis.comparison.confirmation.rounds import (
    Measured,
    Rounds,
    Suspect,
    side_by_side,
)
from evalkit_plugins.analysis.comparison.inference.cells import Margins, as_verdicts, p_values
from evalkit_plugins.analysis.comparison.inference.history import Drift
from evalkit_plugins.analysis.comparison.inference.moments import ROUNDING, STEP, Flags
from evalkit_plugins.analysis.comparison.inference.system import fall

_ROUNDS, _ROUNDS_IF_NOISY = (2, 4, 6, 8), (1, 1, 2, 4, 4, 8)
"""How many trials each round asks for."""
_PLANNED = sum(_ROUNDS)
_NOISY_SHARE, _FEW, _MANY = 0.05, 4, 20
_ALPHA, _JOINT_ALPHA, _LASTING_ALPHA = 0.01, 0.002, 0.025
_BASELINE_DEVIATIONS, _FRESH_DEVIATIONS = 1.25, 2.5
_MOST_TRIALS_TO_DOUBT = 6
"""A finding on more trials of a cell stands, since a few fresh ones could not outweigh it."""


@define(eq=False, kw_only=True)
class CellSuspect(Suspect):
    first_drop: float
    margin: float
    """How near to the base it must come to be cleared."""
    needed: float
    """In how many fresh trials."""
    p: float = 1.0

    @property
    def gap(self) -> float:
        """By how much even its best fresh trial falls short of the base."""
        return float(self.before.mean[0]) - self.best

    @property
    def is_lasting(self) -> bool:
        """Whether no fresh trial has come near the base, as is also true of a rare pass."""
        near = min(self.margin, _FRESH_DEVIATIONS * sqrt(self.current.variance[0]))
        return bool(self.has_trials(self.needed)[0]) and self.gap > near + ROUNDING

    def p_value(self, *, if_the_rest_fail: bool = False) -> float:
        """Fisher's test of its trials so far, or the best that the planned ones could give."""
        cell = as_verdicts(self.before, self.current)
        trials, passes = int(cell.trials[0]), int(cell.passes[0])
        if if_the_rest_fail:
            trials += max(0, _PLANNED - self.asked)
        margins = Margins(int(cell.base_trials[0]), trials, int(cell.base_passes[0]) + passes)
        return float(p_values([margins])[passes])

    def odds_of_lasting(self) -> float:
        """That by luck, all the good trials of both sides came in the baseline."""
        cell = as_verdicts(self.before, self.current)
        good, before = max(1, int(cell.base_passes[0])), int(cell.base_trials[0])
        ways = comb(before, good)
        return ways / (comb(before + int(cell.trials[0]), good) - ways)


def settle_cells(
    measures: Sequence[Measured], eligible: Flags, rounds: Rounds
) -> list[CellSuspect]:
    eligible = eligible.copy()
    for measure in measures:
        eligible[measure.cells] &= (
            measure.assessment.evidence.current.count <= _MOST_TRIALS_TO_DOUBT
        )
    suspects = [suspect for measure in measures for suspect in _screen(measure, eligible)]
    # With many slight drops, as on a judge's 1 to 3, one trial clears most at half the cost.
    slight = _cells(suspects) - _cells([each for each in suspects if each.needed > 1])
    is_noisy = len(slight) > max(_NOISY_SHARE * len(eligible), _FEW)
    planned = iter(_ROUNDS_IF_NOISY if is_noisy else _ROUNDS)
    # A baseline that is tested again has already picked its luckiest cells from all that fell.
    tests = len(suspects) if rounds.has_base else sum(map(_count_drops, measures))
    still_open = suspects  # after the planned rounds, each one doubles the trials
    while still_open and rounds.run(still_open, next(planned, still_open[0].asked)):
        _judge(suspects, still_open, tests)
        confirmed = _cells([each for each in suspects if each.outcome == "confirmed"])
        still_open = [
            each
            for each in still_open
            if each.outcome == "unsettled"
            and each.cells[0] not in confirmed
            and (each.asked < _PLANNED or each.is_lasting)
        ]
    return suspects


def _screen(measure: Measured, eligible: Flags) -> Iterator[CellSuspect]:
    assessment = measure.assessment
    before, after = assessment.baseline.cells, assessment.evidence.current
    drop, least_drop = before.mean - after.mean, assessment.evidence.least_drop
    step = STEP if least_drop is None else least_drop
    is_far = drop > step + ROUNDING
    is_unusual = drop >= _BASELINE_DEVIATIONS * np.sqrt(before.variance)
    broke = assessment.breaks().broke
    is_suspect = broke | (is_far & is_unusual & ~assessment.baseline.already)
    for row in np.flatnonzero(is_suspect & eligible[measure.cells]):
        yield CellSuspect(
            measure=measure,
            cells=measure.cells[[row]],
            baseline=before[[row]],
            first_drop=drop[row],
            margin=step if is_far[row] else drop[row] / 2,
            needed=max(after.count[row], 2 if broke[row] else 1),
        )


def _count_drops(measure: Measured) -> int:
    assessment = measure.assessment
    return int((assessment.baseline.cells.mean > assessment.evidence.current.mean).sum())


def _judge(suspects: list[CellSuspect], tried: list[CellSuspect], tests: int) -> None:
    measured = [each for each in tried if each.has_trials(each.needed)[0]]
    behind = [s for s in measured if s.before.mean[0] - s.current.mean[0] > s.margin + ROUNDING]
    for each in behind:
        each.p = each.p_value()
    confirmed = _significant({each: each.p * tests for each in suspects}, _ALPHA)
    is_last, has_base = tried[0].asked >= _PLANNED, tried[0].has_base
    if is_last or len(_cells(behind)) > _MANY:
        rest = [each for each in suspects if each not in confirmed and each.outcome != "confirmed"]
        confirmed |= _fell_together(rest) if has_base else _lasted_too_long(rest)

    for each in set(measured).difference(behind):
        each.outcome = "flaky"
    for each in behind:
        if each in confirmed:
            each.outcome = "confirmed"
        elif has_base:
            each.outcome = "flaky" if is_last else "unsettled"
        elif not each.is_lasting and (is_last or each.p_value(if_the_rest_fail=True) > _ALPHA):
            each.outcome = "flaky"


def _fell_together(suspects: list[CellSuspect]) -> set[CellSuspect]:
    """The suspects on each measure in which they fell as a group."""
    fell = set()
    for number in {each.measure.number for each in suspects}:
        group = [s for s in suspects if s.measure.number == number and s.has_trials()[0]]
        if group:
            base = side_by_side([each.base for each in group])[0]
            current = side_by_side([each.current for each in group])[0]
            if fall(base, current, Drift()).p <= _JOINT_ALPHA * group[0].measure.share:
                fell.update(group)
    return fell


def _lasted_too_long(suspects: list[CellSuspect]) -> set[CellSuspect]:
    """The suspects that have stayed down for longer than a lucky baseline can explain.

    Those that fell as far and came back show how much luck there is, as in Storey's rule.
    """
    lasting = {each for each in suspects if each.outcome == "unsettled" and each.is_lasting}
    drops = sorted(each.first_drop for each in suspects if each not in lasting)
    expected = {
        each: each.odds_of_lasting() * (1 + len(drops) - bisect_left(drops, each.gap - ROUNDING))
        for each in lasting
    }
    return _significant(expected, _LASTING_ALPHA)


def _significant(expected: dict[CellSuspect, float], alpha: float) -> set[CellSuspect]:
    """Benjamini and Hochberg's rule, given how many as extreme as each suspect luck would give."""
    ranked = enumerate(sorted(expected.values()), start=1)
    limit = max((value for rank, value in ranked if value <= alpha * rank + ROUNDING), default=-1)
    return {suspect for suspect, value in expected.items() if value <= limit}


def _cells(suspects: Sequence[CellSuspect]) -> set[int]:
    return {int(suspect.cells[0]) for suspect in suspects}
