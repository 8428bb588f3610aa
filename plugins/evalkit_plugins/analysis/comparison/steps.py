"""The steps of a comparison, in order."""

import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import product

import numpy as np
from attrs import evolve

from evalkit import Options, Plugins, Run, counted
from evalkit_plugins.analysis.comparison.baseline_file import Baseline, is_baseline, read_baseline
from evalkit_plugins.analysis.comparison.confirmation.harness import Reruns
from evalkit_plugins.analysis.comparison.confirmation.verdict import confirm
from evalkit_plugins.analysis.comparison.findings import deltas, gaps
from evalkit_plugins.analysis.comparison.findings.causes import find_causes
from evalkit_plugins.analysis.comparison.findings.cells import added_and_failing, listed_cells
from evalkit_plugins.analysis.comparison.findings.figures import judge_figures
from evalkit_plugins.analysis.comparison.findings.notes import notes
from evalkit_plugins.analysis.comparison.findings.regressions import regressions
from evalkit_plugins.analysis.comparison.findings.thresholds import check_thresholds
from evalkit_plugins.analysis.comparison.judgement import Judgement, judge
from evalkit_plugins.analysis.comparison.measures import ERROR
from evalkit_plugins.analysis.comparison.pairs.grid import make_grid
from evalkit_plugins.analysis.comparison.pairs.known_failures import case_ids, find_known_failures
from evalkit_plugins.analysis.comparison.pairs.systems import Pairing, missing_providers, pair
from evalkit_plugins.analysis.comparison.policy import Policy
from evalkit_plugins.analysis.comparison.records import Reason
from evalkit_plugins.analysis.comparison.result import Comparison
from evalkit_plugins.analysis.comparison.sides import regroup
from evalkit_plugins.analysis.comparison.sides.pool import mappings, newest_first
from evalkit_plugins.analysis.comparison.sides.side import (
    ALL_SYSTEMS,
    Side,
    from_baseline,
    from_runs,
    retired_keys,
)
from evalkit_plugins.analysis.slices import breakdown
from evalkit_plugins.analysis.workspace import Reference, Workspace, open_workspace
from evalkit_plugins.analysis.workspace.references import Pool, StoreLike
from evalkit_plugins.matching.runs import is_among

Base = Baseline | Run | Sequence[Run] | None

_NO_BASELINE = Baseline(run_id="", dataset="", ran_at="", providers=[], summary={}, cases=[])
_CLAIMS = {
    "case": "nothing got clearly worse",
    "suite": "nothing got clearly worse overall",
    "thresholds": "the thresholds are met",
}


@contextmanager
def open_comparison(
    base: Reference | Baseline | None,
    candidate: Reference,
    store: StoreLike | None = None,
    options: Options | None = None,
    *,
    jobs: int = 1,
    plugins: Plugins | None = None,
) -> Iterator[tuple[Workspace, Base, Run]]:
    """The first three arguments of `compare`. `base` may also be a baseline file."""
    if isinstance(base, str | os.PathLike) and is_baseline(base):
        base = read_baseline(base)
    references: list[Reference | Pool] = [candidate]
    if not (base is None or isinstance(base, Baseline) or _is_same_reference(base, candidate)):
        references.append(Pool(base))
    with open_workspace(references, store, options, jobs=jobs, plugins=plugins) as workspace:
        against = base if base is None or isinstance(base, Baseline) else workspace.named[-1]
        yield workspace, against, workspace.run()


def _is_same_reference(one: Reference, other: Reference) -> bool:
    """If so it is read once, which is all that a stream allows."""
    return one is other or (isinstance(one, str) and isinstance(other, str) and one == other)


def compare(
    workspace: Workspace,
    base: Base,
    candidate: Run,
    policy: Policy | None = None,
    *,
    by: str | None = None,
    outputs: bool = False,
    every_cell: bool = False,
    reruns: Reruns | None = None,
) -> Comparison:
    """Judge a run against a baseline, against some runs pooled, or by thresholds alone.

    To compare two systems of one run, give it twice and name them in the policy's `pairs`.
    `by` breaks the change down by a metadata key, `outputs` fetches the changed cells' outputs,
    and `every_cell` lists the unchanged cells too. With `reruns`, fresh trials settle the suspects.
    """
    policy = policy or Policy()
    found, _ = examine(
        workspace, base, candidate, policy, by=by, outputs=outputs, every=every_cell, reruns=reruns
    )
    return found


