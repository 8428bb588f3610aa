import click
from attrs import evolve

from evalkit import Options, Store, cli
from evalkit_plugins.analysis import comparison
from evalkit_plugins.analysis.comparison import Policy
from evalkit_plugins.analysis.comparison.commands.view import policy_options, print_comparison
from evalkit_plugins.terminal.sections import all_option
from evalkit_plugins.terminal.shared import plugins, print_warnings, store_option, with_stdin


@click.command()
@click.argument("base")
@click.argument("candidate", required=False)
@click.option("--diff", is_flag=True, help="Show the outputs before and after.")
@click.option("--by", metavar="KEY", help="Slice the change by a key of the tests' metadata.")
@all_option
@cli.reading_options()
@policy_options
@store_option
@cli.json_option
def compare(
    base: str,
    candidate: str | None,
    diff: bool,
    by: str | None,
    whole: bool,
    policy: Policy,
    options: Options,
    jobs: int,
    store: Store,
    as_json: bool,
) -> None:
    """Show what broke and what was fixed between two runs. BASE may be a baseline file.

    With one run, compare two of its systems: name them with --pair, unless it has just two.
    """
    references = with_stdin([base, candidate] if candidate else [base])
    with comparison.open_comparison(
        references[0], references[-1], store, options, jobs=jobs, plugins=plugins()
    ) as (workspace, baseline, run):
        if not candidate and not policy.pairs:
            policy = evolve(policy, pairs=[comparison.two_systems(run)])
        found = comparison.compare(workspace, baseline, run, policy, by=by, outputs=diff)
    for each in workspace.runs:
        print_warnings(each)
    if as_json:
        cli.print_json(found.as_json())
    else:
        print_comparison(found, with_diffs=diff, whole=whole)
