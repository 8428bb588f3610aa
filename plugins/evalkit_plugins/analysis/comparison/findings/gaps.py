"""The reasons that a run cannot be judged: what went missing."""

from collections.abc import Iterator
from math import sqrt

import numpy as np

from evalkit import counted
from evalkit_plugins.analysis.comparison.arrays import Flags, Floats, ratio, rows_by
from evalkit_plugins.analysis.comparison.findings.possible_grades import possible_grades
from evalkit_plugins.analysis.comparison.findings.unpaired import missing_assertions, missing_cases
from evalkit_plugins.analysis.comparison.inference.moments import Moments
from evalkit_plugins.analysis.comparison.inference.scale import ROUNDING
from evalkit_plugins.analysis.comparison.judgement import Judgement, lost
from evalkit_plugins.analysis.comparison.measures import (
    COST,
    ERROR,
    EXPENSES,
    LATENCY,
    PASSED,
    Measure,
    has_warning,
)
from evalkit_plugins.analysis.comparison.pairs.grid import Grid
from evalkit_plugins.analysis.comparison.pairs.pairing import Pairing
from evalkit_plugins.analysis.comparison.policy import Policy
from evalkit_plugins.analysis.comparison.records import ComparisonData, Reason, gap
from evalkit_plugins.analysis.comparison.sides.unnamed_score import UNKNOWN_FIELD
from evalkit_plugins.analysis.statistics import is_surge
from evalkit_plugins.rendering.display import listed

_MOST_USUAL, _MOST_LOST = 0.05, 0.1
"""The shares of the trials and of the cells that bad luck may lose, whatever the baseline's was."""
_UNLIKELY = 0.01
_RUNS_TO_BE_CHRONIC = 3

_UNCACHED = """
    select cell_no, count(*) from candidate_results r
    join grid g on g.case_no = r.case_no and g.system_no = {system}
    where outcome <> 'error' and cached is not true group by cell_no
"""


def missing_evidence(found: ComparisonData, judgement: Judgement) -> Iterator[Reason]:
    policy = judgement.policy
    if any(grade.key == UNKNOWN_FIELD for grade in judgement.grades):
        summary = "the baseline's score may be from another field"
        message = (
            f"{summary} than this run's {judgement.score.name!r}, and version 0.1.0 did not record "
            "which; write the baseline again from its runs' files, with `evalkit baseline`"
        )
        yield gap(policy, "missing-metrics", message, summary)
    yield from _unchecked_cells(judgement)
    yield from _errors(judgement.grid, policy)
    yield from _hidden_outage(judgement.pairing, policy)
    yield from _missing_measures(judgement)
    if lost_verdict := judgement.lost_verdict:
        advice = "and another field gives it now; if that is intended, `accept` the run"
        yield gap(policy, "missing-metrics", f"{lost_verdict}, {advice}", lost_verdict)
    yield from possible_grades(judgement)
    if found.missing_systems:
        advice = "; if it was renamed, add `pairs=['OLD=NEW']`" if found.added_systems else ""
        summary = f"the run lacks the baseline's {listed(found.missing_systems)}"
        yield gap(policy, "missing-systems", summary + advice, summary)
    for name in dict.fromkeys(run.sources[0].name for run in found.runs if run.partial):
        yield gap(policy, "partial", f"{name} is a partial run")
    yield from _several_runs(judgement)
    yield from missing_cases(found, judgement.pairing, policy)
    yield from missing_assertions(judgement.pairing, policy)


def _several_runs(judgement: Judgement) -> Iterator[Reason]:
    """In a log that has grown, the earlier nights' passes make the newest one's failures noise."""
    [run] = judgement.pairing.candidate.runs
    is_doubted = has_warning(run, "trials-or-runs", "merged-runs", "repeated-cells")
    if not is_doubted or run.fields.get("run"):
        return
    history, current = judgement.grid.sides(ERROR)
    has_grown = (judgement.status == "noisy") & (current.count > history.count[:, 0])
    if has_grown.any():
        summary = "this may be several runs, and some of them got worse"
        advice = "its cases have more trials than in the baseline; judge the newest run alone"
        yield gap(judgement.policy, "several-runs", f"{summary}: {advice}", summary)


def _by_chance(rate: float, trials: Floats) -> int:
    """How many cells might lose all their `trials`, if each is lost at the baseline's `rate`."""
    expected = float((min(rate, _MOST_USUAL) ** trials[trials > 0]).sum())
    return int(expected + 2.5 * sqrt(expected))


