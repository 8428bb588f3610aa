import sys
from collections.abc import Sequence

import click

from evalkit import Options, Store, cli
from evalkit_plugins.analysis.comparison import Policy, api
from evalkit_plugins.analysis.comparison.commands.options import gate_options, run_and_baseline
from evalkit_plugins.analysis.comparison.commands.view import (
    policy_options,
    print_comparison,
    write_summaries,
)
from evalkit_plugins.rendering.files import refuse_to_overwrite
from evalkit_plugins.terminal.sections import all_option
from evalkit_plugins.terminal.shared import plugins, print_warnings, store_option
from evalkit_plugins.terminal.verdicts import EXIT_CODES


@click.command()
@click.argument("references", metavar="RUN...", nargs=-1, required=True)
@gate_options
@click.option("--markdown", metavar="FILE", help="Write a summary for a pull request.")
@click.option("--junit", metavar="FILE", help="Write JUnit XML.")
@all_option
@cli.reading_options()
@policy_options
@store_option
@cli.json_option
def gate(
    references: Sequence[str],
    baseline: str | None,
    markdown: str | None,
    junit: str | None,
    whole: bool,
    policy: Policy,
    options: Options,
    jobs: int,
    store: Store,
    as_json: bool,
) -> None:
    """Check a run against a baseline and thresholds.

    With --merge, several paths are the shards of one run.
    Exits 0 if it passes, 3 if it fails, and 4 if evidence is missing.
    """
    refuse_to_overwrite([markdown, junit], [*references, baseline, str(store)])
    found = api.gate(
        *run_and_baseline(references, baseline, options),
        every_cell=bool(junit),
        policy=policy,
        store=store,
        options=options,
        jobs=jobs,
        plugins=plugins(),
    ).reworded(cli.with_flags)
    write_summaries(found, markdown, junit)
    print_warnings(*found.runs)
    if as_json:
        cli.print_json(found.as_json())
    else:
        print_comparison(found, whole=whole)
    sys.exit(EXIT_CODES[found.verdict])
