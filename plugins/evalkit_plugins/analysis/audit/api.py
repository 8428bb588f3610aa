"""An audit in one call."""

from collections.abc import Collection

from evalkit import Options, Plugins
from evalkit_plugins.analysis.audit import steps
from evalkit_plugins.analysis.audit.records import Audit
from evalkit_plugins.analysis.settings import ignoring
from evalkit_plugins.analysis.workspace import Reference, StoreLike, open_workspace


def audit(
    *runs: Reference,
    metric: str | None = None,
    lower_is_better: bool = False,
    pair_by_position: bool = False,
    ignore_vars: Collection[str] = (),
    store: StoreLike | None = None,
    options: Options | None = None,
    jobs: int = 1,
    plugins: Plugins | None = None,
) -> Audit:
    """Whether the eval set behind one or more runs can tell their systems apart."""
    options = ignoring(options, ignore_vars)
    with open_workspace(runs, store, options, jobs=jobs, plugins=plugins) as workspace:
        return steps.audit(
            workspace,
            metric=metric,
            lower_is_better=lower_is_better,
            pair_by_position=pair_by_position,
            ignore_vars=options.ignore_vars,
        )
