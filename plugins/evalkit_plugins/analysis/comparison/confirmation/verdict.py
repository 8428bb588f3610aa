"""Re-runs a comparison's suspects, and changes its findings by what the fresh trials show."""

from collections.abc import Iterator, Sequence
from typing import get_args

import numpy as np

from evalkit import counted
from evalkit_plugins.analysis.comparison import records
from evalkit_plugins.analysis.comparison.arrays import Flags
from evalkit_plugins.analysis.comparison.confirmation.cells import CellSuspect, settle_cells
from evalkit_plugins.analysis.comparison.confirmation.controls import broken_on_base
from evalkit_plugins.analysis.comparison.confirmation.harness import Reruns
from evalkit_plugins.analysis.comparison.confirmation.rounds import Rounds, Suspect, default_cap
from evalkit_plugins.analysis.comparison.confirmation.systems import settle_systems
from evalkit_plugins.analysis.comparison.confirmation.trials import FreshTrials
from evalkit_plugins.analysis.comparison.inference.assessment import Assessment
from evalkit_plugins.analysis.comparison.judgement import Judgement
from evalkit_plugins.analysis.comparison.measures import PASSED
from evalkit_plugins.analysis.comparison.records import FreshResult, Reason, RerunReport
from evalkit_plugins.analysis.statistics import round_significant
from evalkit_plugins.rendering import display
from evalkit_plugins.rendering.display import listed


def confirm(found: records.ComparisonData, judgement: Judgement, reruns: Reruns) -> None:
    """Re-run the suspects. That changes only which cells broke and systems fell, and no number."""
    candidate, policy = judgement.pairing.candidate, judgement.policy
    [run] = candidate.runs
    if not judgement.judged or policy.fail_on == "thresholds":
        return
    if candidate.is_folded and len(run.systems) > 1:
        message = "nothing was re-run, because this baseline has no results for each system"
        found.findings.append(Reason("rerun", "pass", message))
        return
    fresh = FreshTrials(judgement, reruns)
    cap = default_cap(run.results) if reruns.max_rerun_calls is None else reruns.max_rerun_calls
    rounds = Rounds(fresh, reruns.rerun_base is not None, cap)
    eligible, cells_fail = judgement.status != "errored", policy.fail_on == "case"
    cells, systems, broken = settle(judgement.judged, eligible, rounds, cells_fail=cells_fail)
    # A cell is reported under the first of its measures that has the gravest outcome.
    by_cell: dict[int, CellSuspect] = {}
    for suspect in sorted(cells, key=_severity_rank):
        by_cell.setdefault(suspect.cells[0], suspect)
    for cell, suspect in by_cell.items():
        if suspect.outcome == "confirmed":
            judgement.mark_broken(cell, suspect.assessment.measure)
            judgement.confirmed[cell] = True
        elif suspect.is_cleared and judgement.status[cell] == "broke":
            judgement.status[cell] = "noisy"
    suspects = sorted(_reported(judgement, by_cell, systems), key=_severity_rank)
    cost = fresh.cost and round_significant(fresh.cost)
    found.reruns = RerunReport(rounds.calls, cost, cap, suspects)
    if suspects:
        found.findings += _unsettled(found.reruns, fresh.failure, rounds)
        found.findings += _broken_base(judgement, broken) if broken else _worse_on_base(suspects)
        found.findings.append(_spent(found.reruns))
    has_one_run = len(judgement.pairing.base.run_names) == 1
    if has_one_run and not rounds.has_base and any(s.outcome == "confirmed" for s in systems):
        message = "the overall drop may be the provider's drift, since the base was run only once"
        found.findings.append(Reason("drift-unknown", "pass", message))


def settle(
    measures: Sequence[Assessment], eligible: Flags, rounds: Rounds, *, cells_fail: bool = True
) -> tuple[list[CellSuspect], list[Suspect], list[Suspect]]:
    """The suspect cells, the suspect systems, and the systems that are broken on the base.

    Whole systems cost far more, so they are re-run only if the cells leave the gate open.
    """
    cells = settle_cells(measures, eligible, rounds) if cells_fail else []
    systems = settle_systems(measures, eligible, rounds) if _are_cleared(cells) else []
    every = [*cells, *systems]
    broken = broken_on_base(every, rounds) if _are_cleared(every) else []
    return cells, systems, broken


