"""Which systems are suspects as a whole, and when fresh trials confirm or clear one."""

from collections.abc import Iterator, Sequence

from attrs import define

from evalkit_plugins.analysis.comparison.confirmation.rounds import (
    Measured,
    Rounds,
    Suspect,
)
from evalkit_plugins.analysis.comparison.inference.history import Drift
from evalkit_plugins.analysis.comparison.inference.moments import Flags
from evalkit_plugins.analysis.comparison.inference.system import fall, tolerated_fall

_ROUNDS = (1, 2)
"""How many trials each round asks for. A finding on more than these together stands."""
_LOOKS_LOWER = 0.05
"""The p-value of a fall in the main measure at which a system is a suspect."""
_ALPHA, _NO_SIGN = 0.04, 0.3
_NEARLY_ALL = 0.9


@define(eq=False, kw_only=True)
class SystemSuspect(Suspect):
    was_clear: bool
    """Whether its fall fails the gate without fresh trials."""
    first_trials: int
    """How many of each cell the run had."""


def settle_systems(
    measures: Sequence[Measured], eligible: Flags, rounds: Rounds
) -> list[SystemSuspect]:
    suspects = [suspect for measure in measures for suspect in _screen(measure, eligible)]
    for trials in _ROUNDS:
        still_open = [each for each in suspects if each.outcome == "unsettled"]
        if not (still_open and rounds.run(still_open, trials)):
            break
        for each in still_open:
            if each.has_trials().mean() >= _NEARLY_ALL:
                _judge(each, has_base=rounds.has_base)
    return suspects


def _screen(measure: Measured, eligible: Flags) -> Iterator[SystemSuspect]:
    assessment, falls = measure.assessment, measure.assessment.falls()
    for system, rows in assessment.evidence.systems.items():
        found, rows = falls[system], rows[eligible[measure.cells[rows]]]
        looks_lower = measure.number == 0 and found.is_material and found.p <= _LOOKS_LOWER
        is_clear = assessment.is_clear(found)
        if len(rows) and (looks_lower or is_clear or assessment.has_headline_fallen(system)):
            trials = round(float(assessment.evidence.current.count[rows].mean()))
            if trials <= sum(_ROUNDS):
                yield SystemSuspect(
                    measure=measure,
                    cells=measure.cells[rows].tolist(),
                    baseline=assessment.baseline.levels[rows],
                    system=system,
                    was_clear=is_clear,
                    first_trials=trials,
                )


def _judge(suspect: SystemSuspect, *, has_base: bool) -> None:
    assessment = suspect.measure.assessment
    alpha = _ALPHA * suspect.measure.share / len(assessment.baseline.drift)
    if not (has_base or suspect.was_clear):
        alpha = assessment.system_alpha  # the baseline's luck may be what made it a suspect
    before, after = suspect.measured_sides()
    drift = Drift() if has_base else assessment.baseline.drift[suspect.system]
    found, is_last = fall(before, after, drift), suspect.asked == sum(_ROUNDS)
    tolerated = tolerated_fall(before, after, drift, assessment.headline_alpha)
    fell_again = suspect.system in assessment.evidence.headlines and found.size > tolerated
    is_outweighed = suspect.asked >= suspect.first_trials and found.p > _NO_SIGN and not fell_again
    is_significant = assessment.is_clear(found) or (found.is_material and found.p <= alpha)
    if is_significant or (is_last and fell_again):
        suspect.outcome = "confirmed"
    elif is_outweighed or is_last:
        baseline = suspect.baseline[suspect.has_trials()]
        is_down = fall(baseline, after, Drift()).is_material
        is_base_down = assessment.is_clear(fall(baseline, before, Drift()))
        suspect.outcome = "worse-on-base" if is_down and is_base_down else "flaky"
