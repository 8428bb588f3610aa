import click

from evalkit import Options, Store, brief, cli
from evalkit_plugins.analysis import failures, summarize
from evalkit_plugins.analysis.summary import view as run_view
from evalkit_plugins.terminal.shared import print_warnings, store_option, workspace_of


@click.command()
@click.argument("reference", metavar="RUN", default="latest")
@click.option("--failed", is_flag=True, help="List the failures and errors, with their reasons.")
@cli.reading_options()
@store_option
@cli.json_option
def show(
    reference: str, failed: bool, options: Options, jobs: int, store: Store, as_json: bool
) -> None:
    """Show how each system of a run did. RUN is by default the latest."""
    with workspace_of([reference], store, options, jobs) as workspace:
        run = workspace.run()
        [summary] = summarize(workspace)
        listed = failures(workspace, run) if failed else []
    print_warnings(run)
    if as_json:
        cli.print_json(summary.as_json() | ({"failures": listed} if failed else {}))
        return
    run_view.print_run(summary)
    if listed:
        cli.say()
        rows = [(f.outcome, f.case, f.system, brief(f.reason or "", 300)) for f in listed]
        cli.print_table(["outcome", "case", "system", "reason"], rows)
    elif failed:
        cli.say()
        cli.say("Nothing failed.")
