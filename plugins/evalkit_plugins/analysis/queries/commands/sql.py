import json
import sys
from typing import Literal, get_args

import click
from arro3.core import Table

from evalkit import Store, cli, rows_of
from evalkit_plugins.analysis.queries import api
from evalkit_plugins.analysis.queries.answers import to_arrow
from evalkit_plugins.analysis.workspace import open_workspace
from evalkit_plugins.terminal.shared import file_or_stdout, store_option

_Shape = Literal["table", "csv", "json"]
_ROWS_PER_PAGE = 2000
"""Each page has its own header and column widths, so that a long answer takes little memory."""


@click.command()
@click.argument("text", metavar="QUERY")
@click.option(
    "--format",
    "shape",
    type=click.Choice(get_args(_Shape)),
    default="table",
    help="How to print the rows.",
)
@click.option("--csv", "as_csv", is_flag=True, help="The same as --format csv.")
@cli.json_option
@store_option
def sql(text: str, shape: _Shape, as_csv: bool, as_json: bool, store: Store) -> None:
    """Query the store, read-only, in DuckDB's SQL. Give `-` to read QUERY from standard input.

    The tables are runs, systems, cases, results, metrics and checks.
    """
    if as_csv and as_json:
        raise click.UsageError("choose --csv or --json, not both")
    text = sys.stdin.read() if text == "-" else text
    if as_csv:
        shape = "csv"
    elif as_json:
        shape = "json"
    if shape == "table":
        with open_workspace(store=store) as opened:
            runs, answer = opened.runs, to_arrow(opened, text, times_as_text=True)
        _print_pages(answer)
    else:
        with file_or_stdout("-") as path:
            runs = api.export(query=text, to=path, format=shape, store=store)
    if not runs:
        cli.warn(f"{store} has no runs, so every table is empty")


def _print_pages(answer: Table) -> None:
    for start in range(0, answer.num_rows or 1, _ROWS_PER_PAGE):
        page = answer.slice(start, min(_ROWS_PER_PAGE, answer.num_rows - start))
        rows = [row.values() for row in rows_of(page.to_batches())]
        numeric = {n for row in rows for n, cell in enumerate(row) if type(cell) in (int, float)}
        cli.print_table(answer.column_names, [list(map(_cell, row)) for row in rows], right=numeric)


def _cell(value: object) -> object:
    if isinstance(value, bool | list | dict):
        return json.dumps(value, ensure_ascii=False, default=str)
    return f"{value:.10g}" if isinstance(value, float) else value
