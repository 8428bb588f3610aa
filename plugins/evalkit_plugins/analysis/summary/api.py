"""A run's summary in one call."""

from attrs import evolve

from evalkit import Options, Plugins
from evalkit_plugins.analysis.slices import breakdown
from evalkit_plugins.analysis.summary import summary
from evalkit_plugins.analysis.triage import failure_groups
from evalkit_plugins.analysis.workspace import Reference, StoreLike, open_workspace


def summarize(
    run: Reference,
    *,
    failures: bool = False,
    by: str | None = None,
    store: StoreLike | None = None,
    options: Options | None = None,
    jobs: int = 1,
    plugins: Plugins | None = None,
) -> summary.Summary:
    """How each system of a run did.

    `failures` adds each result that failed or errored, and the groups that they fall into.
    `by` adds each system's figures for each value of a key in the metadata or the vars.
    """
    with open_workspace([run], store, options, jobs=jobs, plugins=plugins) as workspace:
        [found] = summary.summarize(workspace, [workspace.run()])
        if by:
            found = evolve(found, slices=breakdown(workspace, found.run, by))
        if failures:
            groups = failure_groups(workspace, found.run)
            found = evolve(found, groups=groups, failures=summary.failures(workspace, found.run))
        return found
