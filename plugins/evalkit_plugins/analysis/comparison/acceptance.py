"""Takes an intended change into a baseline, and leaves the rest of its history alone."""

from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np
from attrs import evolve, frozen
from msgspec.structs import asdict, replace

from evalkit import EvalkitError, Run
from evalkit_plugins.analysis.comparison import steps
from evalkit_plugins.analysis.comparison.accepted_cells import find_changes
from evalkit_plugins.analysis.comparison.arrays import (
    Ints,
    Renumbering,
    are_among,
    first_rows,
    renumbering,
)
from evalkit_plugins.analysis.comparison.baseline_file import (
    FORMAT,
    Baseline,
    BaselineCase,
    BaselineTest,
    PooledFigure,
)
from evalkit_plugins.analysis.comparison.baselines import baseline_of, fill_in, totals
from evalkit_plugins.analysis.comparison.findings.deltas import add_deltas
from evalkit_plugins.analysis.comparison.findings.figures import is_material
from evalkit_plugins.analysis.comparison.findings.regressions import regressions
from evalkit_plugins.analysis.comparison.measures import ERROR, PASSED, Producer
from evalkit_plugins.analysis.comparison.pairs.pairing import Pairing
from evalkit_plugins.analysis.comparison.policy import Policy
from evalkit_plugins.analysis.comparison.sides.facts import case_facts
from evalkit_plugins.analysis.comparison.sides.side import Side
from evalkit_plugins.analysis.comparison.trials import NO_TRIALS, TrialsByMeasure, key_of
from evalkit_plugins.analysis.workspace import Workspace
from evalkit_plugins.matching.case_search import closeness_sql, closest
from evalkit_plugins.rendering.display import listed

_SEARCHED = {"place": "bigint"} | dict.fromkeys(
    ("name", "key", "id", "producer_id", "vars", "input"), "varchar"
)
_SEARCH = f"select min({closeness_sql()}), place from searched group by place order by place"
_Figures = dict[str, dict[str, PooledFigure]]


class _Case(NamedTuple):
    name: str
    id: str
    old: int | None
    new: int | None
    """`old` and `new` are its numbers in the baseline and the run, or None where it is absent."""


@frozen
class Accepted:
    baseline: Baseline
    cases: list[str]
    """The names of the cases that were taken in or removed."""
    measures: list[str]
    """The names of the measures that were added or removed, or that moved and are not judged."""
    errored_cells: int
    """How many of the wanted cells had only errors, and so were left as they were."""
    figures: list[str]
    """The names of the producer's headline figures that changed materially, and were taken in."""


