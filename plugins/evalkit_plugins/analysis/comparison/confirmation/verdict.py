"""Re-runs a comparison's suspects, and changes its findings by what the fresh trials show."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple, get_args

import numpy as np
from attrs import evolve

from evalkit import counted
from evalkit_plugins.analysis.comparison import records
from evalkit_plugins.analysis.comparison.confirmation.cells import CellSuspect, settle_cells
from evalkit_plugins.analysis.comparison.confirmation.controls import broken_on_base
from evalkit_plugins.analysis.comparison.confirmation.harness import Reruns
from evalkit_plugins.analysis.comparison.confirmation.rounds import (
    Measured,
    Outcome,
    Rounds,
    Suspect,
    default_cap,
)
from evalkit_plugins.analysis.comparison.confirmation.systems import SystemSuspect, settle_systems
from evalkit_plugins.analysis.comparison.confirmation.trials import FreshTrials
from evalkit_plugins.analysis.comparison.inference.assessment import Assessment
from evalkit_plugins.analysis.comparison.inference.moments import Flags, Ints
from evalkit_plugins.analysis.comparison.judgement import Assessed, Judgement
from evalkit_plugins.analysis.comparison.measures import PASSED
from evalkit_plugins.analysis.comparison.policy import Policy
from evalkit_plugins.analysis.comparison.records import FreshResult, Reason, RerunReport
from evalkit_plugins.analysis.statistics import round_significant
from evalkit_plugins.rendering import display
from evalkit_plugins.rendering.display import listed

_GRAVEST_FIRST = get_args(Outcome)


class Settled(NamedTuple):
    cells: list[CellSuspect]
    systems: list[SystemSuspect]
    broken_on_base: list[Suspect]


def confirm(
    found: records.ComparisonData, judgement: Judgement, policy: Policy, reruns: Reruns
) -> None:
    """Changes only whether cells broke and whether systems fell. Every figure stays the run's."""
    candidate = judgement.grid.pairing.candidate
    [run] = candidate.runs
    if not judgement.judged or policy.fail_on == "thresholds":
        return
    if len(candidate.systems) < len(run.systems):
        message = "nothing was re-run, because this baseline has no results for each system"
        found.findings.append(Reason("rerun", "pass", message))
        return
    fresh = FreshTrials(judgement, reruns)
    cap = default_cap(run.results) if reruns.max_rerun_calls is None else reruns.max_rerun_calls
    rounds = Rounds(fresh, reruns.rerun_base is not None, cap)
    cells, systems, broken = settle(
        [each.assessment for each in judgement.judged],
        [each.rows for each in judgement.judged],
        judgement.status != "errored",
        rounds,
        cells_fail=policy.fail_on == "case",
    )
    # Of a cell's measures, the first with the gravest outcome speaks for it.
    by_cell: dict[int, CellSuspect] = {}
    for suspect in sorted(cells, key=_gravity):
        by_cell.setdefault(suspect.cells[0], suspect)
    _update_cells(judgement, by_cell)
    _update_systems(judgement, systems)
    suspects = sorted(_reported(judgement, by_cell, systems), key=_gravity)
    cost = fresh.cost and round_significant(fresh.cost)
    found.reruns = RerunReport(rounds.calls, cost, cap, suspects)
    if suspects:
        found.findings += _unsettled(found.reruns, fresh.failure, rounds)
        found.findings += _broken_base(judgement, broken) if broken else _worse_on_base(suspects)
        found.findings.append(_spent(found.reruns))
    has_one_run = len(judgement.grid.pairing.base.run_names) == 1
    if has_one_run and not rounds.has_base and any(s.outcome == "confirmed" for s in systems):
        message = "the overall drop may be the provider's drift, since the base was run only once"
        found.findings.append(Reason("drift-unknown", "pass", message))


