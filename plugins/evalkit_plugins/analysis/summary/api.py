"""A run's summary in one call."""

from attrs import evolve

from evalkit import Options, Plugins
from evalkit_plugins.analysis.summary import summary
from evalkit_plugins.analysis.workspace import Reference, StoreLike, open_workspace


def summarize(
    run: Reference,
    *,
    failures: bool = False,
    store: StoreLike | None = None,
    options: Options | None = None,
    jobs: int = 1,
    plugins: Plugins | None = None,
) -> summary.Summary:
    """How each system of a run did. With `failures`, also each result that failed or errored."""
    with open_workspace([run], store, options, jobs=jobs, plugins=plugins) as workspace:
        [found] = summary.summarize(workspace, [workspace.run()])
        return evolve(found, failures=summary.failures(workspace, found.run)) if failures else found
