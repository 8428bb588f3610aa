"""Columns that may or may not be grades, by their names. If one falls, the gate cannot judge."""

from collections.abc import Iterator

from evalkit_plugins.analysis.comparison.judgement import Judgement
from evalkit_plugins.analysis.comparison.measures import Measure, letters, matches
from evalkit_plugins.analysis.comparison.records import Reason, gap
from evalkit_plugins.rendering.display import listed

_LEAST_FALL = 0.2
"""The smallest fall that counts, as a share of the baseline's mean."""
_FALSE_ALARMS = 0.01
"""How often chance alone may stop a run, over all such columns and systems."""


def possible_grades(judgement: Judgement) -> Iterator[Reason]:
    policy = judgement.policy
    if policy.metric or policy.fail_on == "thresholds":
        return
    doubtful = [
        measure
        for measure in judgement.others
        if measure.may_be_a_grade and not matches(measure.name, policy.ignore_metrics)
    ]
    changes = _falls(judgement, doubtful) | {
        measure.name: "went missing" for measure in doubtful if _is_gone(judgement, measure)
    }
    if changes:
        summary = listed([f"{name} {change}" for name, change in changes.items()], width=120)
        name = next(iter(changes))
        message = (
            f"{summary}; say of each whether it is a grade, as with "
            f"`directions={ {name: 'higher'} }` or `ignore_metrics={[name]}`"
        )
        yield gap(policy, "unknown-direction", message, summary)


def _falls(judgement: Judgement, measures: list[Measure]) -> dict[str, str]:
    """By the measure's name, its clearest fall on any system."""
    tests = [
        (fall.p, each.measure.name, system)
        for each in judgement.reported
        if each.measure in measures
        for system, fall in each.falls.items()
    ]
    found: dict[str, str] = {}
    for p, name, system in sorted(tests):
        pair = judgement.pairing.systems[system]
        delta = next(delta for delta in pair.deltas if delta.measure == name)
        if p * len(tests) <= _FALSE_ALARMS and -delta.change > _LEAST_FALL * abs(delta.before):
            where = f" on {pair.name}" if len(judgement.pairing.systems) > 1 else ""
            found.setdefault(name, f"fell {delta.from_to}{where}")
    return found


def _is_gone(judgement: Judgement, measure: Measure) -> bool:
    """Whether a column that most cells had is gone. A rare one may be for errors or retries."""
    grid = judgement.grid
    spellings = [key for key in grid.measures if letters(key) == letters(measure.key)]
    is_in_run = any(grid.measured(key).in_run.any() for key in spellings)
    return not is_in_run and 2 * int(grid.measured(measure.key).in_base.sum()) > len(grid.case)
