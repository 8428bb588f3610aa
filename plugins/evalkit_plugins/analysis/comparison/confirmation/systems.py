"""Which systems are suspects as a whole, and when fresh trials confirm or clear one."""

from collections.abc import Iterator, Sequence

from evalkit_plugins.analysis.comparison.arrays import Flags
from evalkit_plugins.analysis.comparison.confirmation.rounds import Rounds, Suspect
from evalkit_plugins.analysis.comparison.inference.assessment import Assessment
from evalkit_plugins.analysis.comparison.inference.history import Drift
from evalkit_plugins.analysis.comparison.inference.system import fall, tolerated_fall

_ROUNDS = (1, 2)
"""How many trials each round asks for. A system that had more than their sum is not re-run."""
_LOOKS_LOWER = 0.05
"""The p-value of a fall in the main measure at which a system is a suspect."""
_ALPHA, _NO_SIGN = 0.04, 0.3
_NEARLY_ALL = 0.9


def settle_systems(
    measures: Sequence[Assessment], eligible: Flags, rounds: Rounds
) -> list[Suspect]:
    suspects = [suspect for measure in measures for suspect in _screen(measure, eligible)]
    for trials in _ROUNDS:
        still_open = [each for each in suspects if each.outcome == "unsettled"]
        if not (still_open and rounds.run(still_open, trials)):
            break
        for each in still_open:
            if each.has_trials().mean() >= _NEARLY_ALL:
                _judge(each, has_base=rounds.has_base)
    return suspects


def _screen(measure: Assessment, eligible: Flags) -> Iterator[Suspect]:
    for system, rows in measure.systems.items():
        found = measure.falls[system]
        suspect = Suspect(measure, rows[eligible[measure.cells[rows]]])
        looks_lower = measure.budget.share == 1 and found.is_material and found.p <= _LOOKS_LOWER
        is_suspect = looks_lower or measure.is_clear(found) or measure.has_headline_fallen(system)
        if is_suspect and suspect.cells and _first_trials(suspect) <= sum(_ROUNDS):
            yield suspect


def _first_trials(suspect: Suspect) -> int:
    """The mean number of trials of each cell in the original run."""
    return round(float(suspect.assessment.current.count[suspect.rows].mean()))


def _judge(suspect: Suspect, *, has_base: bool) -> None:
    measure, system = suspect.assessment, suspect.system
    alpha = _ALPHA * measure.budget.share / len(measure.systems)
    if not (has_base or measure.is_clear(measure.falls[system])):
        alpha = measure.system_alpha  # the baseline's luck may be what made it a suspect
    before, after = suspect.measured_sides()
    drift = Drift() if has_base else measure.baseline.drift[system]
    found, is_last = fall(before, after, drift), suspect.asked == sum(_ROUNDS)
    tolerated = tolerated_fall(before, after, drift, measure.headline_alpha)
    fell_again = system in measure.headlines and found.size > tolerated
    is_outweighed = suspect.asked >= _first_trials(suspect) and found.p > _NO_SIGN
    is_significant = measure.is_clear(found) or (found.is_material and found.p <= alpha)
    if is_significant or (is_last and fell_again):
        suspect.outcome, measure.settled[system] = "confirmed", True
    elif is_last or (is_outweighed and not fell_again):
        measure.settled[system] = False
        baseline = suspect.baseline[suspect.has_trials()]
        is_down = fall(baseline, after, Drift()).is_material
        is_worse_on_base = is_down and measure.is_clear(fall(baseline, before, Drift()))
        suspect.clear(is_worse_on_base=is_worse_on_base)
