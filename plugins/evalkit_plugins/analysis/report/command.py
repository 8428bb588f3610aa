import click

from evalkit import Options, Store, cli
from evalkit_plugins.analysis.comparison import Policy, outline
from evalkit_plugins.analysis.comparison.commands.options import gate_options, run_and_baseline
from evalkit_plugins.analysis.comparison.commands.view import policy_options
from evalkit_plugins.analysis.report import open_report
from evalkit_plugins.rendering.files import spare_inputs, write_whole
from evalkit_plugins.rendering.report import to_page
from evalkit_plugins.terminal.shared import file_or_stdout, plugins, print_warnings, store_option


@click.command(cls=cli.InheritingCommand, inherits="gate")
@click.argument("reference", metavar="RUN", default="latest")
@click.option(
    "-o",
    "--output",
    metavar="FILE",
    default="report.html",
    help="Where to write, or - for standard output.  [default: report.html]",
)
@click.option("--suite", metavar="NAME", help="The suite of a file, by which its trend is found.")
@gate_options
@cli.reading_options()
@policy_options
@store_option
def report(
    reference: str,
    output: str,
    baseline: str | None,
    policy: Policy,
    options: Options,
    jobs: int,
    store: Store,
) -> None:
    """Write a run as one HTML page that works offline. RUN is by default the latest.

    The verdict is the gate's, with the settings in [gate], but the exit code is 0 whatever it is.
    """
    spare_inputs([output], [reference, baseline, str(store)])
    run, base = run_and_baseline(reference, baseline)
    with open_report(run, base, policy, store, options, jobs=jobs, plugins=plugins()) as gathered:
        page = to_page(gathered)
    with file_or_stdout(output) as path:
        write_whole(path, page.html)
    print_warnings(gathered.summary.run)
    if output != "-":
        cli.note(f"Wrote {output}. {outline.headline(gathered.comparison)}")
    for omission in page.left_out:
        cli.note(omission)
