"""Puts the commands' analyses of one run together."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from functools import partial

from attrs import frozen

from evalkit import Run, Store
from evalkit_plugins.analysis.comparison import Base, Comparison, Policy, compare
from evalkit_plugins.analysis.report.details import Detail, details_of
from evalkit_plugins.analysis.report.facets import Facet, find_facets
from evalkit_plugins.analysis.report.grid import GridRow, grid_rows
from evalkit_plugins.analysis.report.trend import Trend, suite_trend
from evalkit_plugins.analysis.summary import Summary, SystemSummary, summarize
from evalkit_plugins.analysis.workspace import Workspace

MOST_SYSTEMS = 50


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
    is_lower_better: bool
    """Of the score."""
    details: Callable[[Iterable[GridRow]], Iterator[Detail]]
    """Reads the rows' inputs and outputs as they are asked for, while the workspace is open."""


def gather_report(
    workspace: Workspace,
    base: Base,
    run: Run,
    policy: Policy | None = None,
    store: Store | None = None,
) -> Report:
    """Takes what `compare` takes, and the store in which to look for the suite's earlier runs."""
    policy = policy or Policy()
    [summary] = summarize(workspace, [run])
    trend = suite_trend(summary, base, store)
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
        is_lower_better=is_lower_better,
        details=partial(details_of, workspace, base, run, names),
    )


def _most_telling(systems: list[SystemSummary], comparison: Comparison) -> list[SystemSummary]:
    broke = Counter(cell.system for cell in comparison.having("broke"))
    ranked = sorted(systems, key=lambda s: (-broke[s.name], -s.failed - s.errors))
    kept = {system.name for system in ranked[:MOST_SYSTEMS]}
    return [system for system in systems if system.name in kept]
