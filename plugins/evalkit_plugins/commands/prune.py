import sys
from collections.abc import Sequence

import click

from evalkit import EvalkitError, Run, Store, cli, counted, mask
from evalkit_plugins.analysis.history import retention
from evalkit_plugins.analysis.summary import view as run_view
from evalkit_plugins.commands.delete import print_deleted
from evalkit_plugins.rendering import display
from evalkit_plugins.terminal.shared import store_option


@click.command()
@click.option("--keep", metavar="N", type=int, help="Keep the newest N runs of each suite.")
@click.option("--older-than", metavar="DAYS", type=float, help="Remove the runs older than this.")
@click.option("--suite", metavar="NAME", help="Only this suite's runs.")
@click.option("--yes", is_flag=True, help="Remove them without asking.")
@store_option
@cli.json_option
def prune(
    keep: int | None,
    older_than: float | None,
    suite: str | None,
    yes: bool,
    store: Store,
    as_json: bool,
) -> None:
    """Remove old runs, and free their space.

    Give --keep or --older-than. Without --yes, it lists the runs and asks first. With no terminal
    to ask on, it lists them and removes nothing.
    """
    if (keep is None) == (older_than is None):
        raise click.UsageError("give exactly one of --keep and --older-than")

    def confirm(runs: Sequence[Run]) -> bool:
        return yes or _ask(runs, as_json)

    removed = retention.prune(store, keep=keep, older_than=older_than, suite=suite, confirm=confirm)
    print_deleted(removed, as_json)
    if not removed and not as_json:
        cli.say("No runs were removed")


def _ask(runs: Sequence[Run], as_json: bool) -> bool:
    for run in runs:
        line = f"{run.id}  {display.moment(run.time)}  {mask(run.suite)}: {run_view.totals(run)}"
        cli.say(line, err=as_json)
    count = counted(len(runs), "run")
    if not (sys.stdin and sys.stdin.isatty()):
        cause = "nothing was removed, because there is no terminal to confirm on"
        raise EvalkitError(cause, hint=f"Add --yes to remove the {count} listed above.")
    return click.confirm(f"Remove {count}?", err=True)
