import sys
from collections.abc import Sequence
from pathlib import PurePath
from typing import Any

import click

from evalkit import Options, Store, cli, counted
from evalkit_plugins import analysis
from evalkit_plugins.rendering.files import spare_inputs
from evalkit_plugins.terminal.shared import file_or_stdout, store_option, workspace_of

_FORMATS = ("jsonl", "csv", "parquet", "json")


@click.command()
@click.argument("references", metavar="RUN...", nargs=-1, required=True)
@click.option("-o", "--output", metavar="FILE", help="Write here instead of to standard output.")
@click.option(
    "--format",
    "shape",
    type=click.Choice(_FORMATS),
    help="What to write.  [default: by the file's ending, else jsonl]",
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
    """Write runs as one flat table, with a row for each result."""
    spare_inputs([output], [*references, str(store)])
    ending = PurePath(output or "").suffix.lower().lstrip(".")
    shape = shape or (ending if ending in _FORMATS else "jsonl")
    if shape == "parquet" and output in (None, "-") and sys.stdout.isatty():
        raise click.UsageError("Parquet is not text: name a file with -o")
    with (
        file_or_stdout(output) as path,
        workspace_of(references, store, options, jobs) as workspace,
    ):
        analysis.export(workspace, path, shape)
    if output not in (None, "-"):
        cli.note(
            f"Wrote {counted(sum(run.results for run in workspace.runs), 'result')} to {output}"
        )
