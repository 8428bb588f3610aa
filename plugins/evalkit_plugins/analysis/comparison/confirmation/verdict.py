"""Re-runs a comparison's suspects, and changes its findings by what the fresh trials show."""

from collections.abc import Iterator

import numpy as np
from attrs import evolve

from evalkit import counted
from evalkit_plugins.analysis.comparison.confirmation.harness import Reruns
from evalkit_plugins.analysis.comparison.confirmation.rule import (
    Confirmation,
    Outcome,
    Tally,
    default_cap,
)
from evalkit_plugins.analysis.comparison.confirmation.trials import FreshTrials
from evalkit_plugins.analysis.comparison.inference.moments import Ints, Moments
from evalkit_plugins.analysis.comparison.judgement import Assessed, Judgement
from evalkit_plugins.analysis.comparison.measures import PASSED
from evalkit_plugins.analysis.comparison.phrases import listed
from evalkit_plugins.analysis.comparison.policy import Policy
from evalkit_plugins.analysis.comparison.records import (
    ComparisonData,
    FreshResult,
    Reason,
    RerunReport,
    Suspect,
)
from evalkit_plugins.analysis.statistics import round_significant
from evalkit_plugins.rendering import display

_MOST_OF_THE_SCALE = 0.75
_ORDER: tuple[Outcome, ...] = ("confirmed", "unsettled", "flaky")


def confirm(found: ComparisonData, judgement: Judgement, policy: Policy, reruns: Reruns) -> None:
    """Changes only whether cells broke and whether systems fell. Every figure stays the run's."""
    candidate = judgement.grid.pairing.candidate
    [run] = candidate.runs
    if not judgement.judged or policy.fail_on == "thresholds":
        return
    if len(candidate.systems) < len(run.systems):
        message = "nothing was re-run, because this baseline has no results for each system"
        found.findings.append(Reason("rerun", "pass", message))
        return
    confirmation = Confirmation(
        [each.assessment for each in judgement.judged],
        [each.rows for each in judgement.judged],
        judgement.status != "errored",
        has_base=reruns.rerun_base is not None,
        cap=default_cap(run.results) if reruns.max_rerun_calls is None else reruns.max_rerun_calls,
    )
    fresh = FreshTrials(judgement, reruns)
    confirmation.settle(fresh, cells_fail=policy.fail_on == "case")
    if confirmation.suspects.any():
        _update_cells(judgement, confirmation)
    _update_systems(judgement, confirmation)
    suspects = sorted(_suspects(judgement, confirmation), key=lambda s: _ORDER.index(s.outcome))
    cost = fresh.cost and round_significant(fresh.cost)
    found.reruns = RerunReport(fresh.calls, cost, confirmation.cap, suspects)
    if suspects:
        found.findings += _unsettled(found.reruns, fresh.failure, is_capped=confirmation.is_capped)
        found.findings += [_spent(found.reruns), *_worse_on_base(judgement, confirmation)]


def _update_cells(judgement: Judgement, confirmation: Confirmation) -> None:
    still_broke = np.zeros(confirmation.suspects.shape, bool)
    for place, each in enumerate(judgement.judged):
        still_broke[place, each.rows] = each.assessment.breaks().broke
    still_broke &= ~confirmation.cleared
    was_broke = (judgement.status == "broke") & confirmation.suspects.any(axis=0)
    judgement.status[was_broke] = "noisy"
    for broke, cells in (still_broke, was_broke), (confirmation.confirmed, True):
        rows = np.flatnonzero(broke.any(axis=0) & cells)
        judgement.status[rows], judgement.shown[rows] = "broke", broke.argmax(axis=0)[rows]
        judgement.already_failing[rows], judgement.failing_since[rows] = False, -1
    judgement.confirmed[confirmation.confirmed.any(axis=0)] = True


def _update_systems(judgement: Judgement, confirmation: Confirmation) -> None:
    for suspect in confirmation.systems:
        deltas = judgement.grid.pairing.systems[suspect.system].deltas
        measure = judgement.judged[suspect.measure].measure
        for place, delta in enumerate(deltas):
            is_named = delta.kind != "metric" or delta.measure == measure.name
            if delta.kind == measure.kind and is_named and suspect.outcome != "unsettled":
                deltas[place] = evolve(delta, is_clear=suspect.outcome == "confirmed")


