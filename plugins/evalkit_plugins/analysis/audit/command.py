import math
import sys
from collections.abc import Sequence

import click

from evalkit import Options, Store, cli
from evalkit_plugins.analysis.comparison.commands.view import EXIT_CODES
from evalkit_plugins.rendering.files import spare_inputs
from evalkit_plugins.terminal.sections import all_option
from evalkit_plugins.terminal.shared import print_warnings, store_option, workspace_of


def _reliability(_: click.Context, __: click.Parameter, value: float | None) -> float | None:
    if value is not None and math.isnan(value):  # which FloatRange lets through
        raise click.BadParameter("nan is not between 0 and 1")
    return value


@click.command()
@click.argument("references", metavar="RUN...", nargs=-1, required=True)
@click.option("--metric", metavar="NAME", help="Audit this metric instead of the verdict.")
@click.option("--lower-is-better", is_flag=True, help="A low score or metric is a good one.")
@click.option(
    "--pair-by-position", is_flag=True, help="Join cases that have nothing but their number."
)
@click.option(
    "--fail-under",
    metavar="RELIABILITY",
    type=click.FloatRange(0, 1),
    callback=_reliability,
    help="The least reliability, such as 0.8.",
)
@click.option(
    "--save-reduced", metavar="FILE", help="Write the cases that keep the ranking, as JSONL."
)
@all_option
@cli.reading_options()
@store_option
@cli.json_option
def audit(
    references: Sequence[str],
    metric: str | None,
    lower_is_better: bool,
    pair_by_position: bool,
    fail_under: float | None,
    save_reduced: str | None,
    whole: bool,
    options: Options,
    jobs: int,
    store: Store,
    as_json: bool,
) -> None:
    """Check whether an eval set can tell systems apart.

    With --fail-under, exits 3 if the reliability is lower, and 4 if evidence is missing.
    """
    from evalkit_plugins.analysis import audit as auditing
    from evalkit_plugins.analysis.audit.view import print_audit

    spare_inputs([save_reduced], [*references, str(store)])
    with workspace_of(references, store, options, jobs) as workspace:
        found = auditing.audit(
            workspace,
            metric=metric,
            lower_is_better=lower_is_better,
            pair_by_position=pair_by_position,
        )
    if save_reduced:
        auditing.write_reduced(found, save_reduced)
    for run in workspace.runs:
        print_warnings(run)
    if save_reduced and len(found.reduced.cases) == len(found.cases):
        cli.warn(f"no case could be dropped, so {save_reduced} lists them all")
    verdict = None if fail_under is None else found.verdict(fail_under)
    if as_json:
        cli.print_json(found.as_json() | {"verdict": verdict})
    else:
        print_audit(found, fail_under, whole=whole)
    sys.exit(EXIT_CODES[verdict or "pass"])
