import click

from evalkit import Store, cli
from evalkit_plugins.analysis import find_run
from evalkit_plugins.analysis.summary import view as run_view
from evalkit_plugins.terminal.shared import store_option


@click.command()
@click.argument("reference", metavar="RUN")
@store_option
@cli.json_option
def delete(reference: str, store: Store, as_json: bool) -> None:
    """Remove a stored run, named by its id, the start of it, `latest` or `latest~N`."""
    run = find_run(reference, store.runs())
    store.delete(run.id)
    if as_json:
        cli.print_json({"deleted": [run.id]})
    else:
        cli.say(f"Deleted run {run.id} of {run.suite}: {run_view.totals(run)}")
