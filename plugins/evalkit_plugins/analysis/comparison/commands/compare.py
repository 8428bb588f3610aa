import os
from collections.abc import Sequence
from typing import Any

import click

from evalkit import Options, cli
from evalkit_plugins.analysis.comparison import api
from evalkit_plugins.analysis.comparison.baseline_file import is_baseline
from evalkit_plugins.analysis.comparison.commands.options import policy_options, threshold_options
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


@click.command(cls=cli.InheritingCommand, inherits="gate")
@click.argument("base")
@click.argument("references", metavar="[RUN]...", nargs=-1)
@click.option("--diff", is_flag=True, help="Show the outputs before and after.")
@by_option
@all_option
@threshold_options
@cli.reading_options()
@policy_options
@store_option
@cli.json_option
def compare(
    base: str,
    references: Sequence[str],
    diff: bool,
    whole: bool,
    options: Options,
    as_json: bool,
    **given: Any,
) -> None:
    """Show what broke and what was fixed between two runs. BASE may be a baseline file.

    The verdict is the gate's, with the settings in [gate], but the exit code is always 0.

    Given one run, it compares its second system with its first. --pair OLD=NEW chooses others.
    With --merge, RUN may be several shards. BASE must then be a baseline, a folder or a stored run.
    """
    if len(references) > 1 and options.merge and os.path.isfile(base) and not is_baseline(base):
        raise click.UsageError(
            f"it is unclear where BASE ends and RUN begins, since {base} could be a shard too; "
            "put each run's shards in a folder, or run "
            "`evalkit gate SHARDS --merge --baseline BASE`"
        )
    before = with_stdin([base, *references])[0]
    run = one_run(references, options) if references else None
    found = api.compare(
        before, run, outputs=diff, every_cell=False, options=options, plugins=plugins(), **given
    ).reworded(with_gate_flags)
    print_warnings(*found.runs)
    if as_json:
        cli.print_json(found.as_json())
    else:
        print_comparison(found, with_diffs=diff, whole=whole)
