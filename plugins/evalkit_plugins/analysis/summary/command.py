from collections.abc import Sequence
from typing import Any

import click

from evalkit import Options, cli
from evalkit_plugins.analysis.slices import slice_sections
from evalkit_plugins.analysis.summary import view
from evalkit_plugins.analysis.summary.api import summarize
from evalkit_plugins.mapping.reader import as_toml
from evalkit_plugins.terminal.sections import all_option, by_option, print_sections
from evalkit_plugins.terminal.shared import one_run, plugins, print_warnings, store_option


@click.command()
@click.argument("references", metavar="[RUN]...", nargs=-1)
@click.option("--failed", is_flag=True, help="List the failures and errors, and what they share.")
@by_option
@all_option
@click.option(
    "--toml",
    metavar="NAME",
    help="Print how the fields were read, as a format for evalkit.toml.",
)
@cli.reading_options()
@store_option
@cli.json_option
def show(
    references: Sequence[str],
    failed: bool,
    by: str | None,
    whole: bool,
    toml: str | None,
    options: Options,
    as_json: bool,
    **given: Any,
) -> None:
    """Show how each system of a run did. RUN defaults to `latest`.

    With --merge, several paths are the shards of one run.
    """
    run = one_run(references or ["latest"], options)
    summary = summarize(run, failures=failed, by=by, options=options, plugins=plugins(), **given)
    print_warnings(summary.run)
    if toml is not None:
        mapping = Options(mapping=summary.run.fields).mapping
        if mapping.keys().isdisjoint(("case", "input", "vars", "prompt")):
            raise click.ClickException(f"--toml is for your own formats, not {summary.run.format}")
        for line in as_toml(toml, mapping, [system.name for system in summary.systems]):
            cli.say(line)
        return
    if as_json:
        cli.print_json(summary.as_json())
        return
    if failed:
        view.print_failures(summary, whole=whole)
    else:
        view.print_run(summary)
    if by:
        print_sections(slice_sections(by, summary.slices or ()), whole=whole)
