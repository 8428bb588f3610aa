import os
import sys
from collections.abc import Sequence

import click

from evalkit import Options, Store, cli
from evalkit_plugins.analysis.comparison import Policy, compare, open_comparison
from evalkit_plugins.analysis.comparison.commands.options import (
    gate_options,
    policy_options,
    run_and_baseline,
)
from evalkit_plugins.analysis.comparison.commands.view import (
    print_comparison,
    write_page,
    write_summaries,
)
from evalkit_plugins.analysis.comparison.confirmation.harness import reruns_of
from evalkit_plugins.analysis.comparison.confirmation.shell import DEFAULT_TIMEOUT, ShellCommand
from evalkit_plugins.rendering.files import refuse_to_overwrite
from evalkit_plugins.rendering.report import to_page
from evalkit_plugins.terminal.sections import all_option, by_option
from evalkit_plugins.terminal.shared import plugins, print_warnings, store_option, usage_errors
from evalkit_plugins.terminal.verdicts import EXIT_CODES


def _not_stdout(_: click.Context, __: click.Parameter, file: str | None) -> str | None:
    if file == "-":
        raise click.BadParameter("it takes a file, since the report is on stdout")
    return file


def _file_option(flag: str, help: str) -> cli.Decorator:
    return click.option(flag, metavar="FILE", callback=_not_stdout, help=help)


@click.command()
@click.argument("references", metavar="RUN...", nargs=-1, required=True)
@gate_options
@click.option(
    "--rerun",
    metavar="CMD",
    help="A shell command that makes fresh trials of the cases that look worse.",
)
@click.option("--rerun-base", metavar="CMD", help="Like --rerun, for the base branch.")
@click.option(
    "--max-rerun-calls",
    metavar="N",
    type=click.IntRange(min=0),
    help="Maximum number of fresh trials. Cases still in doubt then fail.  "
    "[default: 8 times the run's results, and at least 400]",
)
@click.option(
    "--rerun-timeout",
    metavar="SECONDS",
    type=click.FloatRange(min=0, min_open=True),
    default=DEFAULT_TIMEOUT,
    help=f"How long each re-run may take.  [default: {DEFAULT_TIMEOUT:g}]",
)
@_file_option("--html", "Write the HTML report, with the outcome of any re-runs.")
@_file_option("--markdown", "Write a summary for a pull request.")
@_file_option("--junit", "Write JUnit XML.")
@by_option
@all_option
@cli.reading_options()
@policy_options
@store_option
@cli.json_option
def gate(
    references: Sequence[str],
    baseline: str | None,
    rerun: str | None,
    rerun_base: str | None,
    max_rerun_calls: int | None,
    rerun_timeout: float,
    html: str | None,
    markdown: str | None,
    junit: str | None,
    by: str | None,
    whole: bool,
    policy: Policy,
    options: Options,
    jobs: int,
    store: Store,
    as_json: bool,
) -> None:
    """Check a run against a baseline and thresholds.

    With --rerun, fresh trials decide whether what looks worse is flaky or broken.
    With --merge, several paths are the shards of one run.
    Exits 0 if it passes, 3 if it fails, and 4 if evidence is missing.
    """
    refuse_to_overwrite([markdown, junit, html], [*references, baseline, str(store)])
    command, base_command = (
        ShellCommand(text, os.environ, rerun_timeout, sys.stderr) if text else None
        for text in (rerun, rerun_base)
    )
    with usage_errors():
        reruns = reruns_of(
            command,
            base_command,
            max_rerun_calls=max_rerun_calls,
            progress=cli.note,
            options=options,
            plugins=plugins(),
        )
    run, base = run_and_baseline(references, baseline, options)
    opening = open_comparison(base, run, store, options, jobs=jobs, plugins=plugins())
    with opening as (workspace, before, after):
        found = compare(
            workspace, before, after, policy, by=by, every_cell=bool(junit or html), reruns=reruns
        )
        if html:
            from evalkit_plugins.analysis.report.contents import report_of

            report = report_of(workspace, before, after, found, policy, store)
            write_page(to_page(report.reworded(cli.with_flags)), html)
    found = found.reworded(cli.with_flags)
    write_summaries(found, markdown, junit)
    print_warnings(*found.runs)
    if as_json:
        cli.print_json(found.as_json())
    else:
        print_comparison(found, whole=whole)
    sys.exit(EXIT_CODES[found.verdict])
