"""Takes an intended change into a baseline, and leaves the rest of its history alone."""

from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from itertools import groupby
from typing import NamedTuple

import numpy as np
from attrs import evolve, frozen

from evalkit import EvalkitError, Run
from evalkit_plugins.analysis.comparison import steps
from evalkit_plugins.analysis.comparison.baseline_file import (
    FORMAT,
    Baseline,
    BaselineCase,
    BaselineCell,
    BaselineTest,
    PooledFigure,
)
from evalkit_plugins.analysis.comparison.baselines import make_baseline, totals
from evalkit_plugins.analysis.comparison.findings.figures import is_material
from evalkit_plugins.analysis.comparison.inference.moments import MATERIAL, ROUNDING, Flags
from evalkit_plugins.analysis.comparison.judgement import Judgement, lost
from evalkit_plugins.analysis.comparison.measures import ERROR, METRIC
from evalkit_plugins.analysis.comparison.phrases import listed
from evalkit_plugins.analysis.comparison.policy import Policy
from evalkit_plugins.analysis.comparison.result import Comparison
from evalkit_plugins.analysis.workspace import Workspace
from evalkit_plugins.matching.case_search import closeness_sql, closest

_CASES = """
    select {closeness}, c.case_no, coalesce(c.name, b.name), coalesce(c.id, b.id),
        if(b.key is null, null, (b.key, b.variant)), if(c.key is null, null, (c.key, c.variant))
    from candidate_cases c left join case_pairs p using (case_no)
    left join cases own on own.run_id = c.run_id and own.id = c.id
    full join base_cases b on b.case_no = p.base_no order by 3, 4
"""
_Figures = dict[str, dict[str, PooledFigure]]
_TestKey = tuple[str, str]
_Tests = dict[_TestKey, tuple[BaselineCase, BaselineTest]]


class _Case(NamedTuple):
    number: int | None
    """None if the run lacks it."""
    name: str
    id: str
    old: _TestKey | None
    new: _TestKey | None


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
    found, judgement = steps.examine(workspace, baseline, run, policy)
    cases = [_Case(*row) for _, *row in workspace.rows(_CASES.format(closeness="null"))]
    pairs = workspace.rows("select base_no, system_no from system_pairs")
    chosen = list(dict.fromkeys(_find(workspace, text) for text in wanted))
    fresh = make_baseline(workspace, [run])  # replaces the tables of the base

    taken, errored = _cells_to_take(found, judgement, [c.number for c in chosen], bool(wanted))
    if wanted:
        systems, old_names = baseline.systems, {s.name: s.name for s in baseline.systems}
        new_names = {after: baseline.systems[before].name for before, after in pairs}
    else:
        edited = {case.key for case in found.edited}
        chosen = [c for c in cases if not c.new or c.number in taken or c.new[0] in edited]
        systems, new_names = fresh.systems, dict(enumerate(s.name for s in fresh.systems))
        old_names = {baseline.systems[before].name: new_names[after] for before, after in pairs}

    tests, fresh_tests = _tests(baseline, old_names), _tests(fresh, {})
    replaced = {case: tests.pop(case.old)[1].systems if case.old else {} for case in chosen}
    for case, cells in replaced.items():
        if case.new and case.number is not None:
            described, test = fresh_tests[case.new]
            for number in sorted(taken.get(case.number, set()) & new_names.keys()):
                cells[new_names[number]] = test.systems.get(fresh.systems[number].name, {})
            tests[case.new] = described, evolve(test, systems=_without_empty(cells))
    if not wanted:
        for key in tests.keys() & fresh_tests.keys():
            described, test = tests[key]
            tests[key] = described, _with_new_metrics(test, fresh_tests[key][1])
    updated = _grouped(tests, {case.new for case in chosen})
    edits = {old_names[name]: ages for name, ages in baseline.edits.items() if name in old_names}
    figures = {old_names[n]: named for n, named in baseline.figures.items() if n in old_names}
    moved: list[str] = []
    if not wanted:  # a figure is of the whole run, so it cannot be taken in part
        figures, moved = _updated_figures(figures, fresh.figures)
    changed = evolve(
        baseline,
        evalkit_format=FORMAT,
        providers=sorted({system.label for system in systems}),
        summary=baseline.summary | totals(updated),
        systems=systems,
        edits=edits,
        figures=figures,
        cases=updated,
    )
    return Accepted(changed, [case.name for case in chosen], errored, moved)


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


