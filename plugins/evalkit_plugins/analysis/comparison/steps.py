"""The steps of a comparison, in order."""

import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from attrs import evolve

from evalkit import Options, Plugins, Run
from evalkit_plugins.analysis.comparison.baseline_file import Baseline, is_baseline, read_baseline
from evalkit_plugins.analysis.comparison.confirmation.harness import Reruns
from evalkit_plugins.analysis.comparison.confirmation.verdict import confirm
from evalkit_plugins.analysis.comparison.findings.causes import find_causes
from evalkit_plugins.analysis.comparison.findings.cells import add_cells
from evalkit_plugins.analysis.comparison.findings.deltas import add_deltas, add_slices
from evalkit_plugins.analysis.comparison.findings.figures import judge_figures
from evalkit_plugins.analysis.comparison.findings.gaps import missing_evidence, nothing_to_check
from evalkit_plugins.analysis.comparison.findings.notes import notes, warnings
from evalkit_plugins.analysis.comparison.findings.regressions import regressions
from evalkit_plugins.analysis.comparison.findings.thresholds import check_thresholds
from evalkit_plugins.analysis.comparison.findings.unpaired import add_pairs
from evalkit_plugins.analysis.comparison.judgement import Judgement, judge
from evalkit_plugins.analysis.comparison.pairs.grid import make_grid
from evalkit_plugins.analysis.comparison.pairs.known_failures import find_known_failures
from evalkit_plugins.analysis.comparison.pairs.pairing import pair
from evalkit_plugins.analysis.comparison.pairs.systems import missing_providers
from evalkit_plugins.analysis.comparison.policy import Policy
from evalkit_plugins.analysis.comparison.result import Comparison
from evalkit_plugins.analysis.comparison.sides import regroup
from evalkit_plugins.analysis.comparison.sides.side import Side, from_baseline, from_runs
from evalkit_plugins.analysis.workspace import Reference, Workspace, open_workspace
from evalkit_plugins.analysis.workspace.references import Pool, StoreLike, hiding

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
    """Open what `compare` takes: a workspace, a base and a run. `base` may be a baseline file."""
    if isinstance(base, str | os.PathLike) and is_baseline(base):
        base = read_baseline(base)
    if isinstance(base, Baseline):
        options = hiding(options, base.hide_vars)
        base.check_hidden(options.hide_vars)
    references: list[Reference | Pool] = [candidate]
    if not (base is None or isinstance(base, Baseline) or _is_same_reference(base, candidate)):
        references.append(Pool(base))
    with open_workspace(references, store, options, jobs=jobs, plugins=plugins) as workspace:
        against = base if base is None or isinstance(base, Baseline) else workspace.named[-1]
        yield workspace, against, workspace.run()


def _is_same_reference(one: Reference, other: Reference) -> bool:
    """Whether both name the same input, which is then read once, as a stream requires."""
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
    found, judgement = judge_run(workspace, base, candidate, policy)
    if by:
        add_slices(found, judgement, by)
    if reruns:
        options = hiding(reruns.options, judgement.pairing.base.producer.hide_vars)
        confirm(found, judgement, evolve(reruns, options=options))
    add_deltas(judgement)
    found.findings += warnings(judgement)
    add_cells(found, judgement, outputs=outputs, every=every_cell)
    for step in regressions, missing_evidence, judge_figures, nothing_to_check, notes:
        found.findings += step(found, judgement)
    if not (judgement.judged or found.judged_figures):
        found.claim = _CLAIMS["thresholds"] if policy.has_thresholds else "nothing was checked"
    found.groups = find_causes(found, judgement)
    return found


def judge_run(
    workspace: Workspace, base: Base, run: Run, policy: Policy
) -> tuple[Comparison, Judgement]:
    """The first half of `compare`: the thresholds, the pairs and the statistics."""
    old, new = _base_side(workspace, base), from_runs(workspace, "candidate", [run])
    old, new = regroup.ignore_vars(old, new, policy.ignore_vars)
    found = Comparison(
        base=None if base is None else old.title,
        candidate=new.title,
        runs=list({each.id: each for each in [run, *old.runs]}.values()),
        claim=_CLAIMS[policy.fail_on],
        pass_rate=run.passed / (run.passed + run.failed) if run.passed + run.failed else None,
        errors=run.errors,
    )
    # Known failures and thresholds are of the run as it is, even if it must be folded to pair.
    pairing = pair(old, new, evolve(policy, pairs=()) if old.is_folded else policy)
    known, about_known = find_known_failures(pairing, policy.known_failures)
    found.findings += [*about_known, *check_thresholds(new, old, known, policy)]
    if old.baseline and old.is_folded:
        found.missing_systems = missing_providers(old.baseline.providers, new.systems)
        pairing = pair(old, regroup.fold(new), policy)
    if base is not None:
        add_pairs(found, pairing, policy)
    return found, judge(make_grid(pairing, known), policy)


def _base_side(workspace: Workspace, base: Base) -> Side:
    if base is None:
        return evolve(from_baseline(workspace, _NO_BASELINE), systems=[])
    if isinstance(base, Baseline):
        return from_baseline(workspace, base)
    return from_runs(workspace, "base", base if isinstance(base, Sequence) else [base])
