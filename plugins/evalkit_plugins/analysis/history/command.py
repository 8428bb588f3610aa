import click

from evalkit import Run, Store, cli
from evalkit_plugins.analysis.history import view
from evalkit_plugins.analysis.history.cases import case_history
from evalkit_plugins.analysis.summary.summary import summarize
from evalkit_plugins.analysis.workspace import open_workspace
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
def history(
    suite: str | None,
    tags: dict[str, str],
    limit: int | None,
    case: str | None,
    flaky: bool,
    store: Store,
    as_json: bool,
) -> None:
    """List the stored runs, newest first, with each suite's trend."""
    if case and flaky:
        raise click.UsageError("choose --case or --flaky, not both")

    def choose(runs: list[Run]) -> list[Run]:
        matching = [r for r in runs if suite in (None, r.suite) and tags.items() <= r.tags.items()]
        return matching[:limit]

    with open_workspace(store=store, choose=choose, only_totals=not (case or flaky)) as workspace:
        runs = workspace.runs
        if not runs and not as_json:
            return cli.note(
                "No runs match." if suite or tags else "No runs yet: try `evalkit ingest`."
            )
        if case:
            followed = case_history(workspace, runs, case)
            return cli.print_json(followed) if as_json else view.print_case(followed)
        if flaky:
            from evalkit_plugins.analysis.history.stability import flaky_cases  # needs NumPy

            unstable = flaky_cases(workspace, runs)
            return cli.print_json({"flaky": unstable}) if as_json else view.print_flaky(unstable)
        summaries = summarize(workspace, runs)
    if as_json:
        return cli.print_json({"runs": [summary.as_json() for summary in summaries]})
    return view.print_runs(summaries)
