import os
import sys
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, nullcontext
from typing import Any

import click
from attrs import evolve

import evalkit
from evalkit import EvalkitError, Ingested, IngestReport, Options, Store, cli
from evalkit_plugins.analysis import Summary, open_workspace, summarize
from evalkit_plugins.analysis.summary import view as run_view
from evalkit_plugins.commands.cluster import dask_executor
from evalkit_plugins.rendering import display
from evalkit_plugins.terminal.ci_tags import ci_tags
from evalkit_plugins.terminal.shared import (
    plugins,
    print_warnings,
    store_option,
    tag_option,
    with_stdin,
)

_BYTES_WORTH_A_BAR = 8 << 20


@click.command()
@click.argument("paths", metavar="PATH...", nargs=-1, required=True)
@click.option("--suite", metavar="NAME", help="Group the run with others under this name.")
@tag_option
@click.option("--replace", is_flag=True, help="Replace the run if it is already stored.")
@click.option(
    "--scheduler", metavar="ADDRESS", help="Have this Dask cluster read and store the files."
)
@cli.reading_options()
@store_option
@cli.json_option
def ingest(
    paths: Sequence[str],
    replace: bool,
    scheduler: str | None,
    options: Options,
    jobs: int,
    store: Store,
    as_json: bool,
) -> None:
    """Store the runs in files, folders or standard input (`-`), compressed or not.

    A run is stored whole or not at all. In CI it is tagged with the commit and the branch.
    The same file on the same commit adds nothing.
    """
    summaries: dict[str, Summary] = {}

    def summarize_while_open(landed: Sequence[Ingested]) -> None:
        if landed and (as_json or (len(landed) == 1 and not summaries)):
            runs = [item.run for item in landed]
            with open_workspace(runs, store, only_totals=not as_json) as workspace:
                summaries.update((summary.run.id, summary) for summary in summarize(workspace))

    cluster = dask_executor(scheduler) if scheduler else nullcontext()
    with cluster as executor, _progress_bar() as progress:
        report = evalkit.ingest(
            with_stdin(paths),
            store,
            evolve(options, auto_tags=ci_tags()),
            replace=replace,
            keep_going=True,
            jobs=jobs,
            executor=executor,
            progress=progress,
            on_stored=summarize_while_open,
            plugins=plugins(),
        )
    _report_problems(report)
    if replace and report.runs and not any(item.replaced for item in report.runs):
        cli.warn("nothing was replaced: no stored run has the same file, suite, commit and tags")
    if report.errors:
        for item in report.runs:
            cli.note(f"{item.status}: {item.source} as run {item.run.id}")
        _print_removed(report, cli.note)
        sys.exit(1)
    if not report.runs:
        hint = "A hidden folder, such as .adk or .deepeval, is read only if you name it."
        raise EvalkitError(f"no results were found in {', '.join(paths)}", hint=hint)
    if as_json:
        cli.print_json({
            "runs": [_as_json(item, summaries[item.run.id]) for item in report.runs],
            "skipped": [error.location and error.location.file for error in report.skipped],
        })  # fmt: skip
    elif len(report.runs) == 1:
        [item] = report.runs
        run, is_new = item.run, item.status == "added"
        verb = "Added" if is_new else "Already stored:"
        cli.say(f"{verb} run {run.id} of {run.suite}: {run_view.totals(run)}", bold=True)
        _print_removed(report, cli.say)
        run_view.print_outcomes(summaries[run.id])
        if run.is_undated and not is_new and _was_stored_from_another_file(item):
            cli.note(
                f"{run.sources[0].name} gave the same results, and neither file has a time or a "
                "commit. If this is a new run, give it a tag, such as --tag night=2."
            )
    else:
        _print_runs(report.runs)
        _print_removed(report, cli.say)


def _was_stored_from_another_file(item: Ingested) -> bool:
    return os.path.realpath(item.source) not in [os.path.realpath(s.name) for s in item.run.sources]


def _as_json(item: Ingested, summary: Summary) -> dict[str, Any]:
    warnings = list(item.run.warnings)
    if item.warning:
        warnings.append(item.warning)
    replaced = [{"id": run.id, "suite": run.suite} for run in item.replaced]
    return summary.as_json() | {"status": item.status, "replaced": replaced, "warnings": warnings}


def _print_removed(report: IngestReport, show: Callable[[str], None]) -> None:
    for item in report.runs:
        for run in item.replaced:
            show(f"Removed run {run.id} of {run.suite}: {run_view.totals(run)}")


def _report_problems(report: IngestReport) -> None:
    for plugin in plugins():
        if plugin.error:  # a more generic reader may have taken this plugin's files
            cli.warn(f"plugin {plugin} failed to load: {plugin.error}")
    side_files: defaultdict[str, list[str]] = defaultdict(list)
    for error in report.skipped:
        name = error.location.file if error.location else ""
        if error.code == "part-of-another":
            side_files[error.message].append(name)
        else:
            cli.note(f"skipped: {name}: {error.message}")
    # These were read as parts of other files, and there can be dozens, so long lists are cut.
    for reason, names in side_files.items():
        if len(names) > 3:
            names = [f"{names[0]} and {len(names) - 1} more"]
        for name in names:
            cli.note(f"skipped: {name}: {reason}")
    for item in report.runs:
        if item.warning:
            cli.warn(f"{item.source}: {item.warning.message}")
    for run in {item.run.id: item.run for item in report.runs}.values():
        print_warnings(run)
    for failure in report.errors:
        cli.fail(failure)


def _print_runs(runs: Sequence[Ingested]) -> None:
    totals = ("results", "passed", "failed", "errors")
    rows = []
    for item in runs:
        run = item.run
        counts = [*(getattr(run, total) for total in totals), len(run.systems)]
        rows.append([item.status, run.id, run.suite, *map(display.count, counts), item.source])
    header = ["status", "run", "suite", *totals, "systems", "source"]
    cli.print_table(header, rows, right=range(3, 8))


@contextmanager
def _progress_bar() -> Iterator[Callable[[int, int], None]]:
    bar: Any = None
    with ExitStack() as stack:

        def advance(done: int, total: int) -> None:
            nonlocal bar
            if bar is None and total >= _BYTES_WORTH_A_BAR and sys.stderr.isatty():
                bar = stack.enter_context(
                    click.progressbar(length=total, label="Reading", file=sys.stderr)
                )
            if bar is not None:
                bar.update(done - bar.pos)

        yield advance
