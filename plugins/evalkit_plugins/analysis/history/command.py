from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING

import click

from evalkit import Run, Store, brief, cli
from evalkit_plugins.analysis.history.cases import case_history
from evalkit_plugins.analysis.history.view import print_case, short_tags
from evalkit_plugins.analysis.summary import Summary, summarize
from evalkit_plugins.analysis.workspace import open_workspace
from evalkit_plugins.rendering import display
from evalkit_plugins.terminal.shared import store_option

if TYPE_CHECKING:
    from evalkit_plugins.analysis.history.stability import Flaky

_TREND_RUNS = 30
_MOST_HEADLINES = 3
_Trend = tuple[Callable[[Summary], float | None], Callable[[float | None], str]]
_TRENDS: dict[str, _Trend] = {
    "pass rate": (lambda summary: summary.pass_rate, display.percent),
    "score": (lambda summary: summary.score, display.number),
    "cost": (lambda summary: summary.cost, display.dollars),
    "p95": (lambda summary: summary.latency_p95_ms, display.duration),
}


@click.command()
@click.option("--suite", metavar="NAME", help="Only this suite's runs.")
@click.option(
    "--tag",
    "tags",
    metavar="KEY=VALUE",
    multiple=True,
    callback=cli.pairs,
    help="Only runs with this tag.",
)
@click.option("--limit", metavar="N", type=click.IntRange(min=1), help="Only the newest N runs.")
@click.option(
    "--case", metavar="CASE", help="Follow one case, by its name, a part of it, its id or its vars."
)
@click.option("--flaky", is_flag=True, help="List the flaky cases, worst first.")
@store_option
@cli.json_option
def history(
    suite: str | None,
    tags: dict[str, str],
    limit: int | None,
    case: str | None,
    flaky: bool,
    store: Store,
    as_json: bool,
) -> None:
    """List the stored runs, newest first, with each suite's trend."""
    if case and flaky:
        raise click.UsageError("choose --case or --flaky, not both")

    def choose(runs: list[Run]) -> list[Run]:
        matching = [r for r in runs if suite in (None, r.suite) and tags.items() <= r.tags.items()]
        return matching[:limit]

    with open_workspace(store=store, choose=choose, only_totals=not (case or flaky)) as workspace:
        runs = workspace.runs
        if not runs and not as_json:
            return cli.note(
                "No runs match." if suite or tags else "No runs yet: try `evalkit ingest`."
            )
        if case:
            followed = case_history(workspace, runs, case)
            return cli.print_json(followed) if as_json else print_case(followed)
        if flaky:
            from evalkit_plugins.analysis.history.stability import flaky_cases  # needs NumPy

            unstable = flaky_cases(workspace, runs)
            return cli.print_json({"flaky": unstable}) if as_json else _print_flaky(unstable)
        summaries = summarize(workspace, runs)
    if as_json:
        return cli.print_json({"runs": [summary.as_json() for summary in summaries]})
    _print_runs(summaries)
    return _print_trends(summaries)


def _print_runs(summaries: Sequence[Summary]) -> None:
    known = {n: t for n, t in _TRENDS.items() if any(t[0](s) is not None for s in summaries)}
    headline = ["headline"] if any(summary.headlines for summary in summaries) else []
    rows = [
        [
            s.run.id,
            display.moment(s.run.time),
            display.marked_if_partial(s.run.suite, s.run),
            *map(display.count, (len(s.run.systems), s.run.cases, s.run.results, s.run.errors)),
            *([_headline(s)] if headline else []),
            *(shown(measure(s)) for measure, shown in known.values()),
            short_tags(s.run.tags),
        ]
        for s in summaries
    ]
    counts = ["systems", "cases", "results", "errors"]
    header = ["run", "time (UTC)", "suite", *counts, *headline, *known, "tags"]
    cli.print_table(header, rows, right=range(3, len(header) - 1))


def _headline(summary: Summary) -> str:
    for name, value in summary.headlines.items():
        return f"{brief(name, 40)} {display.number(value)}"
    return display.UNKNOWN


def _headline_trend(name: str) -> _Trend:
    return lambda summary: summary.headlines.get(name), display.number


def _print_trends(summaries: Sequence[Summary]) -> None:
    rows = []
    for suite in dict.fromkeys(summary.run.suite for summary in summaries):
        series = [summary for summary in summaries if summary.run.suite == suite][:_TREND_RUNS]
        headlines = [(n, _headline_trend(n)) for n in series[0].headlines][:_MOST_HEADLINES]
        for name, (measure, shown) in [*headlines, *_TRENDS.items()]:
            values = [measure(summary) for summary in reversed(series)]
            if len(known := [value for value in values if value is not None]) > 1:
                rows.append(
                    [suite, name, shown(known[0]), display.sparkline(values), shown(known[-1])]
                )
    if rows:
        cli.say()
        cli.print_table(["suite", "trend", "oldest", "", "newest"], rows, right=(2, 4))


def _print_flaky(unstable: Sequence["Flaky"]) -> None:
    if not unstable:
        cli.say("No case is flaky in these runs.")
        return
    rows = [
        [f.case, f.suite, f.system, f"{f.passes}/{f.trials}", f.runs, f.flips, f.mixed_runs]
        for f in unstable
    ]
    header = ["case", "suite", "system", "passed", "runs", "flips", "mixed runs"]
    cli.print_table(header, rows, right=range(3, 7))
