"""Gathers a run's summary, comparison, audit and trend for its report."""

from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial

from attrs import evolve

from evalkit import EvalkitError, Options, Plugins, Run, Store
from evalkit_plugins.analysis.audit import Audit, audit
from evalkit_plugins.analysis.comparison import Base, Baseline, Comparison, Policy
from evalkit_plugins.analysis.comparison.steps import compare, open_comparison
from evalkit_plugins.analysis.report.details import details_of
from evalkit_plugins.analysis.report.facets import find_facets
from evalkit_plugins.analysis.report.grid import grid_rows
from evalkit_plugins.analysis.report.page import Report
from evalkit_plugins.analysis.report.trend import suite_trend
from evalkit_plugins.analysis.summary.summary import SystemSummary, summarize
from evalkit_plugins.analysis.workspace import Reference, Workspace
from evalkit_plugins.analysis.workspace.references import StoreLike, as_store

MOST_SYSTEMS = 50
FEWEST_SYSTEMS_TO_AUDIT = 3


@contextmanager
def open_report(
    reference: Reference,
    baseline: Reference | Baseline | None = None,
    policy: Policy | None = None,
    store: StoreLike | None = None,
    options: Options | None = None,
    *,
    jobs: int = 1,
    plugins: Plugins | None = None,
) -> Iterator[Report]:
    """A run judged as the gate would judge it, with its suite's trend if the store has one."""
    policy = policy or Policy()
    opening = open_comparison(baseline, reference, store, options, jobs=jobs, plugins=plugins)
    with opening as (workspace, base, run):
        found = compare(workspace, base, run, policy, every_cell=base is not None)
        yield report_of(workspace, base, run, found, policy, as_store(store, plugins))


def report_of(
    workspace: Workspace,
    base: Base,
    run: Run,
    comparison: Comparison,
    policy: Policy,
    store: Store | None = None,
) -> Report:
    """The report on a comparison of `run` with `base`, which must be the last made in `workspace`.

    If the comparison was made with `every_cell`, unchanged cells show their baseline's grade too.
    """
    [summary] = summarize(workspace, [run])
    changes = evolve(comparison, cells=[cell for cell in comparison.cells if cell.status != "same"])
    trend = suite_trend(workspace, summary, base, store)
    systems = _worst_systems(summary.systems, changes)
    names = [system.name for system in systems]
    is_lower_better = _is_lower_score_better(run, policy, comparison)
    rows = grid_rows(workspace, names, comparison, trend.cells, is_lower_better)
    return Report(
        summary=summary,
        comparison=changes,
        systems=systems,
        rows=rows,
        facets=find_facets(workspace, run),
        trend=trend,
        audit=_audit(workspace, run, policy),
        is_lower_better=is_lower_better,
        has_baseline_file=isinstance(base, Baseline),
        details=partial(details_of, workspace, base, run, len(names)),
    )


def _is_lower_score_better(run: Run, policy: Policy, comparison: Comparison) -> bool:
    deltas = (delta for pair in comparison.systems for delta in pair.deltas)
    return (
        "score" in run.lower_is_better
        or (policy.lower_is_better and policy.metric in (None, "score"))
        or any(delta.kind == "score" and delta.better == "lower" for delta in deltas)
    )


def _audit(workspace: Workspace, run: Run, policy: Policy) -> Audit | None:
    if len(run.systems) < FEWEST_SYSTEMS_TO_AUDIT:
        return None
    try:
        return audit(
            workspace,
            [run],
            metric=policy.metric,
            lower_is_better=policy.lower_is_better,
            ignore_vars=policy.ignore_vars,
            find_redundant=False,
        )
    except EvalkitError:  # the run is too large to audit, or only the baseline has the metric
        return None


def _worst_systems(systems: list[SystemSummary], comparison: Comparison) -> list[SystemSummary]:
    broke = Counter(cell.system for cell in comparison.having("broke"))
    ranked = sorted(systems, key=lambda s: (-broke[s.name], -s.failed - s.errors))
    kept = {system.name for system in ranked[:MOST_SYSTEMS]}
    return [system for system in systems if system.name in kept]
