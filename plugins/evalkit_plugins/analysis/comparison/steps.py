"""The steps of a comparison, in order."""

import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from attrs import evolve

from evalkit import Options, Plugins, Run, counted
from evalkit_plugins.analysis.comparison import cells, deltas, evidence, verdict
from evalkit_plugins.analysis.comparison.baseline_file import Baseline, is_baseline, read_baseline
from evalkit_plugins.analysis.comparison.case_pairs import why_few_pair
from evalkit_plugins.analysis.comparison.changed_cells import listed_cells
from evalkit_plugins.analysis.comparison.evidence import ALL_SYSTEMS, Side
from evalkit_plugins.analysis.comparison.known_failures import find_known_failures
from evalkit_plugins.analysis.comparison.pairs import Pairing, missing_providers, pair
from evalkit_plugins.analysis.comparison.policy import Policy
from evalkit_plugins.analysis.comparison.records import Reason
from evalkit_plugins.analysis.comparison.result import Comparison
from evalkit_plugins.analysis.comparison.thresholds import check_thresholds, has_thresholds
from evalkit_plugins.analysis.workspace import Reference, Workspace, open_workspace
from evalkit_plugins.analysis.workspace.references import Pool, StoreLike
from evalkit_plugins.matching.runs import is_among

Base = Baseline | Run | Sequence[Run] | None

_NO_BASELINE = Baseline(run_id="", dataset="", ran_at="", providers=[], summary={}, cases=[])
_ERRORED = """
    select count(*) from candidate_cells
    where measure = 'error' and low = 1 and case_no not in (select case_no from known_failures)
"""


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
) -> Comparison:
    """Judge a run against a baseline, against some runs pooled, or by thresholds alone.

    To compare two systems of one run, give it twice and name them in the policy's `pairs`.
    `by` breaks the change down by a metadata key, `outputs` fetches the changed cells' outputs,
    and `every_cell` lists the unchanged cells too.
    """
    policy = policy or Policy()
    old = _base_side(workspace, base)
    new = evidence.from_runs(workspace, "candidate", [candidate])
    undecidable = evidence.ignore_vars(workspace, policy.ignore_vars)
    found = Comparison(base=None if base is None else old.title, candidate=new.title, sliced_by=by)
    found.runs = list({run.id: run for run in [candidate, *old.runs]}.values())
    found.findings += find_known_failures(old, new, policy)
    found.findings += check_thresholds(workspace, new, policy)
    [(errored,)] = workspace.rows(_ERRORED)
    if isinstance(base, Baseline) and old.systems == [ALL_SYSTEMS]:
        found.missing_systems = missing_providers(base.providers, new.systems)
        new = evidence.fold(workspace, new)

    pairing = pair(old, new, policy)
    pairs = pairing.systems
    found.paired, found.systems = pairing.paired, list(pairs.values())
    found.missing_systems += pairing.missing_systems
    found.added_systems = pairing.added_systems
    found.findings += pairing.notes
    if not pairing.is_within_one_run:
        found.findings += _warn_if_in_base(candidate, base, old)
    measure = cells.choose_measure(workspace, [old, new], policy)
    judgement = cells.judge(workspace, measure, policy)
    found.cells = listed_cells(workspace, old, new, measure, outputs=outputs, every=every_cell)
    errored = max(errored * (new.systems == [ALL_SYSTEMS]), len(found.having("errored")))
    if base is not None:
        found.added, found.removed, found.edited = pairing.added, pairing.removed, pairing.edited
        found.findings += _undecidable_cases(found, undecidable, policy)
        deltas.add_deltas(workspace, pairs)
        for number, system in pairs.items():
            system.p = judgement.p_values.get(number)
        if by:
            has_verdicts = any(d.kind == "passed" for p in pairs.values() for d in p.deltas)
            sliced = measure.verdict if has_verdicts and measure.verdict else measure.value
            deltas.add_slices(workspace, pairs, new, by, sliced)
        found.findings += verdict.regressions(found, measure, policy)
        for number, count, compared in cells.unchecked(workspace):
            which = f"{counted(count, 'case')} on {new.systems[number].name}"
            message = f"{which} could not be compared, because the baseline has no result for them"
            found.findings.append(verdict.ungraded(policy, "unpaired", count, compared, message))
    found.findings += verdict.errors(errored, policy)
    found.findings += verdict.gaps(found, policy)
    found.findings += _weak_evidence(pairing, found, judgement.compared, policy)
    return found


def _base_side(workspace: Workspace, base: Base) -> Side:
    if base is None:
        return evolve(evidence.from_baseline(workspace, _NO_BASELINE, ""), systems=[])
    if isinstance(base, Baseline):
        return evidence.from_baseline(workspace, base, f"the baseline of {base.dataset}")
    given = base if isinstance(base, Sequence) else [base]
    workspace.check_holds(given)
    runs = {run.id: run for run in given}
    newest_first = sorted(runs.values(), key=lambda run: run.time, reverse=True)
    return evidence.from_runs(workspace, "base", newest_first)


def _warn_if_in_base(run: Run, base: Base, old: Side) -> Iterator[Reason]:
    ids = base.runs if isinstance(base, Baseline) else [each.id for each in old.runs]
    origins = [origin for each in old.runs for origin in each.origins]
    if is_among(run, ids, origins):
        why = "the baseline holds the very same results, so no regression can be found"
        if len(ids) > 1:
            why = f"it is one of the baseline's {len(ids)} runs, which can hide a regression"
        yield Reason("same-run", "pass", f"warning: the run is compared with itself: {why}")


def _undecidable_cases(found: Comparison, keys: set[str], policy: Policy) -> Iterator[Reason]:
    """Such a case would count as removed and added, and could then fail unnoticed."""
    count = max(sum(case.key in keys for case in side) for side in (found.removed, found.added))
    if count and found.removed and found.added:
        message = (
            f"{counted(count, 'case')} cannot be paired "
            f"with `ignore_vars={list(policy.ignore_vars)}`, "
            "because their other vars are absent or were stored masked; "
            "write the baseline or ingest the runs again from their files, with that option"
        )
        yield verdict.gap(policy, "unpaired", message)


def _weak_evidence(
    pairing: Pairing, found: Comparison, compared: int, policy: Policy
) -> Iterator[Reason]:
    sides = pairing.base, pairing.candidate
    for run in dict.fromkeys(run.sources[0].name for s in sides for run in s.runs if run.partial):
        yield verdict.gap(policy, "partial", f"{run} is a partial run")
    if found.paired < len(found.removed):
        share = f"{found.paired:,} of the baseline's {found.paired + len(found.removed):,} cases"
        why = why_few_pair(*sides, policy.ignore_vars)
        yield verdict.gap(policy, "unpaired", f"only {share} pair: {why}")
    is_regression_checked = policy.fail_on != "thresholds" or policy.max_drop is not None
    if policy.max_drop is not None and found.base is None:
        yield verdict.gap(policy, "no-checks", "`max_drop=...` needs a baseline")
    elif not has_thresholds(policy) and not (compared and is_regression_checked):
        why = "no cell was compared" if is_regression_checked else "`fail_on='thresholds'`"
        why = "no baseline" if found.base is None else why
        yield verdict.gap(
            policy, "no-checks", f"there is nothing to check: {why}, and no threshold"
        )
    elif found.base is not None and not compared and not found.reasons:
        yield verdict.gap(policy, "no-checks", "no cell is graded in both the baseline and the run")