def _are_cleared(suspects: Sequence[Suspect]) -> bool:
    return all(suspect.is_cleared for suspect in suspects)


def _severity_rank(suspect: Suspect | records.Suspect) -> int:
    return get_args(records.Outcome).index(suspect.outcome)


def _reported(
    judgement: Judgement, cells: dict[int, CellSuspect], systems: Sequence[Suspect]
) -> Iterator[records.Suspect]:
    grid = judgement.grid
    candidate = grid.pairing.candidate
    cases = {cell: candidate.cases[grid.case[cell]] for cell in cells}
    by_name = sorted(cells, key=lambda cell: (cases[cell].name, cases[cell].id, cell))
    for suspect in (*systems, *(cells[cell] for cell in by_name)):
        cell, each = suspect.cells[0], suspect.assessment
        is_cell = isinstance(suspect, CellSuspect)
        case, case_id = (cases[cell].name, cases[cell].id) if is_cell else (None, None)
        system = candidate.systems[suspect.system].name
        current, base, *_ = [*(_result(each, side) for side in suspect.fresh), None, None]
        measure = each.measure.name
        yield records.Suspect(suspect.outcome, case, case_id, system, measure, base, current)


def _result(each: Assessment, cells: list[list[float]]) -> FreshResult | None:
    if not (trials := sum(map(len, cells))):
        return None
    mean = round_significant(float((np.concatenate(cells) * each.unit).mean())) + 0.0
    return FreshResult(trials, mean, round(mean * trials) if each.measure.key == PASSED else None)


def _broken_base(judgement: Judgement, systems: Sequence[Suspect]) -> Iterator[Reason]:
    first, summary = systems[0], "the base did far worse than its baseline when re-run"
    each = first.assessment
    shown = display.percent if each.measure.key == PASSED else display.number
    before, after = (shown(side.mean.mean() * each.unit + 0.0) for side in first.measured_sides())
    system = judgement.pairing.candidate.systems[first.system].name
    message = (
        f"the {each.measure.name} of {system} is {after} on the re-run of the base, against "
        f"{before} in the baseline, so the base cannot clear any suspect. Check the provider, and "
        "that the base has the settings and keys that it needs"
    )
    yield Reason("rerun-failed", "cannot-judge", message, summary)


def _worse_on_base(suspects: Sequence[records.Suspect]) -> Iterator[Reason]:
    if worse := [suspect for suspect in suspects if suspect.outcome == "worse-on-base"]:
        cases = {suspect.case_id for suspect in worse if suspect.case_id}
        what = counted(len(cases), "case") if cases else f"the {worse[0].measure}"
        summary = f"{what} got worse on the base too"
        yield Reason("worse-on-base", "pass", summary, summary)


def _unsettled(report: RerunReport, failure: str | None, rounds: Rounds) -> Iterator[Reason]:
    left = [suspect for suspect in report.suspects if suspect.outcome == "unsettled"]
    how_many = counted(len(left), "suspect")
    if failure:
        yield Reason("rerun-failed", "cannot-judge", failure, "a re-run failed")
    elif left and rounds.is_capped:
        summary = f"{how_many} unsettled at the cap on re-runs"
        message = f"{summary}: raise `max_rerun_calls=...`, which is {rounds.cap:,}"
        if not rounds.has_base:
            message += ". Re-running the base too, or pooling more baseline runs, takes fewer calls"
        yield Reason("rerun-cap", "fail", message, summary)
    elif left:
        measures = listed(sorted({suspect.measure for suspect in left}))
        message = f"most fresh trials of {how_many} were errors, or had no {measures}"
        yield Reason("rerun-failed", "cannot-judge", message, f"{how_many} unsettled")


def _spent(report: RerunReport) -> Reason:
    outcomes = [suspect.outcome for suspect in report.suspects]
    counts = ", ".join(f"{outcomes.count(each):,} {each}" for each in dict.fromkeys(outcomes))
    spent = counted(report.calls, "extra call")
    if report.cost_usd:
        spent += f" ({display.dollars(report.cost_usd)})"
    return Reason("rerun", "pass", f"{spent} on {counted(len(outcomes), 'suspect')}: {counts}")
