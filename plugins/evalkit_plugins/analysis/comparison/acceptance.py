"""Takes an intended change into a baseline, and leaves the rest of its history alone."""

from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from itertools import groupby
from typing import NamedTuple

import numpy as np
from attrs import frozen
from msgspec.structs import replace

from evalkit import EvalkitError, Run
from evalkit_plugins.analysis.comparison import steps
from evalkit_plugins.analysis.comparison.baseline_file import (
    FORMAT,
    Baseline,
    BaselineCase,
    BaselineTest,
    PooledFigure,
    set_results,
)
from evalkit_plugins.analysis.comparison.baselines import baseline_of, totals
from evalkit_plugins.analysis.comparison.findings.figures import is_material
from evalkit_plugins.analysis.comparison.findings.regressions import regressions
from evalkit_plugins.analysis.comparison.inference.moments import MATERIAL, ROUNDING, Flags, Ints
from evalkit_plugins.analysis.comparison.judgement import Judgement, lost
from evalkit_plugins.analysis.comparison.measures import ERROR, METRIC
from evalkit_plugins.analysis.comparison.pairs.systems import Pairing
from evalkit_plugins.analysis.comparison.policy import Policy
from evalkit_plugins.analysis.comparison.sides.facts import case_facts
from evalkit_plugins.analysis.comparison.trials import TrialsByMeasure, are_among, key_of, lookup
from evalkit_plugins.analysis.workspace import Workspace
from evalkit_plugins.matching.case_search import closeness_sql, closest
from evalkit_plugins.rendering.display import listed

_CASES = """
    select c.case_no, b.case_no, coalesce(c.name, b.name), coalesce(c.id, b.id)
    from candidate_cases c left join case_pairs p using (case_no)
    full join base_cases b on b.case_no = p.base_no order by 3, 4
"""
_SEARCH = """
    select {closeness}, case_no from {side}_cases
    join (select number as case_no, known_as, vars, input from searched) using (case_no)
"""
_SEARCHED = {"number": "bigint", "known_as": "varchar", "vars": "varchar", "input": "varchar"}
_Figures = dict[str, dict[str, PooledFigure]]


class _Case(NamedTuple):
    """A case by its number on each side, or None where that side lacks it."""

    new: int | None
    old: int | None
    name: str
    id: str


class _Test(NamedTuple):
    """A test of the updated baseline, with the numbers of the cases whose trials it may take."""

    case: BaselineCase
    test: BaselineTest
    old: int | None
    new: int | None = None


@frozen
class Accepted:
    baseline: Baseline
    cases: list[str]
    """The names of the cases that were taken in or removed."""
    errored_cells: int
    """How many of the wanted cells had only errors, and so were left as they were."""
    figures: list[str]
    """The names of the producer's headline figures that changed materially, and were taken in."""


def accept_changes(
    workspace: Workspace, baseline: Baseline, run: Run, wanted: Sequence[str], policy: Policy
) -> Accepted:
    """Make the `wanted` cases of `run` the baseline's, or with none, all that clearly changed."""
    if not baseline.evalkit_format:
        raise EvalkitError(
            "supereval's baseline has no results for each system, so it cannot be changed in part",
            hint="Write it again with `evalkit baseline`.",
        )
    found, judgement = steps.judge_run(workspace, baseline, run, policy)
    grid, pairing = judgement.grid, judgement.grid.pairing
    cases = [_Case(*row) for row in workspace.rows(_CASES)]
    fresh, numbers = baseline_of(pairing.candidate)
    fresh_tests = dict(zip(numbers, fresh.tests, strict=True))

    chosen = _find(pairing, cases, wanted)
    reasons = [*found.reasons, *regressions(found, judgement, policy)]
    crossed_a_limit = any(reason.code.startswith("max-") for reason in reasons)
    is_taken, errored = _cells_to_take(judgement, chosen, crossed_a_limit)
    if wanted:
        systems = baseline.systems
        old_systems = dict(enumerate(range(len(systems))))
        new_systems = pairing.base_systems
    else:
        changed, edited = set(grid.case[is_taken].tolist()), {edit.key for edit in found.edited}
        changed |= {number for number, (case, _) in fresh_tests.items() if case.key in edited}
        chosen = [case for case in cases if case.new is None or case.new in changed]
        systems = fresh.systems
        old_systems = {before: after for after, before in pairing.base_systems.items()}
        new_systems = dict(enumerate(range(len(systems))))

    tests = _updated_tests(baseline, fresh_tests, chosen, pairing.cases.successors)
    old_places = {t.old: place for place, t in enumerate(tests) if t.old is not None}
    new_places = {t.new: place for place, t in enumerate(tests) if t.new is not None}
    new_case = lookup(new_places, pairing.candidate.case_limit)
    new_system = lookup(new_systems, len(fresh.systems))
    is_taken &= new_system[grid.system] >= 0
    trials = _updated_trials(
        baseline.trials.renumbered(
            lookup(old_places, len(baseline.tests)), lookup(old_systems, len(baseline.systems))
        ),
        pairing.candidate.trials.renumbered(new_case, new_system),
        key_of(new_case[grid.case[is_taken]], new_system[grid.system[is_taken]]),
        with_new_metrics=not wanted,
    )
    set_results([each.test for each in tests], trials, len(systems))

    names = {baseline.systems[old].name: systems[new].name for old, new in old_systems.items()}
    figures = {names[name]: named for name, named in baseline.figures.items() if name in names}
    moved: list[str] = []
    if not wanted:  # a figure is of the whole run, so it cannot be taken in part
        figures, moved = _updated_figures(figures, fresh.figures)
    updated = _grouped(tests, {case.new for case in chosen})
    accepted = replace(
        baseline,
        evalkit_format=FORMAT,
        providers=sorted({system.label for system in systems}),
        summary=baseline.summary | totals(updated),
        systems=systems,
        edits={names[name]: ages for name, ages in baseline.edits.items() if name in names},
        figures=figures,
        cases=updated,
    )
    return Accepted(accepted, [case.name for case in chosen], errored, moved)


