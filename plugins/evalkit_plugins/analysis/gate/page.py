"""The gate's verdict together with its page."""

from collections.abc import Callable

from evalkit import Options, Plugins, Store
from evalkit_plugins.analysis.comparison import Policy, Reruns, compare, open_comparison
from evalkit_plugins.analysis.report.api import ReportPage
from evalkit_plugins.analysis.report.contents import report_of
from evalkit_plugins.analysis.workspace import Reference
from evalkit_plugins.rendering.report import MOST_BYTES, to_page


def gate_page(
    run: Reference,
    baseline: Reference | None,
    reruns: Reruns | None,
    *,
    by: str | None,
    reword: Callable[[str], str],
    policy: Policy,
    store: Store,
    options: Options,
    jobs: int,
    plugins: Plugins,
) -> ReportPage:
    """The runs are read and judged once, since a second re-run might give another verdict."""
    opening = open_comparison(baseline, run, store, options, jobs=jobs, plugins=plugins)
    with opening as (workspace, before, after):
        found = compare(workspace, before, after, policy, by=by, every_cell=True, reruns=reruns)
        report = report_of(workspace, before, after, found, policy, store).reworded(reword)
        page = to_page(report, MOST_BYTES)
    return ReportPage(page.html, page.left_out, report.comparison)
