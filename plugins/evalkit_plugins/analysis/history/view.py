"""Prints the stored runs, the flaky cases, or one case's history."""

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING

from evalkit import brief, cli
from evalkit_plugins.analysis.history.cases import CaseHistory, CaseOnSystem, Setback
from evalkit_plugins.analysis.summary.summary import Summary
from evalkit_plugins.rendering import display
from evalkit_plugins.terminal.sections import print_diff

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


def print_runs(summaries: Sequence[Summary]) -> None:
    rows = [
        [
            s.run.id,
            display.moment(s.run.time),
            display.marked_if_partial(s.run.suite, s.run),
            *map(display.count, (len(s.run.systems), s.run.cases, s.run.results, s.run.errors)),
            _headline(s),
            *(shown(measure(s)) for measure, shown in _TRENDS.values()),
            _short_tags(s.run.tags),
        ]
        for s in summaries
    ]
    numbers = ["systems", "cases", "results", "errors", "headline", *_TRENDS]
    _print_known(["run", "time (UTC)", "suite", *numbers, "tags"], rows, numbers)
    _print_trends(summaries)


def _headline(summary: Summary) -> str:
    if not summary.headlines:
        return display.UNKNOWN
    name, value = next(iter(summary.headlines.items()))
    return f"{brief(name, 40)} {display.number(value)}"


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


def print_flaky(unstable: Sequence["Flaky"]) -> None:
    if not unstable:
        cli.say("No case is flaky in these runs.")
        return
    rows = [
        [f.case, f.suite, f.system, f"{f.passes}/{f.trials}", f.runs, f.flips, f.mixed_runs]
        for f in unstable
    ]
    header = ["case", "suite", "system", "passed", "runs", "flips", "mixed runs"]
    cli.print_table(header, rows, right=range(3, 7))


def _short_tags(tags: dict[str, str]) -> str:
    return " ".join(f"{n}={value[:7] if n == 'commit' else value}" for n, value in tags.items())


def print_case(followed: CaseHistory) -> None:
    cli.say(f"{followed.case} ({followed.key})", bold=True)
    runs = sorted((seen for s in followed.systems for seen in s.runs), key=lambda seen: seen.time)
    for run, edit in {seen.run: seen.edit for seen in runs if seen.edit}.items():
        cli.say(f"edited in run {run}: {'; '.join(edit)}")
    has_many_suites = len({system.suite for system in followed.systems}) > 1
    for system in followed.systems:
        where = f" in {system.suite}" if has_many_suites else ""
        cli.say()
        cli.say(f"{system.system}{where}: {_status(system)}", bold=True)
        for setback in system.setbacks:
            _print_setback(system, setback)
        _print_results(system)


def _status(system: CaseOnSystem) -> str:
    if not any(seen.trials for seen in system.runs):
        return "has no verdicts"
    if not system.first_broke:
        return "never broke" if any(seen.passes for seen in system.runs) else "never passed"
    if system.broken_since == system.first_broke:
        return f"first broke in run {system.first_broke}, and has not passed since"
    since = f", and has failed since run {system.broken_since}" if system.broken_since else ""
    return f"first broke in run {system.first_broke}{since}"


def _print_setback(system: CaseOnSystem, setback: Setback) -> None:
    tags = next(_short_tags(seen.tags) for seen in system.runs if seen.run == setback.run)
    verb = "broke" if system.first_broke else "got worse"
    cli.say(f"When it {verb}, in run {setback.run}" + (f" ({tags}):" if tags else ":"))
    for change in setback.system_changes or ["its recorded settings did not change"]:
        cli.say(f"  system: {change}")
    if setback.output_before != setback.output:
        print_diff(setback.output_before, setback.output)
    elif setback.output is not None:
        cli.say("  The output was the same as before, so it was graded differently.")
    cli.say()


def _print_results(system: CaseOnSystem) -> None:
    rows = [
        [
            seen.run,
            display.moment(seen.time),
            f"{seen.passes}/{seen.trials}" if seen.trials else display.UNKNOWN,
            display.count(seen.errors or None),
            display.number(seen.score),
            _short_tags(seen.tags),
            brief(seen.output or "", 100),
            brief(seen.reason or "", 200),
            brief("; ".join(seen.system_changes), 100),
        ]
        for seen in reversed(system.runs)
    ]
    numbers = ["trials passed", "errors", "score"]
    texts = ["tags", "output", "reason", "system changed"]
    _print_known(["run", "time (UTC)", *numbers, *texts], rows, numbers)


def _print_known(titles: list[str], rows: Sequence[Sequence[str]], numbers: list[str]) -> None:
    header, known = display.known_columns(titles, rows)
    cli.print_table(header, known, right=[n for n, title in enumerate(header) if title in numbers])
