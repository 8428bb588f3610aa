from collections.abc import Sequence

import click

from evalkit import Run, Store, cli, mask
from evalkit_plugins.analysis import find_run
from evalkit_plugins.analysis.summary import view as run_view
from evalkit_plugins.terminal.shared import store_option


@click.command()
@click.argument("references", metavar="RUN...", nargs=-1, required=True)
@store_option
@cli.json_option
def delete(references: Sequence[str], store: Store, as_json: bool) -> None:
    """Remove stored runs, and free their space.

    RUN is an id, the start of one, `latest` or `latest~N`. If any is not found, nothing is removed.
    """
    stored = store.runs()
    runs = {run.id: run for run in (find_run(reference, stored) for reference in references)}
    store.delete_many(list(runs))
    print_deleted(list(runs.values()), as_json)


def print_deleted(runs: Sequence[Run], as_json: bool) -> None:
    if as_json:
        cli.print_json({"deleted": [run.id for run in runs]})
        return
    for run in runs:
        cli.say(f"Deleted run {run.id} of {mask(run.suite)}: {run_view.totals(run)}")
