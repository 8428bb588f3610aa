"""A query's answer, or runs as a table, in one call."""

from evalkit import Options, Plugins
from evalkit_plugins.analysis.queries.arrow_table import ArrowTable
from evalkit_plugins.analysis.queries.flat_table import flat_table
from evalkit_plugins.analysis.queries.queries import query_to_arrow
from evalkit_plugins.analysis.workspace import Reference, StoreLike, open_workspace


def sql(
    query: str,
    *runs: Reference,
    store: StoreLike | None = None,
    options: Options | None = None,
    jobs: int = 1,
    plugins: Plugins | None = None,
) -> ArrowTable:
    """The answer to one read-only query over some runs or, if none is named, the whole store."""
    with open_workspace(_or_all(runs, store), store, options, jobs=jobs, plugins=plugins) as opened:
        return ArrowTable(query_to_arrow(opened, query, only_named_runs=bool(runs)))


def table(
    *runs: Reference,
    store: StoreLike | None = None,
    options: Options | None = None,
    jobs: int = 1,
    plugins: Plugins | None = None,
) -> ArrowTable:
    """A row for each result of some runs or, if none is named, of the whole store.

    Each metric has a column. One with the name of another column is prefixed: `metric_score`.
    """
    with open_workspace(_or_all(runs, store), store, options, jobs=jobs, plugins=plugins) as opened:
        return ArrowTable(flat_table(opened))


def _or_all(runs: tuple[Reference, ...], store: StoreLike | None) -> tuple[Reference, ...] | None:
    if not runs and store is None:
        raise TypeError("give one or more runs, or a store")
    return runs or None
