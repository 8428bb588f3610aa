"""A query's answer, or runs as a table or a file, in one call."""

import os
from contextlib import AbstractContextManager
from pathlib import PurePath
from typing import cast, get_args

from evalkit import Options, Plugins, Run
from evalkit_plugins.analysis.queries.answers import (
    FileFormat,
    to_arrow,
    within_runs,
    write_answers,
)
from evalkit_plugins.analysis.queries.arrow_table import ArrowTable
from evalkit_plugins.analysis.queries.flat_table import flat_table, write_flat_table
from evalkit_plugins.analysis.settings import check_choice
from evalkit_plugins.analysis.workspace import Reference, StoreLike, Workspace, open_workspace


def sql(
    query: str,
    *runs: Reference,
    store: StoreLike | None = None,
    options: Options | None = None,
    jobs: int = 1,
    plugins: Plugins | None = None,
) -> ArrowTable:
    """The answer to one read-only query over some runs or, if none is named, the whole store."""
    with _open(runs, store, options, jobs, plugins) as workspace:
        return ArrowTable(to_arrow(workspace, within_runs(workspace, query) if runs else query))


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
    with _open(runs, store, options, jobs, plugins) as workspace:
        return ArrowTable(flat_table(workspace))


def export(
    *runs: Reference,
    to: str | os.PathLike[str],
    format: FileFormat | None = None,
    query: str | None = None,
    store: StoreLike | None = None,
    options: Options | None = None,
    jobs: int = 1,
    plugins: Plugins | None = None,
) -> list[Run]:
    """Write some runs or, if none is named, the whole store to a file. Returns the runs.

    The file has a row for each result or, with `query`, the answer to that query over the runs.
    """
    format = format or format_of(to)
    check_choice("format", format, get_args(FileFormat))
    with _open(runs, store, options, jobs, plugins) as workspace:
        if query is None:
            write_flat_table(workspace, to, format)
        else:
            write_answers(workspace, [within_runs(workspace, query) if runs else query], to, format)
        return workspace.runs


def format_of(path: str | os.PathLike[str]) -> FileFormat:
    """The format that a file's extension names, or else JSONL."""
    extension = PurePath(path).suffix.lower().removeprefix(".")
    return cast(FileFormat, extension) if extension in get_args(FileFormat) else "jsonl"


def _open(
    runs: tuple[Reference, ...],
    store: StoreLike | None,
    options: Options | None,
    jobs: int,
    plugins: Plugins | None,
) -> AbstractContextManager[Workspace]:
    if not runs and store is None:
        raise TypeError("give one or more runs, or a store")
    return open_workspace(runs or None, store, options, jobs=jobs, plugins=plugins)
