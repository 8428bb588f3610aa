"""Checks that the base works, since a broken one would clear every suspect.

A few steady cells are re-run on it as controls. If they fall too, their whole system is re-run.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence

import numpy as np

from evalkit_plugins.analysis.comparison.confirmation.cells import CellSuspect
from evalkit_plugins.analysis.comparison.confirmation.rounds import Rounds, Suspect
from evalkit_plugins.analysis.comparison.inference.scale import ROUNDING, STEP
from evalkit_plugins.analysis.comparison.inference.system import fall

_CONTROLS, _ONE_IN = 5, 3
_FEWEST_BACK, _LEAST_SHARE_BACK = 2, 0.2
"""The number and share of suspects that must do well on the base to show that it works."""
_ROUNDS = (1, 2)
"""How many trials of a whole system each round asks for."""
_ALPHA = 0.002


def broken_on_base(suspects: Sequence[Suspect], rounds: Rounds) -> list[Suspect]:
    """The systems that collapsed on the base. A suspect that cannot be checked is unsettled."""
    if not (groups := list(_excused_by_the_base(suspects))):
        return []
    controls = list(map(_controls, groups))
    has_run = rounds.run(controls, 1, only_base=True)
    have_held = [has_run and _was_measured(each) and not _is_far_down(each) for each in controls]
    groups = [group for group, has_held in zip(groups, have_held, strict=True) if not has_held]

    tried = systems = [Suspect(s.assessment, s.assessment.systems[s.system]) for s, *_ in groups]
    for trials in _ROUNDS:
        has_run = has_run and (not tried or rounds.run(tried, trials, only_base=True))
        tried = [s for s in tried if has_run and _is_far_down(s) and not _is_significant(s)]
    broken = []
    for system, group in zip(systems, groups, strict=True):
        if not (has_run and _was_measured(system)):
            for suspect in group:
                suspect.outcome = "unsettled"
        elif _is_far_down(system) and (_is_significant(system) or _is_flat(system)):
            broken.append(system)
    return broken


def _excused_by_the_base(suspects: Sequence[Suspect]) -> Iterator[list[Suspect]]:
    """The suspects that are worse on the base, by system and measure, where it may be broken."""
    groups = defaultdict(list)
    for suspect in suspects:
        groups[suspect.assessment, suspect.system].append(suspect)
    for group in groups.values():
        back = sum(isinstance(each, CellSuspect) and not each.is_down_on_base for each in group)
        excused = [each for each in group if each.outcome == "worse-on-base"]
        has_fallen_whole = not all(isinstance(each, CellSuspect) for each in excused)
        has_worked = back >= max(_FEWEST_BACK, _LEAST_SHARE_BACK * len(group))
        if excused and (has_fallen_whole or not has_worked):
            yield excused


def _controls(excused: Sequence[Suspect]) -> Suspect:
    """Cells from all over the suite that did well in the baseline, and in the run too.

    If few are left, they may be cells that pass on any answer, so it samples all cells instead.
    """
    measure = excused[0].assessment
    rows = measure.systems[excused[0].system]
    before, after = measure.baseline.levels.mean[rows], measure.current.mean[rows]
    steady = rows[(before >= before.mean() - ROUNDING) & (after >= before - STEP)]
    if len(steady) < len(excused):
        return Suspect(measure, rows[np.lexsort((after, -before))[::_ONE_IN]])
    places = np.linspace(0, len(steady) - 1, min(_CONTROLS, len(steady))).astype(int)
    return Suspect(measure, steady[places])


def _was_measured(sample: Suspect) -> bool:
    return bool(sample.has_trials().mean() > 0.5)


def _is_far_down(sample: Suspect) -> bool:
    """Whether the mean fell by more than a step, or from a low level by more than half."""
    if not _was_measured(sample):
        return False
    before, after = (float(side.mean.mean()) for side in sample.measured_sides())
    return before - after > (min(STEP, before / 2) if before > 0 else STEP) + ROUNDING


def _is_significant(system: Suspect) -> bool:
    drift = system.assessment.baseline.drift[system.system]
    return fall(*system.measured_sides(), drift).p <= _ALPHA


def _is_flat(system: Suspect) -> bool:
    """Whether the cells all got the same grade and several fell. That needs no test."""
    before, after = system.measured_sides()
    return bool(np.ptp(after.mean) < ROUNDING and (before.mean > after.mean).sum() > 1)