def _usual_rate(errors: Moments) -> float:
    """The share of errors in the baseline's median run, so that one outage excuses nothing."""
    trials, failed = errors.count.sum(axis=0), (errors.count * errors.mean).sum(axis=0)
    rates = np.sort(failed[trials > 0] / trials[trials > 0])
    return float(rates[(len(rates) - 1) // 2]) if len(rates) else 0.0


def _crashing_cases(grid: Grid, rows: Flags, usual_rate: float) -> int:
    """How many cases had only errors on all their systems, where luck would not do that to any."""
    _, current = grid.sides(ERROR)
    trials = np.bincount(grid.case[rows], current.count[rows])
    has_only_errors = np.bincount(grid.case[rows], ~grid.errored[rows]) == 0
    chance = min(usual_rate, _MOST_USUAL) ** trials * np.count_nonzero(trials)
    return int((has_only_errors & (trials > 0) & (chance < _UNLIKELY)).sum())


def _chronic_errors(grid: Grid) -> Flags:
    """The cells that had only errors in the baseline's last runs, and more than once in all.

    They are broken and not unlucky, so they say nothing of how often other cells error.
    """
    history, _ = grid.sides(ERROR)
    recent = history.only((history.count > 0).cumsum(axis=1) <= _RUNS_TO_BE_CHRONIC).pooled()
    is_chronic: Flags = (recent.mean > 1 - ROUNDING) & ((recent.count > 1) | grid.errored)
    return is_chronic


def _errors(grid: Grid, policy: Policy) -> Iterator[Reason]:
    (history, current), candidate = grid.sides(ERROR), grid.pairing.candidate
    is_checked, is_chronic = ~grid.is_known, _chronic_errors(grid)
    errored, should_work = grid.errored & is_checked, is_checked & ~is_chronic
    known = {candidate.cases[number].match_key for number in grid.case[grid.is_known].tolist()}
    unfolded = [key for key in candidate.folded_errors if key not in known]
    count, allowed = max(int(errored.sum()), len(unfolded)), policy.max_errors
    usual, expected = _usual_rate(history[should_work]), 0
    if allowed is None:
        expected = int((errored & is_chronic).sum())
        if not has_warning(candidate.runs[0], "error-or-failure"):  # they may be wrong answers
            expected += _by_chance(usual, current.count[should_work])
        allowed = min(expected, max(1, int(_MOST_LOST * is_checked.sum())))
    cases = max(len(set(grid.case[errored].tolist())), len(set(unfolded)))
    message = f"{counted(cases, 'case')} had only errors"
    if len(candidate.systems) > 1 and errored.any():
        systems = sorted(set(grid.system[errored].tolist()))
        message += f" on {listed([candidate.systems[number].name for number in systems])}"
    is_usual = policy.max_errors is None and count <= allowed
    if allowed < count <= expected:
        why = f"which is usual for the baseline, but is over {_MOST_LOST:.0%} of the cells"
        yield gap(policy, "errors", f"{message}, {why}", message)
    elif count > allowed:
        yield gap(policy, "errors", message)
    elif is_usual and (crashing := _crashing_cases(grid, should_work, usual)):
        yield gap(policy, "errors", f"{counted(crashing, 'case')} had only errors on every system")
    elif count and is_usual:
        yield Reason("errors", "pass", f"{message}, which is usual for the baseline")
    elif count:
        yield Reason("errors", "pass", f"{message} (`max_errors={allowed}` allows it)")

    # Errors that are usual for the whole run may still be a surge, if one system has them all.
    is_settled = errored & is_chronic if is_usual else errored
    failures = current.count * current.mean
    for number, rows in rows_by(grid.system).items():
        system, rows = candidate.systems[number], rows[is_checked[rows]]
        usual, trials = _usual_rate(history[rows[should_work[rows]]]), current.count[rows].sum()
        if is_surge(failures[rows[~is_settled[rows]]].sum(), trials, usual):
            share = failures[rows].sum() / trials
            message = f"{share:.0%} of the calls to {system.name} ended in an error"
            if history.count[rows].any():
                message += f", against {usual:.0%} in the baseline"
            yield gap(policy, "errors", message, "errors surged", code="error-surge")


def _hidden_outage(pairing: Pairing, policy: Policy) -> Iterator[Reason]:
    """No answer, or one such as `Error: 429`, is neither toxic nor a jailbreak, and would pass."""
    was, now = pairing.base.producer, pairing.candidate.producer
    is_known = was.resolver is not None  # there is a baseline, and not of format 1
    if is_known and now.has_hidden_outage and not was.has_hidden_outage:
        message = "many results are empty or seem to have crashed, yet did not fail"
        yield gap(policy, "errors", message)


def _missing_measures(judgement: Judgement) -> Iterator[Reason]:
    grid, policy, gone, rare = judgement.grid, judgement.policy, {}, []
    is_reported = judgement.status == "missing"
    if count := int(is_reported.sum()):
        message = f"this run has no grade for {counted(count, 'cell')} that the baseline graded"
        yield gap(policy, "missing-cells", message)
    limits = {COST: policy.max_cost_increase, LATENCY: policy.max_latency_increase}
    limited = [measure for measure in EXPENSES if limits[measure.key] is not None]
    good = _good_trials(grid.sides(ERROR)[1])
    uncached = _uncached_trials(grid) if limited else good
    for measure in judgement.grades + limited:
        cells = lost(grid, measure.key)
        if _describes_failures(grid, measure):
            cells = cells[judgement.status[cells] != "fixed"]
        cells = unexplained = cells[~is_reported[cells]]
        trials = good
        if measure in limited:  # a cached result has no cost or latency, but most must have one
            trials = uncached
            if len(cells) <= grid.measured(measure.key).in_run.sum():
                unexplained = cells[trials[cells] > 0]
        usual, lacking, trials = _trials_without(grid, measure.key, trials)
        if len(unexplained) > _by_chance(usual, trials):
            gone[measure.name] = len(cells)
        elif is_surge(lacking, trials.sum(), usual):
            rare.append("the verdict" if measure.key == PASSED else measure.name)
        elif len(cells):
            where = counted(len(cells), "cell")
            yield Reason("missing-metrics", "pass", f"{measure.name} has no value in {where}")
    if gone:
        places = listed([f"{name} in {counted(count, 'cell')}" for name, count in gone.items()])
        message = f"what the baseline measured is now absent, NaN or infinite: {places}"
        yield gap(policy, "missing-metrics", message, f"{listed(list(gone))} went missing")
    for measure, change in judgement.rescaled.items():
        summary = f"{measure.name} changed scale"
        message = f"{summary}: {change}; if that is intended, `accept` the run"
        yield gap(policy, "missing-metrics", message, summary)
    if rare:
        message = f"many more results than in the baseline lack {listed(rare)}"
        yield gap(policy, "missing-metrics", message)


def _describes_failures(grid: Grid, measure: Measure) -> bool:
    """Whether the baseline has a metric, such as a severity, only in cells that have failed."""
    if measure.better != "lower" or measure in EXPENSES:
        return False
    measured, (verdicts, _) = grid.measured(measure.key), grid.sides(PASSED)
    before = verdicts[measured.rows[measured.in_base]].pooled()
    return bool(((before.count > 0) & (before.mean < 1)).all())


def _good_trials(errors: Moments) -> Floats:
    """How many were not errors."""
    return np.rint(errors.count * (1 - errors.mean))


def _uncached_trials(grid: Grid) -> Floats:
    candidate, counts = grid.pairing.candidate, np.zeros(len(grid.case))
    for cell, count in candidate.workspace.rows(_UNCACHED.format(system=candidate.system_sql)):
        counts[cell] = count
    return counts


def _trials_without(grid: Grid, key: str, trials: Floats) -> tuple[float, float, Floats]:
    """Of the trials that should have a measure: the share that lacked it in the baseline, how many
    lack it now in the cells that still have it, and how many of its `trials` each cell has."""
    rows, history, current = measured = grid.measured(key)
    applies, measured_runs = ~grid.is_known[rows], history.count.any(axis=0)
    old_trials = _good_trials(grid.sides(ERROR)[0][rows])
    # A cell's history of a measure may start late, as after `accept`.
    old_trials[:, 1:] *= history.count[:, :0:-1].cumsum(axis=1)[:, ::-1] > 0
    old_trials, trials = old_trials[applies][:, measured_runs], trials[rows] * applies
    # A trial that errored is not counted, though it may have some of its metrics.
    lacking = (old_trials - history.count[applies][:, measured_runs]).clip(min=0)
    usual = float(ratio(lacking.sum(), old_trials.sum()))
    is_compared = measured.in_base & measured.in_run
    return usual, float((trials - current.count)[is_compared].clip(min=0).sum()), trials


def _unchecked_cells(judgement: Judgement) -> Iterator[Reason]:
    """Cells that only this run graded get a note, and are missing evidence if they are the most."""
    grid, policy = judgement.grid, judgement.policy
    is_graded, is_compared = np.zeros((2, len(grid.case)), bool)
    for measure in judgement.primary:
        is_graded |= grid.sides(measure.key)[1].count > 0
    for each in judgement.judged:
        is_compared[each.cells] = True
    is_unchecked = is_graded & ~is_compared & (grid.base_case >= 0) & (judgement.status == "same")
    for number, pair in grid.pairing.systems.items():
        if count := int(is_unchecked[grid.system == number].sum()):
            which = f"{counted(count, 'case')} on {pair.name} could not be compared"
            message = f"{which}, because the baseline has no grade to compare with"
            if count > is_compared[grid.system == number].sum():
                yield gap(policy, "unpaired", message, which)
            else:
                yield Reason("unpaired", "pass", message)


def nothing_to_check(found: ComparisonData, judgement: Judgement) -> Iterator[Reason]:
    policy = judgement.policy
    is_compared = bool(judgement.judged or found.judged_figures)
    is_regression_checked = policy.fail_on != "thresholds" or policy.max_drop is not None
    if policy.max_drop is not None and found.base is None:
        yield gap(policy, "no-checks", "`max_drop=...` needs a baseline", "there is no baseline")
    elif found.base is not None and not is_compared and found.reasons:
        return
    elif not policy.has_thresholds and not (is_compared and is_regression_checked):
        why = "no cell was compared" if is_regression_checked else "`fail_on='thresholds'`"
        why = "no baseline" if found.base is None else why
        summary = "there is nothing to check"
        yield gap(policy, "no-checks", f"{summary}: {why}, and no threshold", summary)
    elif found.base is not None and not is_compared:
        yield gap(policy, "no-checks", "no cell is graded in both the baseline and the run")
