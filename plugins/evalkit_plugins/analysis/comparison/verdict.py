"""From what a comparison found to the reasons for its verdict."""

from collections.abc import Iterator

from evalkit import EvalkitError, counted
from evalkit_plugins.analysis.comparison.cells import Measure
from evalkit_plugins.analysis.comparison.evidence import METRIC
from evalkit_plugins.analysis.comparison.policy import Gap, Policy
from evalkit_plugins.analysis.comparison.records import (
    Cell,
    ComparisonData,
    Delta,
    Reason,
    SystemPair,
)
from evalkit_plugins.analysis.statistics import ALPHA, Trials, fisher

_FEW_TRIALS = (
    "With so few trials a flip cannot be told from noise, so it counts as a break. Use "
    "repeats and a pooled baseline, or `fail_on='suite'` to fail only on an overall drop"
)
_SURELY_NOT_NOISE = 0.001


def gap(policy: Policy, kind: Gap, message: str) -> Reason:
    if kind in policy.allow:
        return Reason(kind, "pass", f"{message} (allowed)")
    return Reason(kind, "cannot-judge", f"{message} (`allow={[kind]}` tolerates this)")


def regressions(found: ComparisonData, measure: Measure, policy: Policy) -> Iterator[Reason]:
    if broke := found.having("broke"):
        cases = len({cell.case_id for cell in broke})
        message = f"{counted(cases, 'case')} broke"
        if len(broke) > cases:
            message += f", in {len(broke):,} cells"
        if policy.fail_on != "case":
            yield Reason("broke", "pass", f"{message}, which `fail_on={policy.fail_on!r}` allows")
        else:
            is_doubtful = any(map(_may_be_noise, broke))
            yield Reason("broke", "fail", f"{message}. {_FEW_TRIALS}" if is_doubtful else message)
    for system in found.systems:
        delta = main_delta(system, measure)
        if system.p is not None and system.p <= ALPHA:
            message = f"{system.name} dropped as a whole (p = {system.p:.2g})"
            yield Reason("dropped", "pass" if policy.fail_on == "thresholds" else "fail", message)
        if policy.max_drop is not None and delta:
            if delta.kind == "passed" and policy.max_drop > 1:
                raise EvalkitError(
                    f"a pass rate cannot fall by {policy.max_drop:g}, "
                    "so `max_drop=...` checks nothing",
                    hint="Give a share, such as 0.05 or 5%.",
                )
            drop = -delta.change * (1 if delta.kind == "passed" else measure.sign)
            if drop > policy.max_drop + 1e-9:
                message = f"the {delta.measure} of {system.name} got worse by {drop:.4g}"
                yield Reason("max-drop", "fail", f"{message}, more than {policy.max_drop:g}")


def _may_be_noise(cell: Cell) -> bool:
    if not (cell.trials and cell.base_trials):
        return False
    trials = Trials(cell.base_passes or 0, cell.base_trials, cell.passes or 0, cell.trials)
    return fisher(trials) > _SURELY_NOT_NOISE


def main_delta(system: SystemPair, measure: Measure) -> Delta | None:
    """The change in what is compared: the metric, else the pass rate, else the score."""
    by_measure = {METRIC + d.measure if d.kind == "metric" else d.kind: d for d in system.deltas}
    return by_measure.get(measure.verdict or "") or by_measure.get(measure.value)


def errors(count: int, policy: Policy) -> Iterator[Reason]:
    message = f"{counted(count, 'cell')} had only errors"
    if count > policy.max_errors:
        yield gap(policy, "errors", message)
    elif count:
        yield Reason("errors", "pass", f"{message} (up to {policy.max_errors} are allowed)")


def ungraded(policy: Policy, kind: Gap, count: int, graded: int, message: str) -> Reason:
    """Cells that a check left out get a note, and are missing evidence if they are the most."""
    return gap(policy, kind, message) if count > graded else Reason(kind, "pass", message)


def gaps(found: ComparisonData, policy: Policy) -> Iterator[Reason]:
    if missing := found.having("missing"):
        message = f"{counted(len(missing), 'cell')} graded in the baseline but not in this run"
        yield gap(policy, "missing-cells", message)
    if found.missing_systems:
        advice = "; if it was renamed, add `pairs=OLD=NEW`" if found.added_systems else ""
        message = f"the run lacks the baseline's {', '.join(found.missing_systems)}{advice}"
        yield gap(policy, "missing-systems", message)
    if len(found.removed) > len(found.added):
        message = f"{counted(len(found.removed), 'case')} removed, {len(found.added):,} added"
        yield gap(policy, "removed", message)