def settle(
    assessments: Sequence[Assessment],
    cells: Sequence[Ints],
    eligible: Flags,
    rounds: Rounds,
    *,
    cells_fail: bool = True,
) -> Settled:
    """Whole systems cost far more, so they are re-run only if the cells leave the gate open."""
    measures = [  # the others together get a third of the main measure's share
        Measured(number, assessment, cells[number], 1 / (3 * (len(cells) - 1)) if number else 1.0)
        for number, assessment in enumerate(assessments)
    ]
    suspects = settle_cells(measures, eligible, rounds) if cells_fail else []
    _mark_cleared(suspects)
    systems = settle_systems(measures, eligible, rounds) if _are_cleared(suspects) else []
    _mark_cleared(systems)
    every = [*suspects, *systems]
    return Settled(suspects, systems, broken_on_base(every, rounds) if _are_cleared(every) else [])


def _are_cleared(suspects: Sequence[Suspect]) -> bool:
    return all(suspect.is_cleared for suspect in suspects)


def _mark_cleared(suspects: Sequence[Suspect]) -> None:
    for suspect in suspects:
        if suspect.is_cleared:
            rows = np.searchsorted(suspect.measure.cells, suspect.cells)
            suspect.measure.assessment.cleared[rows] = True


def _gravity(suspect: Suspect | records.Suspect) -> int:
    return _GRAVEST_FIRST.index(suspect.outcome)


def _update_cells(judgement: Judgement, suspects: dict[int, CellSuspect]) -> None:
    for cell, suspect in suspects.items():
        if suspect.outcome == "confirmed":
            judgement.status[cell], judgement.shown[cell] = "broke", suspect.measure.number
            judgement.already_failing[cell], judgement.failing_since[cell] = False, -1
            judgement.confirmed[cell] = True
        elif suspect.is_cleared and judgement.status[cell] == "broke":
            judgement.status[cell] = "noisy"


def _update_systems(judgement: Judgement, suspects: Sequence[SystemSuspect]) -> None:
    for suspect in suspects:
        deltas = judgement.grid.pairing.systems[suspect.system].deltas
        measure = judgement.judged[suspect.measure.number].measure
        for place, delta in enumerate(deltas):
            is_named = delta.kind != "metric" or delta.measure == measure.name
            if delta.kind == measure.kind and is_named and suspect.outcome != "unsettled":
                deltas[place] = evolve(delta, is_clear=suspect.outcome == "confirmed")


def _reported(
    judgement: Judgement, cells: dict[int, CellSuspect], systems: Sequence[SystemSuspect]
) -> Iterator[records.Suspect]:
    grid = judgement.grid
    candidate = grid.pairing.candidate
    cases = {cell: candidate.cases[grid.case[cell]] for cell in cells}
    by_name = sorted(cells, key=lambda cell: (cases[cell].name, cases[cell].id, cell))
    for suspect in (*systems, *(cells[cell] for cell in by_name)):
        cell, each = suspect.cells[0], judgement.judged[suspect.measure.number]
        is_cell = isinstance(suspect, CellSuspect)
        case, case_id = (cases[cell].name, cases[cell].id) if is_cell else (None, None)
        system = candidate.systems[suspect.system].name
        current, base, *_ = [*(_result(each, side) for side in suspect.fresh), None, None]
        yield records.Suspect(
            suspect.outcome, case, case_id, system, each.measure.name, base, current
        )


def _result(each: Assessed, cells: list[list[float]]) -> FreshResult | None:
    if not (trials := sum(map(len, cells))):
        return None
    mean = round_significant(float(each.in_own_units(np.concatenate(cells)).mean())) + 0.0
    return FreshResult(trials, mean, round(mean * trials) if each.measure.key == PASSED else None)


def _broken_base(judgement: Judgement, systems: Sequence[Suspect]) -> Iterator[Reason]:
    first, summary = systems[0], "the base did far worse than its baseline when re-run"
    each = judgement.judged[first.measure.number]
    shown = display.percent if each.measure.key == PASSED else display.number
    means = (each.in_own_units(side.mean).mean() for side in first.measured_sides())
    before, after = (shown(float(mean) + 0.0) for mean in means)
    system = judgement.grid.pairing.candidate.systems[first.system].name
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
