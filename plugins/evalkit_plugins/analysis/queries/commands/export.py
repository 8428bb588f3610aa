import sys
from collections.abc import Sequence
from pathlib import PurePath
from typing import Any

import click

from evalkit import Options, Store, cli, counted
from evalkit_plugins.analysis.queries import flat_table
from evalkit_plugins.analysis.workspace import open_workspace
from evalkit_plugins.rendering.files import refuse_to_overwrite
from evalkit_plugins.terminal.shared import (
    file_or_stdout,
    plugins,
    print_warnings,
    several_runs,
    store_option,
)

_FORMATS = ("jsonl", "csv", "parquet", "json")


@click.command()
@click.argument("references", metavar="RUN...", nargs=-1, required=True)
@click.option("-o", "--output", metavar="FILE", help="Write here instead of to standard output.")
@click.option(
    "--format",
    "shape",
    type=click.Choice(_FORMATS),
    help="What to write.  [default: from the file's extension, else jsonl]",
)
@cli.reading_options(format_flag="--input-format")
@store_option
def export(
    references: Sequence[str],
    output: str | None,
    shape: Any,
    options: Options,
    jobs: int,
    store: Store,
) -> None:
    """Write runs as one flat table, with a row for each result.

    With --merge, the files are the shards of one run, and each folder is a run of its own.
    """
    refuse_to_overwrite([output], [*references, str(store)])
    ending = PurePath(output or "").suffix.lower().lstrip(".")
    shape = shape or (ending if ending in _FORMATS else "jsonl")
    if shape == "parquet" and output in (None, "-") and sys.stdout.isatty():
        raise click.UsageError("Parquet is not text: name a file with -o")
    runs = several_runs(references, options)
    with (
        file_or_stdout(output) as path,
        open_workspace(runs, store, options, jobs=jobs, plugins=plugins()) as workspace,
    ):
        flat_table.export(workspace, path, shape)
    print_warnings(*workspace.runs)
    if output not in (None, "-"):
        cli.note(
            f"Wrote {counted(sum(run.results for run in workspace.runs), 'result')} to {output}"
        )
