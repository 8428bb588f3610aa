"""The steps of a comparison, in order."""

import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from attrs import evolve

from evalkit import EvalkitError, Options, Plugins, Run, counted
from evalkit_plugins.analysis.comparison import cells, deltas, evidence, verdict
from evalkit_plugins.analysis.comparison.baseline_file import Baseline, is_baseline, read_baseline
from evalkit_plugins.analysis.comparison.changed_cells import listed_cells
from evalkit_plugins.analysis.comparison.evidence import ALL_SYSTEMS, Side
from evalkit_plugins.analysis.comparison.pairs import (
    missing_providers,
    named_pairs,
    pair_cases,
    system_changes,
    unpaired,
    why_few_pair,
)
from evalkit_plugins.analysis.comparison.policy import Policy
from evalkit_plugins.analysis.comparison.records import CaseName, Reason, SystemPair
from evalkit_plugins.analysis.comparison.result import Comparison
from evalkit_plugins.analysis.comparison.thresholds import check_thresholds, has_thresholds
from evalkit_plugins.analysis.workspace import Reference, Workspace, open_workspace
from evalkit_plugins.analysis.workspace.references import Pool, StoreLike
from evalkit_plugins.matching.runs import is_among
from evalkit_plugins.matching.systems import pair_systems

Base = Baseline | Run | Sequence[Run] | None

_NO_BASELINE = Baseline(run_id="", dataset="", ran_at="", providers=[], summary={}, cases=[])
_KNOWN = """
    create or replace temp table known_failures as
    select case_no, known from candidate_cases, (select unnest($names::varchar[]) as known)
    where known in (name, key, id, producer_id)
"""
_ERRORED = """
    select count(*) from candidate_cells
    where measure = 'error' and low = 1 and case_no not in (select case_no from known_failures)
"""
_EDITED = """
    select c.name, c.key from case_pairs p
    join base_cases b on b.case_no = p.base_no join candidate_cases c on c.case_no = p.case_no
    where b.expected <> c.expected
        or (c.basis = 'id' and b.variant <> c.variant and '' not in (b.variant, c.variant))
    order by all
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
    found.findings += _find_known_failures(workspace, policy)
    found.findings += check_thresholds(workspace, new, policy)
    [(errored,)] = workspace.rows(_ERRORED)
    if isinstance(base, Baseline) and old.systems == [ALL_SYSTEMS]:
        found.missing_systems = missing_providers(base.providers, new.systems)
        new = evidence.fold(workspace, new)

    pairs = _pair_systems(workspace, found, old, new, policy)
    is_itself = old.runs == new.runs and bool(policy.pairs)
    if not is_itself:
        found.findings += _warn_if_in_base(candidate, base, old)
    found.paired = pair_cases(workspace, by_position=policy.pair_by_position or is_itself)
    measure = cells.choose_measure(workspace, [old, new], policy)
    judgement = cells.judge(workspace, measure, policy)
    found.cells = listed_cells(workspace, old, new, measure, outputs=outputs, every=every_cell)
    errored = max(errored * (new.systems == [ALL_SYSTEMS]), len(found.having("errored")))
    if base is not None:
        _list_cases(workspace, found)
        found.findings += _undecidable_cases(found, undecidable, policy)
        deltas.add_deltas(workspace, pairs)
        for number, pair in pairs.items():
            pair.p = judgement.p_values.get(number)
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
    found.findings += _weak_evidence(workspace, found, [old, new], judgement.compared, policy)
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


def _find_known_failures(workspace: Workspace, policy: Policy) -> Iterator[Reason]:
    workspace.rows(_KNOWN, {"names": list(policy.known_failures)})
    matched = {name for (name,) in workspace.rows("select known from known_failures")}
    for name in policy.known_failures:
        if name not in matched:
            yield Reason("known-failure", "pass", f"the known failure {name!r} matches no case")


def _pair_systems(
    workspace: Workspace, found: Comparison, old: Side, new: Side, policy: Policy
) -> dict[int, SystemPair]:
    indexes = named_pairs(old.systems, new.systems, policy.pairs)
    if old.runs == new.runs and policy.pairs:
        judged = [after for _, after in indexes]
    else:
        indexes = pair_systems(old.systems, new.systems, indexes)
        judged = list(range(len(new.systems)))
        befores, afters = ({pair[side] for pair in indexes} for side in (0, 1))
        found.missing_systems += [s.name for n, s in enumerate(old.systems) if n not in befores]
        if old.systems:
            found.added_systems = [s.name for n, s in enumerate(new.systems) if n not in afters]
    workspace.put("system_pairs", {"base_no": "integer", "system_no": "integer"}, indexes)
    workspace.put("judged_systems", {"system_no": "integer"}, [(number,) for number in judged])
    pairs = {}
    for before, after in indexes:
        one, other = old.systems[before], new.systems[after]
        pair = pairs[after] = SystemPair(other.name, one.name, system_changes(one, other))
        if "prompt changed" in pair.changes and old.runs:
            first, second = old.runs[0].systems[before], new.runs[0].systems[after]
            has_templates = first.template and second.template
            texts = (s.template if has_templates else s.variant for s in (first, second))
            pair.templates = next(texts) or "", next(texts) or ""
    found.systems = list(pairs.values())
    return pairs


def _list_cases(workspace: Workspace, found: Comparison) -> None:
    found.removed = [CaseName(*row) for row in unpaired(workspace, "base", "name, key")]
    found.added = [CaseName(*row) for row in unpaired(workspace, "candidate", "name, key")]
    found.edited = [CaseName(*row) for row in workspace.rows(_EDITED)]


def _weak_evidence(
    workspace: Workspace, found: Comparison, sides: Sequence[Side], compared: int, policy: Policy
) -> Iterator[Reason]:
    for run in dict.fromkeys(run.sources[0].name for s in sides for run in s.runs if run.partial):
        yield verdict.gap(policy, "partial", f"{run} is a partial run")
    if found.paired < len(found.removed):
        share = f"{found.paired:,} of the baseline's {found.paired + len(found.removed):,} cases"
        why = why_few_pair(workspace, policy.ignore_vars)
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


def two_systems(run: Run) -> str:
    """The `OLD=NEW` pair for a run that has exactly two systems."""
    if len(run.systems) != 2:
        raise EvalkitError(
            "name a second run, or two of this run's systems with `pairs=OLD=NEW`",
            hint=f"Its systems are: {', '.join(repr(system.name) for system in run.systems)}",
        )
    return "=".join(system.name for system in run.systems)