def _find(workspace: Workspace, text: str) -> _Case:
    """As the run has it, or as the baseline had it before an edit."""
    new, old = ({name: f"{side}.{name}" for name in ("name", "key", "id", "vars")} for side in "cb")
    now = closeness_sql(**new, producer_id="c.producer_id", input="own.input")
    before = closeness_sql(**old, producer_id="(b.traits ->> 'id')", input="null::varchar")
    rows = workspace.rows(_CASES.format(closeness=f"least({now}, {before})"), {"text": text})
    matches = closest([(row[0], _Case(*row[1:])) for row in rows], lambda case: case)
    if not matches:
        raise EvalkitError(f"no case of the run or the baseline matches {text!r}")
    if len(matches) > 1:
        names = listed([f"{case.id} ({case.name})" for case in matches], width=120)
        raise EvalkitError(f"{text!r} matches {len(matches):,} cases", hint=f"They are: {names}.")
    return matches[0]


def _cells_to_take(
    found: Comparison, judgement: Judgement, cases: Collection[int | None], are_named: bool
) -> tuple[dict[int, set[int]], int]:
    """The systems to take for each case, and how many cells are skipped for their errors.

    A cell that did not clearly change keeps its history, which is what shows it to be flaky.
    """
    grid = judgement.grid
    changed = np.isin(judgement.status, ["broke", "fixed", "missing"]) | grid.is_added
    changed |= grid.sides(ERROR)[0].pooled().mean == 1  # it had only errors until now
    for measure in judgement.grades:
        changed |= lost(grid, measure.key)
    is_wanted = np.ones(len(changed), bool)
    if are_named:
        is_wanted = np.isin(grid.case, [number for number in cases if number is not None])
        changed |= ~np.isin(grid.case, grid.case[changed])
    else:
        changed |= ~np.isin(grid.system, list(grid.pairing.systems))
        changed |= _moved_as_a_whole(found, judgement, changed)
    taken, errored = defaultdict(set), grid.errored()
    for row in np.flatnonzero(changed & is_wanted & ~errored):
        taken[int(grid.case[row])].add(int(grid.system[row]))
    return taken, int((errored & is_wanted).sum())


def _moved_as_a_whole(found: Comparison, judgement: Judgement, changed: Flags) -> Flags:
    """The cells behind a system's overall change, unless those that `changed` account for it."""
    moved = np.zeros(len(changed), bool)
    crossed_a_limit = any(reason.code.startswith("max-") for reason in found.reasons)
    for each in judgement.judged + judgement.reported:
        assessment = each.assessment
        change = assessment.evidence.current.mean - assessment.baseline.levels.mean
        change *= ~changed[each.rows]
        falls, rises = assessment.falls(), assessment.rises()
        for system, rows in assessment.evidence.systems().items():
            is_clear = assessment.is_clear(falls[system]) or assessment.is_clear(rises[system])
            remains = abs(change[rows].mean()) > MATERIAL / 2 or not changed[each.rows[rows]].any()
            if crossed_a_limit or (is_clear and remains):
                moved[each.rows[rows]] |= abs(change[rows]) > ROUNDING
    return moved


def _with_new_metrics(test: BaselineTest, fresh: BaselineTest) -> BaselineTest:
    """A metric that was added is protected from now on, and the others keep their history."""
    cells = {}
    for system, cell in test.systems.items():
        now = fresh.systems.get(system, {})
        cells[system] = cell | {m: now[m] for m in now if m.startswith(METRIC) and m not in cell}
    return evolve(test, systems=cells)


def _without_empty(cells: Mapping[str, BaselineCell]) -> dict[str, BaselineCell]:
    return {system: cell for system, cell in cells.items() if cell}


def _tests(baseline: Baseline, names: Mapping[str, str]) -> _Tests:
    """Given `names`, the systems are renamed, and any others dropped."""
    tests = {}
    for case in baseline.cases:
        for test in case.tests:
            cells = {names[n]: cell for n, cell in test.systems.items() if n in names}
            tests[case.key, test.variant] = case, evolve(test, systems=cells) if names else test
    return tests


def _grouped(tests: _Tests, accepted: Collection[_TestKey | None]) -> list[BaselineCase]:
    cases = []
    for _, group in groupby(sorted(tests), lambda key: key[0]):
        keys = list(group)
        described, _ = tests[max(keys, key=lambda key: key in accepted)]
        cases.append(evolve(described, tests=[tests[key][1] for key in keys]))
    return cases
