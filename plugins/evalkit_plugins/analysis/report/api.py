"""A report in one call."""

from collections.abc import Callable
from typing import Unpack

from attrs import frozen

from evalkit import Options, Plugins
from evalkit_plugins.analysis.comparison import Baseline, Comparison, compare, open_comparison
from evalkit_plugins.analysis.comparison.confirmation.harness import Harness, reruns_of
from evalkit_plugins.analysis.comparison.policy import Policy, PolicySettings, combine_settings
from evalkit_plugins.analysis.report.contents import report_of
from evalkit_plugins.analysis.workspace.references import Reference, StoreLike, as_store
from evalkit_plugins.rendering.report import MOST_BYTES, Page, to_page


@frozen
class ReportPage(Page):
    comparison: Comparison
    """The verdict that the page shows."""


def report(
    run: Reference,
    baseline: Reference | Baseline | None = None,
    *,
    most_bytes: int = MOST_BYTES,
    reword: Callable[[str], str] = str,
    rerun: Harness | None = None,
    rerun_base: Harness | None = None,
    max_rerun_calls: int | None = None,
    progress: Callable[[str], object] | None = None,
    by: str | None = None,
    every_cell: bool = False,
    policy: Policy | None = None,
    store: StoreLike | None = None,
    options: Options | None = None,
    jobs: int = 1,
    plugins: Plugins | None = None,
    **settings: Unpack[PolicySettings],
) -> ReportPage:
    """A run as one HTML page, with the verdict that `gate` gives for the same arguments.

    With a store, the page has the suite's trend. `reword` is applied to each reason and warning.
    """
    policy, options = combine_settings(policy, settings, options)
    reruns = reruns_of(rerun, rerun_base, max_rerun_calls, progress, options, plugins)
    opening = open_comparison(baseline, run, store, options, jobs=jobs, plugins=plugins)
    with opening as (workspace, base, after):
        every_cell = every_cell or base is not None
        found = compare(workspace, base, after, policy, by=by, every_cell=every_cell, reruns=reruns)
        contents = report_of(workspace, base, after, found, policy, as_store(store, plugins))
        page = to_page(contents.reworded(reword), most_bytes)
    return ReportPage(page.html, page.left_out, found.reworded(reword))