def accept_changes(
    workspace: Workspace, baseline: Baseline, run: Run, wanted: Sequence[str], policy: Policy
) -> Accepted:
    """Take the `wanted` cases of `run` into the baseline, or else all that clearly changed."""
    if not baseline.evalkit_format:
        raise EvalkitError(
            "supereval's baseline has no results for each system, so it cannot be changed in part",
            hint="Write it again with `evalkit baseline`.",
        )
    found, judgement = steps.judge_run(workspace, baseline, run, policy)
    grid, pairing, side = judgement.grid, judgement.pairing, judgement.pairing.candidate
    if change := pairing.resolver_change():
        hint = "Read the run with the baseline's resolver, or write the baseline again."
        raise EvalkitError(change, hint=hint)
    if wanted and judgement.rescaled:
        rescaled = listed([measure.name for measure in judgement.rescaled])
        hint = "Accept the whole run, so that the baseline does not mix two scales."
        raise EvalkitError(f"{rescaled} changed scale", hint=hint)
    if wanted and judgement.lost_verdict:
        hint = "Accept the whole run, so that the baseline does not mix two kinds of verdict."
        raise EvalkitError(judgement.lost_verdict, hint=hint)
    cases = _cases_of_both_sides(pairing)
    chosen = list(dict.fromkeys(_find_wanted(pairing, cases, wanted))) if wanted else []
    named = [case.new for case in chosen if case.new is not None] if wanted else None
    add_deltas(judgement)
    failed = [reason.code for reason in regressions(found, judgement)]
    changes = find_changes(judgement, named, failed)
    if not wanted:
        edited = {edit.key for edit in found.edited}
        changed = changes.cases | {n for n, case in side.cases.items() if case.key in edited}
        chosen = [case for case in cases if case.new is None or case.new in changed]

    keys = {side.cases[case.new].key for case in chosen if case.new is not None}
    described = {number: case for number, case in side.cases.items() if case.key in keys}
    fresh = baseline_of(evolve(side, cases=described))
    fresh_tests = dict(zip(described, fresh.tests, strict=True))
    updated, old_case, new_case = _updated_cases(baseline, fresh_tests, chosen, pairing)

    # Named cases leave the systems as they were. Otherwise, they become the run's.
    systems = baseline.systems if wanted else fresh.systems
    unchanged = {number: number for number in range(len(systems))}
    successors = {before: after for after, before in pairing.base_systems.items()}
    old_systems = unchanged if wanted else successors
    new_systems = pairing.base_systems if wanted else unchanged
    new_system = renumbering(new_systems)
    cells = key_of(new_case(grid.case), new_system(grid.system))
    trials = _updated_trials(
        pairing.base.trials.renumbered(old_case, renumbering(old_systems)),
        side.trials.renumbered(new_case, new_system),
        {measure: np.sort(cells[rows]) for measure, rows in changes.cells.items()},
    )
    fill_in(updated, trials, len(systems))

    names = {baseline.systems[old].name: systems[new].name for old, new in old_systems.items()}
    earlier = pairing.base.figures
    figures = {systems[new].name: earlier[old] for old, new in old_systems.items() if earlier[old]}
    moved: list[str] = []
    if not wanted:  # a figure is of the whole run, so it cannot be taken in part
        figures, moved = _updated_figures(figures, fresh.figures)
    accepted = replace(
        baseline,
        evalkit_format=FORMAT,
        providers=sorted({system.label for system in systems}),
        summary=baseline.summary | totals(updated),
        systems=systems,
        edits={names[name]: ages for name, ages in baseline.edits.items() if name in names},
        figures=figures,
        cases=updated,
        **asdict(_updated_producer(pairing.base, side, is_whole=not wanted)),
    )
    case_names = [case.name for case in chosen]
    return Accepted(accepted, case_names, changes.measures, changes.errored_cells, moved)


def _updated_cases(
    baseline: Baseline,
    fresh: Mapping[int, tuple[BaselineCase, BaselineTest]],
    chosen: Sequence[_Case],
    pairing: Pairing,
) -> tuple[list[BaselineCase], Renumbering, Renumbering]:
    """The cases with the chosen tests replaced, and each side's test numbers mapped onto them."""
    kept = sorted(pairing.base.cases.keys() - {case.old for case in chosen})
    tests: list[tuple[BaselineCase, BaselineTest, int | None, int | None]]
    tests = [(*baseline.tests[old], old, pairing.successors.get(old)) for old in kept]
    tests += [(*fresh[each.new], each.old, each.new) for each in chosen if each.new is not None]
    # Where keys are equal, the later one counts, which is the accepted one.
    cases = {case.key: replace(case, tests=[]) for case, *_ in tests}
    by_key = {(case.key, test.variant): (test, old, new) for case, test, old, new in tests}
    old_places, new_places = dict[int, int](), dict[int, int]()
    for place, ((key, _), (test, old, new)) in enumerate(sorted(by_key.items())):
        cases[key].tests.append(replace(test))
        if old is not None:
            old_places[old] = place
        if new is not None:
            new_places[new] = place
    return [cases[key] for key in sorted(cases)], renumbering(old_places), renumbering(new_places)


