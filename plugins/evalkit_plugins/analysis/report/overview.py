"""All that the page says of the run as a whole. Each list and each text has a bound."""

from collections.abc import Callable, Sequence
from operator import attrgetter
from typing import Any

from attrs import evolve

from evalkit import Run, brief, counted
from evalkit_plugins.analysis.comparison import Comparison, outline
from evalkit_plugins.analysis.comparison.headline import could_have_missed, headline
from evalkit_plugins.analysis.comparison.phrases import signed
from evalkit_plugins.analysis.report.records import ReportData
from evalkit_plugins.analysis.summary import Summary, SystemSummary
from evalkit_plugins.rendering import display
from evalkit_plugins.rendering.outline import Section

Data = dict[str, Any]

_MOST_LINES = 20
_MOST_ROWS = 100
_MOST_OPEN_ROWS = 12
_MOST_METRICS = 12
_MOST_FIGURE_TILES = 2
_WIDTH = 200


def _price(amount: float) -> str:
    """In cents wherever those tell enough, so that a column of prices lines up."""
    return f"${amount:,.2f}" if amount >= 0.1 else display.dollars(amount)


_MEASURES: dict[str, tuple[Callable[[SystemSummary], float | None], Callable[[Any], str]]] = {
    "rate": (lambda s: s.pass_rate, display.percent),
    "score": (lambda s: s.score, display.number),
    "cost": (lambda s: s.cost_per_result and s.cost_per_result * 1000, _price),
    "p50": (lambda s: s.latency_p50_ms, display.duration),
    "p95": (lambda s: s.latency_p95_ms, display.duration),
}


def describe(report: ReportData) -> Data:
    run, found = report.summary.run, report.comparison
    sizes = (run.cases, "case"), (len(run.systems), "system"), (run.results, "result")
    time = f"{display.moment(run.time)} UTC"
    figure = next(iter(report.summary.headlines), None)
    return {
        "suite": brief(report.trend.suite, _WIDTH),
        "byline": [
            f"read {time}" if "time" in run.assumed else time,
            *(counted(*size) for size in sizes),
            *_commit(run),
        ],
        "verdict": _verdict(report.summary, found),
        "figureName": figure and brief(figure, 60),
        "systems": [_system(system, found, figure) for system in report.systems],
        "isLowerBetter": report.is_lower_better,
        "facets": [{"key": facet.key, "values": facet.values} for facet in report.facets],
        "trend": [_moment(summary, report, figure) for summary in report.trend.runs],
        "tables": [
            *map(
                _table,
                _named_table("The producer's figures", report.systems, attrgetter("figures")),
            ),
            *map(_table, outline.sections(evolve(found, cells=[]))),
            *map(_table, _named_table("Metrics", report.systems, SystemSummary.other_metrics)),
            _table(_facts(run, found)),
        ],
    }


def _verdict(summary: Summary, found: Comparison) -> Data:
    run = summary.run
    is_unchecked = found.base is None and all(r.code == "no-checks" for r in found.findings)
    outcomes = f"{run.passed:,} of {counted(run.results, 'result')} passed"
    if not run.passed + run.failed:
        outcomes = f"{counted(run.results, 'result')}, none with a verdict"
    word, _, why = headline(found).partition(": ")
    changes = [f"{pair.name}: {change}" for pair in found.systems for change in pair.changes]
    figures = list(summary.headlines.items())[:_MOST_FIGURE_TILES]
    tiles = [
        *((brief(name, 40), display.number(value)) for name, value in figures),
        ("Pass rate", display.percent(summary.pass_rate))
        if summary.pass_rate is not None
        else ("Score", display.number(summary.score)),
        ("Errors", display.count(run.errors)),
        ("Cost", display.dollars(summary.cost)),
        ("p95 latency", display.duration(summary.latency_p95_ms)),
    ]
    return {
        "kind": found.verdict,
        "isUnchecked": is_unchecked,
        "word": word,
        "headline": outcomes if found.base is None else why,
        "against": found.base and f"{brief(found.candidate, 80)} against {brief(found.base, 80)}",
        "reasons": _lines([reason.message for reason in found.reasons]),
        "notes": _lines([note.message for note in found.notes] + could_have_missed(found))
        + _lines(changes)
        + _lines([f"Warning: {warning.message}" for warning in run.warnings]),
        "tiles": [tile for tile in tiles if tile[1] != display.UNKNOWN],
    }


