import os
from collections.abc import Sequence

import click

from evalkit import Options, Store, cli
from evalkit_plugins.analysis.comparison import Policy, api
from evalkit_plugins.analysis.comparison.baseline_file import is_baseline
from evalkit_plugins.analysis.comparison.commands.options import policy_options
from evalkit_plugins.analysis.comparison.commands.view import print_comparison
from evalkit_plugins.terminal.sections import all_option, by_option
from evalkit_plugins.terminal.shared import (
    one_run,
    plugins,
    print_warnings,
    store_option,
    with_gate_flags,
    with_stdin,
)


@click.command()
@click.argument("base")
@click.argument("references", metavar="[RUN]...", nargs=-1)
@click.option("--diff", is_flag=True, help="Show the outputs before and after.")
@by_option
@all_option
@cli.reading_options()
@policy_options
@store_option
@cli.json_option
def compare(
    base: str,
    references: Sequence[str],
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

    With one run, compare two of its systems or providers: --pair names them, if it has more.
    With --merge, several paths after a baseline, a folder or a stored run are the shards of RUN.
    """
    if len(references) > 1 and options.merge and os.path.isfile(base) and not is_baseline(base):
        raise click.UsageError(
            f"it is unclear where BASE ends and RUN begins, since {base} could be a shard too; "
            "put each run's shards in a folder, or run "
            "`evalkit gate SHARDS --merge --baseline BASE`"
        )
    found = api.compare(
        with_stdin([base, *references])[0],
        one_run(references, options) if references else None,
        by=by,
        outputs=diff,
        every_cell=False,
        policy=policy,
        store=store,
        options=options,
        jobs=jobs,
        plugins=plugins(),
    ).reworded(with_gate_flags)
    print_warnings(*found.runs)
    if as_json:
        cli.print_json(found.as_json())
    else:
        print_comparison(found, with_diffs=diff, whole=whole)