def _updated_trials(
    old: TrialsByMeasure, new: TrialsByMeasure, taken: Mapping[str, Ints]
) -> TrialsByMeasure:
    """The old trials, with each measure's `taken` cells replaced by the new ones.

    The gate expects of a cell the measures and the trial count of its latest run without errors.
    So the new trials go into that run, and its trial count is capped at theirs.
    """
    trials, fresh = TrialsByMeasure(old), TrialsByMeasure()
    for measure, cells in taken.items():
        trials[measure] = old[measure][~are_among(old[measure].cell, cells)]
        fresh[measure] = new[measure][are_among(new[measure].cell, cells)]
    errors = trials[ERROR] + fresh.pop(ERROR, NO_TRIALS)
    worked = errors[errors.mean < 1]
    latest, counts = worked.key[first_rows(worked.cell)], errors.count.copy()
    for measure, each in fresh.items():
        keys = latest[np.searchsorted(latest, each.cell)]
        trials[measure] += each.pooled(keys)
        np.minimum.at(counts, np.searchsorted(errors.key, keys), new[ERROR].at(each.key).count)
    trials[ERROR] = evolve(errors, count=counts)
    return TrialsByMeasure.nonempty(trials)


def _updated_producer(base: Side, run: Side, *, is_whole: bool) -> Producer:
    """The run's producer, since the baseline's measures are now read as the run's were."""
    return replace(
        run.producer,
        fields=run.producer.fields or base.producer.fields,
        lower_is_better=sorted({*base.producer.lower_is_better, *run.producer.lower_is_better}),
        has_hidden_outage=(run if is_whole else base).producer.has_hidden_outage,
        verdicts_are_scores=(run if PASSED in run.trials else base).producer.verdicts_are_scores,
    )


def _updated_figures(old: _Figures, new: _Figures) -> tuple[_Figures, list[str]]:
    """The run's figures, and the headlines that moved or went. Steady ones keep their history."""
    updated = {system: dict(figures) for system, figures in new.items()}
    moved = []
    for system, figures in old.items():
        for name, figure in figures.items():
            current = new.get(system, {}).get(name)
            if current and not is_material(figure.value, current.value):
                updated[system][name] = figure
            elif figure.headline and not figure.mean_of:
                moved.append(name)
    return updated, list(dict.fromkeys(moved))


def _cases_of_both_sides(pairing: Pairing) -> list[_Case]:
    old, new, successors = pairing.base.cases, pairing.candidate.cases, pairing.successors
    predecessors = {after: before for before, after in successors.items()}
    cases = [_Case(case.name, case.id, predecessors.get(n), n) for n, case in new.items()]
    cases += [_Case(case.name, case.id, n, None) for n, case in old.items() if n not in successors]
    return sorted(cases, key=lambda case: (case.name, case.id))


def _find_wanted(
    pairing: Pairing, cases: Sequence[_Case], wanted: Sequence[str]
) -> Iterator[_Case]:
    """The case that each text names: as the run has it or the baseline had it before an edit."""
    rows = []
    for side in pairing.base, pairing.candidate:
        facts = case_facts(side)
        for place, case in enumerate(cases):
            if (number := case.old if side is pairing.base else case.new) is not None:
                own, rest = side.cases[number], facts[number]
                names = own.name, own.key, own.id, rest.producer_id
                rows.append((place, *names, rest.vars, rest.input))
    pairing.workspace.put("searched", _SEARCHED, rows)
    for text in wanted:
        ranked = [(rank, cases[n]) for rank, n in pairing.workspace.rows(_SEARCH, {"text": text})]
        if not (matches := closest(ranked, lambda case: case)):
            raise EvalkitError(f"no case of the run or the baseline matches {text!r}")
        if len(matches) > 1:
            named = listed([f"{case.id} ({case.name})" for case in matches], width=120)
            message = f"{text!r} matches {len(matches):,} cases"
            raise EvalkitError(message, hint=f"They are: {named}.")
        yield matches[0]