def _lines(lines: Sequence[str]) -> list[str]:
    shown = [brief(line, 500) for line in lines[:_MOST_LINES]]
    if len(lines) > _MOST_LINES:
        shown.append(f"… and {len(lines) - _MOST_LINES:,} more")
    return shown


def _measures(system: SystemSummary, figure: str | None) -> Data:
    """`figure` names the producer's headline."""
    measures = _MEASURES | {"figure": (lambda s: s.figures.get(figure or ""), display.number)}
    return {
        name: {"value": value, "text": shown(value)}
        for name, (measure, shown) in measures.items()
        if (value := measure(system)) is not None
    }


def _system(system: SystemSummary, found: Comparison, figure: str | None) -> Data:
    pair = next((pair for pair in found.systems if pair.name == system.name), None)
    deltas = pair.deltas if pair else []
    kind = "score" if system.pass_rate is None else "passed"
    delta = next((delta for delta in deltas if delta.kind == kind), None)
    return _measures(system, figure) | {
        "name": brief(system.name, _WIDTH),
        "baseName": brief(pair.base_name if pair else system.name, _WIDTH),
        "interval": system.interval,
        "intervalText": display.percent_range(system.interval),
        "errors": system.errors,
        "change": delta and {"before": delta.before, "text": signed(delta, delta.change)},
    }


def _commit(run: Run) -> list[str]:
    return [
        brief(text, 60) for text in (run.tags.get("branch"), run.tags.get("commit", "")[:7]) if text
    ]


def _moment(summary: Summary, report: ReportData, figure: str | None) -> Data:
    """One run of the trend, with the measures of each of the report's systems."""
    run, by_name = summary.run, {system.name: system for system in summary.systems}
    systems = [by_name.get(system.name) for system in report.systems]
    if len(summary.systems) == len(report.summary.systems) == 1:
        systems = [*summary.systems]
    return {
        "time": display.moment(run.time),
        "label": display.marked_if_partial(" ".join(_commit(run)) or run.id[:8], run),
        "systems": [_measures(system, figure) if system else {} for system in systems],
    }


def _named_table(
    title: str,
    systems: Sequence[SystemSummary],
    values_of: Callable[[SystemSummary], dict[str, float]],
) -> list[Section]:
    values = [values_of(system) for system in systems]
    names = list(dict.fromkeys(name for named in values for name in named))
    shown = names[:_MOST_METRICS]
    rows = [
        (system.name, *(display.number(named.get(name)) for name in shown))
        for system, named in zip(systems, values, strict=True)
    ]
    if names != shown:
        title += f" (the first {len(shown)} of {len(names):,})"
    right = range(1, len(shown) + 1)
    return [Section(title, ("system", *shown), rows, right, is_list=False)] if names else []


def _facts(run: Run, found: Comparison) -> Section:
    facts = [
        ("id", display.marked_if_partial(run.id, run)),
        ("format", f"{run.format} {run.producer_version or ''}"),
        ("read from", ", ".join(source.name for source in run.sources)),
        ("baseline", found.base or "none"),
        *run.tags.items(),
    ]
    return Section("This run", ("fact", "value"), facts)


def _table(section: Section) -> Data:
    header, *rows = (
        [brief(text, _WIDTH) for text in row]
        for row in (section.header, *section.rows[:_MOST_ROWS])
    )
    return {
        "title": section.title,
        "header": header,
        "rows": rows,
        "right": list(section.right),
        "more": len(section.rows) - len(rows),
        "isOpen": not section.is_list and len(rows) <= _MOST_OPEN_ROWS,
    }
