"""Prints a run's summary."""

from collections.abc import Callable, Sequence
from functools import partial

from evalkit import Run, brief, cli, counted
from evalkit_plugins.analysis.summary.summary import Failure, Summary, SystemSummary
from evalkit_plugins.analysis.triage import Group
from evalkit_plugins.rendering import display
from evalkit_plugins.rendering.outline import Section
from evalkit_plugins.terminal.sections import print_causes, print_sections

_Column = tuple[str, Callable[[SystemSummary], str]]

_OUTCOMES: list[_Column] = [
    ("pass rate", lambda s: display.percent(s.pass_rate)),
    ("95% CI", lambda s: display.percent_range(s.interval)),
    ("passed", lambda s: display.count(s.passed)),
    ("failed", lambda s: display.count(s.failed)),
    ("errors", lambda s: display.count(s.errors)),
    ("unjudged", lambda s: display.count(s.unjudged or None)),
    ("score", lambda s: display.number(s.score)),
]
_USAGE: list[_Column] = [
    ("cost", lambda s: display.dollars(s.cost)),
    ("tokens", lambda s: display.count(s.tokens)),
    ("p50", lambda s: display.duration(s.latency_p50_ms)),
    ("p95", lambda s: display.duration(s.latency_p95_ms)),
    ("cached", lambda s: display.count(s.cached or None)),
]
_COLUMNS_PER_TABLE = 6
_MOST_HEADLINES = 12


def totals(run: Run) -> str:
    sizes = (run.results, "result"), (run.cases, "case"), (len(run.systems), "system")
    return display.marked_if_partial(", ".join(counted(*size) for size in sizes), run)


def print_outcomes(summary: Summary) -> None:
    """The producer's headline figures, and how the results came out."""
    _print_fields(summary.run)
    _print_figures(summary, list(summary.headlines)[:_MOST_HEADLINES])
    _print_table(summary, _OUTCOMES)


def print_run(summary: Summary) -> None:
    run = summary.run
    _print_title(run)
    sources = display.listed([source.name for source in run.sources], 3, 200)
    cli.say(f"{display.moment(run.time)} UTC, read as {run.format} from {sources}")
    if run.tags:
        cli.say("Tags: " + " ".join(f"{name}={value}" for name, value in run.tags.items()))
    _print_fields(run)
    names = [name for system in summary.systems for name in system.figures]
    _print_figures(summary, list(dict.fromkeys([*summary.headlines, *names])))
    _print_table(summary, _OUTCOMES)
    _print_metrics(summary)
    _print_table(summary, _USAGE)


def print_failures(summary: Summary, *, whole: bool) -> None:
    """What the failures share, how each system did, and then the failures themselves."""
    run, groups = summary.run, summary.groups or []
    _print_title(run)
    print_causes([(group.summary, group.example_line) for group in groups], whole=whole)
    _print_table(summary, _OUTCOMES)
    for outcome, title in ("failed", "Failed"), ("error", "Errored"):
        print_sections([_failure_section(summary, outcome, title)], whole=whole)
    if not summary.failures:
        cli.say()
        cli.say("Nothing failed." if run.passed else "No result has a verdict.")


def _failure_section(summary: Summary, outcome: str, title: str) -> Section:
    failures = [each for each in summary.failures or () if each.outcome == outcome]
    rows = [
        (f.case, f.system, brief(f.output or "", 100), brief(f.reason or "", 200))
        for f in _varied_first(failures, summary.groups or ())
    ]
    cases = counted(len({failure.case_id for failure in failures}), "case")
    table = display.known_columns(("case", "system", "output", "reason"), rows)
    return Section(f"{title} ({counted(len(failures), 'result')} of {cases})", *table)


def _varied_first(failures: Sequence[Failure], groups: Sequence[Group]) -> list[Failure]:
    """The failures, with repeats of a group or of a cell last, since the list may be cut short."""
    represented = {(m.case_id, m.system) for group in groups for m in group.members[1:]}
    seen = set()
    ranked = []
    for failure in failures:
        cell = failure.case_id, failure.system
        ranked.append(((cell in seen, cell in represented), failure))
        seen.add(cell)
    return [failure for _, failure in sorted(ranked, key=lambda item: item[0])]


def _print_title(run: Run) -> None:
    cli.say(f"Run {run.id} of {run.suite}: {totals(run)}", bold=True)


def _print_fields(run: Run) -> None:
    if run.fields:
        cli.say("Fields: " + " ".join(f"{field}={path}" for field, path in run.fields.items()))


def _print_figures(summary: Summary, names: Sequence[str]) -> None:
    def cell(name: str, system: SystemSummary) -> str:
        return display.number(system.figures.get(name))

    _print_wrapped(summary, [(n, partial(cell, n)) for n in names], "The producer's figures")


def _print_metrics(summary: Summary) -> None:
    def cell(name: str, system: SystemSummary) -> str:
        mean, count = display.number(system.metrics.get(name)), system.metric_counts.get(name)
        is_incomplete = count and count < system.results - system.errors
        return f"{mean} (n={count:,})" if is_incomplete else mean

    names = sorted({name for system in summary.systems for name in system.other_metrics()})
    has_figures = any(system.figures for system in summary.systems)
    caption = "Means of the results' metrics" if has_figures else None
    _print_wrapped(summary, [(n, partial(cell, n)) for n in names], caption)


def _print_wrapped(summary: Summary, columns: Sequence[_Column], caption: str | None) -> None:
    """Spread the columns over several tables, with the caption above the first."""
    for start in range(0, len(columns), _COLUMNS_PER_TABLE):
        part = columns[start : start + _COLUMNS_PER_TABLE]
        _print_table(summary, part, caption if start == 0 else None)


def _print_table(summary: Summary, columns: Sequence[_Column], caption: str | None = None) -> None:
    """A table of the systems, without the columns in which nothing is known."""
    known = [[cell(system) for _, cell in columns] for system in summary.systems]
    titles, cells = display.known_columns([title for title, _ in columns], known)
    if titles:
        cli.say()
        if caption:
            cli.say(f"{caption}:")
        rows = [[system.name, *row] for system, row in zip(summary.systems, cells, strict=True)]
        cli.print_table(["system", *titles], rows, right=range(1, len(titles) + 1))
