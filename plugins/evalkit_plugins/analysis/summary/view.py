"""Prints a run's summary."""

from collections.abc import Callable

from evalkit import Run, cli, counted
from evalkit_plugins.analysis.summary.summary import Summary, SystemSummary
from evalkit_plugins.rendering import display

_Figure = tuple[str, Callable[[SystemSummary], str]]

_OUTCOMES: list[_Figure] = [
    ("pass rate", lambda s: display.percent(s.pass_rate)),
    ("95% CI", lambda s: display.percent_range(s.interval)),
    ("passed", lambda s: display.count(s.passed)),
    ("failed", lambda s: display.count(s.failed)),
    ("errors", lambda s: display.count(s.errors)),
    ("unjudged", lambda s: display.count(s.unjudged or None)),
    ("score", lambda s: display.number(s.score)),
]
_USAGE: list[_Figure] = [
    ("cost", lambda s: display.dollars(s.cost)),
    ("tokens", lambda s: display.count(s.tokens)),
    ("p50", lambda s: display.duration(s.latency_p50_ms)),
    ("p95", lambda s: display.duration(s.latency_p95_ms)),
    ("cached", lambda s: display.count(s.cached or None)),
]
_METRICS_PER_TABLE = 6


def totals(run: Run) -> str:
    sizes = (run.results, "result"), (run.cases, "case"), (len(run.systems), "system")
    return display.marked_if_partial(", ".join(counted(*size) for size in sizes), run)


def print_outcomes(summary: Summary) -> None:
    if summary.run.fields:
        cli.say("Fields: " + " ".join(f"{f}={path}" for f, path in summary.run.fields.items()))
    _print_figures(summary, _OUTCOMES)


def print_run(summary: Summary) -> None:
    run = summary.run
    cli.say(f"Run {run.id} of {run.suite}: {totals(run)}", bold=True)
    sources = ", ".join(source.name for source in run.sources[:3])
    if len(run.sources) > 3:
        sources += ", ..."
    cli.say(f"{display.moment(run.time)} UTC, read as {run.format} from {sources}")
    if run.tags:
        cli.say("Tags: " + " ".join(f"{name}={value}" for name, value in run.tags.items()))
    print_outcomes(summary)
    names = sorted({name for system in summary.systems for name in system.metrics})
    for start in range(0, len(names), _METRICS_PER_TABLE):
        _print_figures(
            summary, [_metric(name) for name in names[start : start + _METRICS_PER_TABLE]]
        )
    _print_figures(summary, _USAGE)


def _metric(name: str) -> _Figure:
    return name, lambda system: display.number(system.metrics.get(name))


def _print_figures(summary: Summary, wanted: list[_Figure]) -> None:
    """A table of the systems, without the columns in which nothing is known."""
    columns = [(title, list(map(figure, summary.systems))) for title, figure in wanted]
    known = [(title, cells) for title, cells in columns if set(cells) != {display.UNKNOWN}]
    if known:
        cli.say()
        cli.print_table(
            ["system", *(title for title, _ in known)],
            zip([s.name for s in summary.systems], *(cells for _, cells in known), strict=True),
            right=range(1, len(known) + 1),
        )
