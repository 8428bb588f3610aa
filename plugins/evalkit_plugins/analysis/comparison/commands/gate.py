import sys

import click

from evalkit import Options, Store, cli
from evalkit_plugins.analysis import comparison
from evalkit_plugins.analysis.comparison import Policy
from evalkit_plugins.analysis.comparison.commands.options import gate_options, run_and_baseline
from evalkit_plugins.analysis.comparison.commands.view import (
    EXIT_CODES,
    policy_options,
    print_comparison,
    write_summaries,
)
from evalkit_plugins.rendering.files import spare_inputs
from evalkit_plugins.terminal.sections import all_option
from evalkit_plugins.terminal.shared import plugins, print_warnings, store_option


@click.command()
@click.argument("reference", metavar="RUN")
@gate_options
@click.option("--markdown", metavar="FILE", help="Write a summary for a pull request.")
@click.option("--junit", metavar="FILE", help="Write JUnit XML.")
@all_option
@cli.reading_options()
@policy_options
@store_option
@cli.json_option
def gate(
    reference: str,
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

    Exits 0 if it passes, 3 if it fails, and 4 if evidence is missing.
    """
    spare_inputs([markdown, junit], [reference, baseline, str(store)])
    candidate, base = run_and_baseline(reference, baseline)
    with comparison.open_comparison(
        base, candidate, store, options, jobs=jobs, plugins=plugins()
    ) as (workspace, against, run):
        found = comparison.compare(workspace, against, run, policy, every_cell=bool(junit))
    write_summaries(found, markdown, junit)
    print_warnings(run)
    if as_json:
        cli.print_json(found.as_json())
    else:
        print_comparison(found, whole=whole)
    sys.exit(EXIT_CODES[found.verdict])
