from collections.abc import Sequence

import click

from evalkit import Options, Store, cli, counted
from evalkit_plugins.analysis.comparison import make_baseline, recent_runs, write_baseline
from evalkit_plugins.analysis.comparison.baselines import baseline_warnings
from evalkit_plugins.analysis.workspace import Reference, find_run, open_workspace
from evalkit_plugins.rendering.files import refuse_to_overwrite
from evalkit_plugins.terminal.shared import plugins, print_warnings, several_runs, store_option


@click.command()
@click.argument("references", metavar="[RUN]...", nargs=-1)
@click.option(
    "-o",
    "--output",
    metavar="FILE",
    default="baseline.json",
    show_default=True,
    help="Where to write it.",
)
@click.option(
    "--last",
    metavar="N",
    type=click.IntRange(min=1),
    help="Pool the newest N stored runs of one suite and branch.",
)
@click.option("--suite", metavar="NAME", help="The suite for --last.  [default: the newest run's]")
@click.option(
    "--branch", metavar="NAME", help="The branch for --last.  [default: the newest run's]"
)
@cli.reading_options()
@store_option
@cli.json_option
def baseline(
    references: Sequence[str],
    output: str,
    last: int | None,
    branch: str | None,
    options: Options,
    jobs: int,
    store: Store,
    as_json: bool,
) -> None:
    """Write a baseline file for the gate. Several runs are pooled, to show what is flaky.

    If the files have no timestamps, list them oldest first.

    With --merge, the files are the shards of one run, and each folder is a run of its own.
    With --last, RUN is the stored run from which to count back.
    """
    if not (references or last) or (last and len(references) > 1):
        raise click.UsageError("name some runs, or give --last N and at most one run")
    refuse_to_overwrite([output], [*references, str(store)])
    named: Sequence[Reference] = several_runs(references, options)
    if last:
        stored = store.runs()
        start = stored.index(find_run(references[0], stored)) if references else 0
        named = recent_runs(stored[start:], last, suite=options.suite, branch=branch)
    with open_workspace(named, store, options, jobs=jobs, plugins=plugins()) as workspace:
        made = make_baseline(workspace, newest_cases=bool(last))
    write_baseline(made, output)
    print_warnings(*workspace.runs)
    for warning in baseline_warnings(made, workspace.runs):
        cli.warn(warning)
    if last and len(made.runs) < last:
        cli.warn(f"only {counted(len(made.runs), 'run')} had this suite, branch and systems")
    cases = len(made.tests)
    if as_json:
        cli.print_json({"file": output, "runs": made.runs, "cases": cases, "summary": made.summary})
    else:
        sizes = (cases, "case"), (len(made.systems), "system"), (len(made.runs), "run")
        cli.say(f"Wrote {output}: {', '.join(counted(*size) for size in sizes)}")
