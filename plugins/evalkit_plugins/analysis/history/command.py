from typing import Any

import click

from evalkit import cli
from evalkit_plugins.analysis.history import api, view
from evalkit_plugins.terminal.shared import store_option


@click.command()
@click.option("--suite", metavar="NAME", help="Only this suite's runs.")
@click.option(
    "--tag",
    "tags",
    metavar="KEY=VALUE",
    multiple=True,
    callback=cli.pairs,
    help="Only runs with this tag.",
)
@click.option("--limit", metavar="N", type=click.IntRange(min=1), help="Only the newest N runs.")
@click.option(
    "--case", metavar="CASE", help="Follow one case. Give its id, its vars, or part of its name."
)
@click.option("--flaky", is_flag=True, help="List the cases that both pass and fail, worst first.")
@store_option
@cli.json_option
def history(case: str | None, flaky: bool, as_json: bool, **given: Any) -> None:
    """List the stored runs, newest first, with each suite's trend."""
    if case and flaky:
        raise click.UsageError("choose --case or --flaky, not both")
    found = api.history(case=case, flaky=flaky, **given)
    if as_json and found.case:
        cli.print_json(found.case)
    elif as_json and flaky:
        cli.print_json({"flaky": found.flaky})
    elif as_json:
        cli.print_json({"runs": [summary.as_json() for summary in found.summaries]})
    elif not found.runs:
        is_filtered = given["suite"] or given["tags"]
        cli.note("No runs match." if is_filtered else "No runs yet: try `evalkit ingest`.")
    elif found.case:
        view.print_case(found.case)
    elif flaky:
        view.print_flaky(found.flaky)
    else:
        view.print_runs(found.summaries)