def _updated_tests(
    baseline: Baseline,
    fresh: Mapping[int, tuple[BaselineCase, BaselineTest]],
    chosen: Sequence[_Case],
    successors: Mapping[int, int],
) -> list[_Test]:
    """The baseline's tests in order, with the chosen ones as the run describes them."""
    replaced = {case.old for case in chosen}
    tests = [
        _Test(case, replace(test), number, successors.get(number))
        for number, (case, test) in enumerate(baseline.tests)
        if number not in replaced
    ]
    tests += [_Test(*fresh[c.new], c.old, c.new) for c in chosen if c.new is not None]
    by_key = {(each.case.key, each.test.variant): each for each in tests}
    return [by_key[key] for key in sorted(by_key)]


def _updated_trials(
    old: TrialsByMeasure, new: TrialsByMeasure, taken: Ints, *, with_new_metrics: bool
) -> TrialsByMeasure:
    """The `taken` cells start afresh. A metric that was added is protected from now on."""
    trials, taken, known = TrialsByMeasure(), np.sort(taken), old[ERROR].cell
    for measure in {*old, *new}:
        before, after = old[measure], new[measure]
        is_taken = are_among(after.cell, taken)
        if with_new_metrics and measure.startswith(METRIC):
            is_taken |= are_among(after.cell, known) & ~are_among(after.cell, before.cell)
        trials[measure] = before[~are_among(before.cell, taken)] + after[is_taken]
    return trials


def _grouped(tests: Sequence[_Test], accepted: Collection[int | None]) -> list[BaselineCase]:
    """Tests that share a key make one case, with the figures of one that was accepted, if any."""
    cases = []
    for _, group in groupby(tests, lambda each: each.case.key):
        members = list(group)
        described = max(members, key=lambda each: each.new is not None and each.new in accepted)
        cases.append(replace(described.case, tests=[each.test for each in members]))
    return cases


def _updated_figures(old: _Figures, new: _Figures) -> tuple[_Figures, list[str]]:
    """With the names of the headlines that moved or went. Any other figure keeps its history."""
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


def _find(pairing: Pairing, cases: Sequence[_Case], wanted: Sequence[str]) -> list[_Case]:
    """Each as the run has it, or as the baseline had it before an edit."""
    workspace = pairing.workspace
    closeness: defaultdict[str, dict[_Case, int]] = defaultdict(dict)
    for side in (pairing.base, pairing.candidate) if wanted else ():
        by_number = {case.old if side is pairing.base else case.new: case for case in cases}
        facts = [
            (case.number, case.producer_id, case.vars, case.input) for case in case_facts(side)
        ]
        workspace.put("searched", _SEARCHED, facts)
        sql = _SEARCH.format(side=side.name, closeness=closeness_sql(producer_id="known_as"))
        for text in wanted:
            for rank, number in workspace.rows(sql, {"text": text}):
                if rank is not None:
                    case = by_number[number]
                    closeness[text][case] = min(rank, closeness[text].get(case, rank))
    chosen = []
    for text in wanted:
        ranks = closeness[text]
        matches = closest([(ranks[c], c) for c in cases if c in ranks], lambda case: case)
        if not matches:
            raise EvalkitError(f"no case of the run or the baseline matches {text!r}")
        if len(matches) > 1:
            names = listed([f"{case.id} ({case.name})" for case in matches], width=120)
            message = f"{text!r} matches {len(matches):,} cases"
            raise EvalkitError(message, hint=f"They are: {names}.")
        chosen += matches
    return list(dict.fromkeys(chosen))


def _cells_to_take(
    judgement: Judgement, named: Sequence[_Case], crossed_a_limit: bool
) -> tuple[Flags, int]:
    """Which cells of the grid to take, and how many are skipped for their errors.

    A cell that did not clearly change keeps its history, which is what shows it to be flaky.
    """
    grid = judgement.grid
    changed = np.isin(judgement.status, ["broke", "fixed", "missing"]) | grid.is_added
    changed |= grid.sides(ERROR)[0].pooled().mean == 1  # it had only errors until now
    for measure in judgement.grades:
        changed |= lost(grid, measure.key)
    is_wanted = np.ones(len(changed), bool)
    if named:
        is_wanted = np.isin(grid.case, [case.new for case in named if case.new is not None])
        changed |= ~np.isin(grid.case, grid.case[changed])
    else:
        changed |= ~np.isin(grid.system, list(grid.pairing.systems))
        changed |= _moved_as_a_whole(judgement, changed, crossed_a_limit)
    errored = grid.errored()
    return changed & is_wanted & ~errored, int((errored & is_wanted).sum())


def _moved_as_a_whole(judgement: Judgement, changed: Flags, crossed_a_limit: bool) -> Flags:
    """The cells behind a system's overall change, unless those that `changed` account for it."""
    moved = np.zeros(len(changed), bool)
    for each in judgement.judged + judgement.reported:
        assessment = each.assessment
        change = assessment.evidence.current.mean - assessment.baseline.levels.mean
        change *= ~changed[each.rows]
        falls, rises = assessment.falls(), assessment.rises()
        for system, rows in assessment.evidence.systems.items():
            is_clear = assessment.is_clear(falls[system]) or assessment.is_clear(rises[system])
            remains = abs(change[rows].mean()) > MATERIAL / 2 or not changed[each.rows[rows]].any()
            if crossed_a_limit or (is_clear and remains):
                moved[each.rows[rows]] |= abs(change[rows]) > ROUNDING
    return moved