def _suspects(judgement: Judgement, confirmation: Confirmation) -> Iterator[Suspect]:
    grid, systems = judgement.grid, judgement.grid.pairing.candidate.systems

    def sides(tally: Tally, place: int, cells: Ints) -> tuple[FreshResult | None, ...]:
        each = judgement.judged[place]
        base = _result(each, tally.base[place, cells]) if confirmation.has_base else None
        return base, _result(each, tally.current[place, cells])

    for each in confirmation.systems:
        name = judgement.judged[each.measure].measure.name
        results = sides(confirmation.system_trials, each.measure, each.cells)
        yield Suspect(each.outcome, None, None, systems[each.system].name, name, *results)

    cells = np.flatnonzero(confirmation.suspects.any(axis=0))
    cases = grid.pairing.workspace.rows(
        "select case_no, name, id from candidate_cases where case_no in (select unnest($cases))",
        {"cases": grid.case[cells].tolist() or [-1]},
    )
    names = {number: (name, case_id) for number, name, case_id in cases}
    outcomes = np.stack([confirmation.confirmed, confirmation.unsettled, confirmation.cleared])
    for cell in sorted(cells, key=lambda cell: names[grid.case[cell]]):
        # The first measure with the gravest outcome speaks for the cell.
        outcome, place = np.argwhere(outcomes[:, :, cell])[0]
        name, case_id = names[grid.case[cell]]
        base, current = sides(confirmation.cell_trials, place, np.array([cell]))
        system, measure = systems[grid.system[cell]].name, judgement.judged[place].measure.name
        yield Suspect(_ORDER[outcome], name, case_id, system, measure, base, current)


def _result(each: Assessed, cells: Moments) -> FreshResult | None:
    whole = cells[None].pooled()
    if not (trials := int(whole.count[0])):
        return None
    mean = round_significant(float(each.in_own_units(whole.mean)[0])) + 0.0
    return FreshResult(trials, mean, round(mean * trials) if each.measure.key == PASSED else None)


def _worse_on_base(judgement: Judgement, confirmation: Confirmation) -> Iterator[Reason]:
    """Some cases may be cleared only because the base has fallen too. Most of them may not."""
    cleared_whole = np.zeros(confirmation.cleared.shape, bool)
    for system in confirmation.systems:
        cleared_whole[system.measure, system.cells] = system.outcome == "flaky"
    stages = (
        (confirmation.cell_trials, confirmation.cleared),
        (confirmation.system_trials, cleared_whole),
    )
    cases, has_fallen = judgement.grid.case, np.zeros(len(judgement.grid.case), bool)
    could_fall = has_fallen.copy()
    for place, each in enumerate(judgement.judged if confirmation.has_base else ()):
        before = each.assessment.baseline.cells.mean
        for tally, cleared in stages:
            fresh = tally.base[place, each.rows]
            is_far = (fresh.count > 0) & (before - fresh.mean > _MOST_OF_THE_SCALE)
            has_fallen[each.rows] |= is_far & cleared[place, each.rows]
        could_fall[each.rows] |= each.measure.key != PASSED or before > _MOST_OF_THE_SCALE
    if not (count := len(set(cases[has_fallen].tolist()))):
        return
    summary = f"{counted(count, 'case')} failed on the base too when re-run"
    if count > 1 and has_fallen.sum() > could_fall.sum() / 2:
        why = "with most of the suite failing on both sides, the re-runs show nothing"
        message = f"{summary}: {why}. Check the provider, and how the base is run"
        yield Reason("rerun-failed", "cannot-judge", message, summary)
    else:
        yield Reason("worse-on-base", "pass", summary, summary)


def _unsettled(report: RerunReport, failure: str | None, *, is_capped: bool) -> Iterator[Reason]:
    left = [suspect for suspect in report.suspects if suspect.outcome == "unsettled"]
    how_many = counted(len(left), "suspect")
    if failure:
        yield Reason("rerun-failed", "cannot-judge", failure, "a re-run failed")
    elif left and is_capped:
        summary = f"{how_many} unsettled at the cap on re-runs"
        message = f"{summary}: raise `max_rerun_calls=...`, which is {report.max_calls:,}"
        yield Reason("rerun-cap", "fail", message, summary)
    elif left:
        measures = listed(sorted({suspect.measure for suspect in left}))
        message = f"most fresh trials of {how_many} were errors, or had no {measures}"
        yield Reason("rerun-failed", "cannot-judge", message, f"{how_many} unsettled")


def _spent(report: RerunReport) -> Reason:
    outcomes = [suspect.outcome for suspect in report.suspects]
    counts = ", ".join(f"{outcomes.count(each):,} {each}" for each in _ORDER if each in outcomes)
    spent = counted(report.calls, "extra call")
    if report.cost_usd:
        spent += f" ({display.dollars(report.cost_usd)})"
    return Reason("rerun", "pass", f"{spent} on {counted(len(outcomes), 'suspect')}: {counts}")
