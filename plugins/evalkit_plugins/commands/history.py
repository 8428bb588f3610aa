import click

from evalkit import Store, cli
from evalkit_plugins.analysis import Summary, open_workspace, summarize
from evalkit_plugins.commands import figures
from evalkit_plugins.commands.shared import store_option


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
@store_option
@cli.json_option
def history(
    suite: str | None, tags: dict[str, str], limit: int | None, store: Store, as_json: bool
) -> None:
    """List the stored runs, newest first."""
    with open_workspace(store=store) as workspace:
        runs = [
            r for r in workspace.runs if suite in (None, r.suite) and tags.items() <= r.tags.items()
        ]
        summaries = summarize(workspace, runs[:limit])
    if as_json:
        cli.print_json({"runs": [summary.as_json() for summary in summaries]})
    elif summaries:
        header = ["run", "time (UTC)", "suite", "systems", "cases", "pass rate", "errors", "tags"]
        cli.print_table(header, map(_row, summaries), right=range(3, 7))
    else:
        cli.note("No runs match." if suite or tags else "No runs yet: try `evalkit ingest FILE`.")


def _row(summary: Summary) -> list[str]:
    run = summary.run
    rates = [system.pass_rate for system in summary.systems if system.pass_rate is not None]
    return [
        run.id,
        figures.moment(run.time),
        run.suite,
        figures.count(len(run.systems)),
        figures.count(run.cases),
        figures.percent(sum(rates) / len(rates) if rates else None),
        figures.count(run.errors),
        " ".join(f"{name}={value}" for name, value in run.tags.items()),
    ]