def examine(
    workspace: Workspace,
    base: Base,
    candidate: Run,
    policy: Policy,
    *,
    by: str | None = None,
    outputs: bool = False,
    every: bool = False,
    reruns: Reruns | None = None,
) -> tuple[Comparison, Judgement]:
    """`compare`, with the statistics behind its findings."""
    old = _base_side(workspace, base)
    new = from_runs(workspace, "candidate", [candidate])
    old, new, undecidable = regroup.ignore_vars(old, new, policy.ignore_vars)
    found = _unjudged(None if base is None else old, new, policy, by)
    # Known failures and thresholds are of the run as it is, even if it must be folded to pair.
    is_folded = old.systems == [ALL_SYSTEMS]
    pairing = pair(old, new, evolve(policy, pairs=()) if is_folded else policy)
    known, about_known = find_known_failures(
        old, new, pairing.cases.successors, policy.known_failures
    )
    if by:
        found.slices = breakdown(workspace, candidate, by, without=case_ids(new, known))
    found.findings += [*about_known, *check_thresholds(new, old, known, policy)]
    errored = 0
    if old.baseline and is_folded:
        found.missing_systems = missing_providers(old.baseline.providers, new.systems)
        errors = new.trials[ERROR]
        errored = int(((errors.mean == 1) & ~np.isin(errors.case, known)).sum())
        new = regroup.fold(new)
        pairing = pair(old, new, policy)

    judgement = judge(make_grid(pairing, known), policy)
    if base is not None:
        _add_pairs(found, pairing)
        deltas.add_deltas(judgement)
        if reruns:
            confirm(found, judgement, policy, reruns)
        if by:
            deltas.add_slices(judgement, by)
        if not pairing.is_within_one_run:
            found.findings += _warn_if_in_base(candidate, old)
            found.findings += _warn_if_mapped_differently(candidate, old)
    _add_cells(found, judgement, outputs=outputs, every=every)

    found.findings += regressions(found, judgement, policy)
    found.findings += gaps.unchecked_cells(judgement, policy)
    found.findings += gaps.errors(judgement.grid, policy, errored)
    found.findings += gaps.missing_measures(judgement, policy)
    found.findings += gaps.incomplete_runs(found, policy)
    found.findings += gaps.missing_cases(found, pairing, undecidable, policy)
    found.findings += judge_figures(found, judgement.grid, policy)
    found.findings += gaps.nothing_to_check(found, judgement, policy)
    found.findings += notes(found, judgement, policy)
    if not (judgement.judged or found.judged_figures):
        found.claim = _CLAIMS["thresholds"] if policy.has_thresholds else "nothing was checked"
    found.groups = find_causes(found, new, judgement)
    return found, judgement


def _unjudged(old: Side | None, new: Side, policy: Policy, by: str | None) -> Comparison:
    [run] = new.runs
    return Comparison(
        base=old.title if old else None,
        candidate=new.title,
        runs=list({each.id: each for each in [run, *(old.runs if old else ())]}.values()),
        sliced_by=by,
        claim=_CLAIMS[policy.fail_on],
        pass_rate=run.passed / (run.passed + run.failed) if run.passed + run.failed else None,
        errors=run.errors,
    )


def _add_pairs(found: Comparison, pairing: Pairing) -> None:
    cases, retired = pairing.cases, retired_keys(pairing.base)
    found.paired, found.added, found.edited = len(cases.successors), cases.added, cases.edited
    found.removed = [case for case in cases.removed if case.key not in retired]
    found.systems, found.added_systems = list(pairing.systems.values()), pairing.added_systems
    found.missing_systems += pairing.missing_systems
    found.findings += pairing.notes
    if count := len(cases.removed) - len(found.removed):
        message = f"this run and the baseline's newest run both lack {counted(count, 'older case')}"
        found.findings.append(Reason("retired", "pass", message))


def _add_cells(found: Comparison, judgement: Judgement, *, outputs: bool, every: bool) -> None:
    grid, since = judgement.grid, judgement.failing_since
    is_added_failure = added_and_failing(judgement) & (found.base is not None)
    explained = (judgement.status != "same") | is_added_failure | (since >= 0)
    cells = listed_cells(judgement, explained, outputs=outputs, every=every)
    found.cells = [cell for cell in cells.values() if every or cell.status != "same"]
    found.already_failing = len(set(grid.case[judgement.already_failing].tolist()))
    for row, cell in cells.items():
        cell.is_already_failing = bool(judgement.already_failing[row])
        if is_added_failure[row]:
            found.added_failing.append(cell)
        elif since[row] >= 0:
            cell.since = grid.pairing.base.run_names[since[row]]
            found.failing_on_baseline.append(cell)
    if count := len({cell.case_id for cell in found.added_failing}):
        message = f"{counted(count, 'added case')} {'fails' if count == 1 else 'fail'}"
        found.findings.append(Reason("added-failing", "pass", message, message))


def _base_side(workspace: Workspace, base: Base) -> Side:
    if base is None:
        return evolve(from_baseline(workspace, _NO_BASELINE), systems=[])
    if isinstance(base, Baseline):
        return from_baseline(workspace, base)
    given = base if isinstance(base, Sequence) else [base]
    workspace.check_holds(given)
    return from_runs(workspace, "base", newest_first(given))


def _warn_if_mapped_differently(run: Run, old: Side) -> Iterator[Reason]:
    """Only these fields decide a result; one such as `error` comes and goes with the rows."""
    earlier = [old.baseline.fields] if old.baseline else mappings(old.runs)
    changes = [
        f"{field} was {was.get(field, 'not set')} and is {now.get(field, 'not set')}"
        for was, now in product(earlier, mappings([run]))
        for field in ("case", "task", "input", "passed", "score", "checks")
        if was and now and was.get(field) != now.get(field)
    ]
    if changes:
        message = f"warning: the runs were mapped differently: {'; '.join(dict.fromkeys(changes))}"
        yield Reason("mapped-differently", "pass", message)


def _warn_if_in_base(run: Run, old: Side) -> Iterator[Reason]:
    ids = old.run_ids
    if is_among(run, ids, old.runs):
        why = "the baseline holds the very same results, so no regression can be found"
        if len(ids) > 1:
            why = f"it is one of the baseline's {len(ids)} runs, which can hide a regression"
        yield Reason("same-run", "pass", f"warning: the run is compared with itself: {why}")
