"""Puts the commands' analyses of one run together."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from functools import partial

from attrs import frozen

from evalkit import EvalkitError, Options, Plugins, Run, Store
from evalkit_plugins.analysis.audit import Audit, audit
from evalkit_plugins.analysis.comparison import Base, Comparison, Policy, compare, open_comparison
from evalkit_plugins.analysis.report.details import Detail, details_of
from evalkit_plugins.analysis.report.facets import Facet, find_facets
from evalkit_plugins.analysis.report.grid import GridRow, grid_rows
from evalkit_plugins.analysis.report.trend import Trend, suite_trend
from evalkit_plugins.analysis.summary.summary import Summary, SystemSummary, summarize
from evalkit_plugins.analysis.workspace import Reference, Workspace

MOST_SYSTEMS = 50
FEWEST_SYSTEMS_TO_AUDIT = 3


@frozen(kw_only=True)
class Report:
    summary: Summary
    comparison: Comparison
    systems: list[SystemSummary]
    """The grid's columns: at most `MOST_SYSTEMS`, in the run's order."""
    rows: list[GridRow]
    """Every case, with regressions and failures first."""
    facets: list[Facet]
    trend: Trend
    audit: Audit | None
    is_lower_better: bool
    """Of the score."""
    details: Callable[[Iterable[GridRow]], Iterator[Detail]]
    """Reads the rows' inputs and outputs as they are asked for, while the report is open."""


@contextmanager
def open_report(
    reference: Reference,
    baseline: Reference | None = None,
    policy: Policy | None = None,
    store: Store | None = None,
    options: Options | None = None,
    *,
    jobs: int = 1,
    plugins: Plugins | None = None,
) -> Iterator[Report]:
    """A run judged as the gate would judge it, with its suite's trend if the store has one."""
    opening = open_comparison(baseline, reference, store, options, jobs=jobs, plugins=plugins)
    with opening as (workspace, base, run):
        [summary] = summarize(workspace, [run])
        trend = suite_trend(summary, base, store, store.runs() if store else [])
        yield _gather(workspace, base, summary, trend, policy or Policy())


def _gather(
    workspace: Workspace, base: Base, summary: Summary, trend: Trend, policy: Policy
) -> Report:
    run = summary.run
    comparison = compare(workspace, base, run, policy, every_cell=base is not None)
    systems = _most_telling(summary.systems, comparison)
    names = [system.name for system in systems]
    is_lower_better = "score" in run.lower_is_better or (
        policy.lower_is_better and policy.metric in (None, "score")
    )
    return Report(
        summary=summary,
        comparison=comparison,
        systems=systems,
        rows=grid_rows(workspace, run, names, comparison, trend.flaky, is_lower_better),
        facets=find_facets(workspace, run),
        trend=trend,
        audit=_audit(workspace, run, policy),
        is_lower_better=is_lower_better,
        details=partial(details_of, workspace, base, run, names),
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
            find_duplicates=False,
        )
    except EvalkitError:  # it is too large, or only the baseline has the metric
        return None


def _most_telling(systems: list[SystemSummary], comparison: Comparison) -> list[SystemSummary]:
    broke = Counter(cell.system for cell in comparison.having("broke"))
    ranked = sorted(systems, key=lambda s: (-broke[s.name], -s.failed - s.errors))
    kept = {system.name for system in ranked[:MOST_SYSTEMS]}
    return [system for system in systems if system.name in kept]
