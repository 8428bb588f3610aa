"""What the page says about the run as a whole. Every list and text is limited in length."""

from collections.abc import Callable, Sequence
from operator import attrgetter
from typing import Any

from attrs import evolve

from evalkit import Run, brief, counted
from evalkit_plugins.analysis.comparison import Comparison, outline
from evalkit_plugins.analysis.history.stability import outages
from evalkit_plugins.analysis.report.records import ReportData
from evalkit_plugins.analysis.report.system_names import short_names
from evalkit_plugins.analysis.report.verdict import describe_verdict
from evalkit_plugins.analysis.statistics import is_surge
from evalkit_plugins.analysis.summary.summary import SystemSummary
from evalkit_plugins.rendering import display
from evalkit_plugins.rendering.outline import Section

Data = dict[str, Any]

_MOST_ROWS = 100
_MOST_OPEN_ROWS = 12
_MOST_METRICS = 12
_WIDTH, _SHORT_WIDTH = 200, 30


def _price(amount: float) -> str:
    """Two decimals from 10 cents up, so that a column of prices lines up."""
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
    sizes = (len(report.rows), "case"), (len(run.systems), "system"), (run.results, "result")
    time = f"{display.moment(run.time)} UTC"
    figure = next(iter(report.summary.headlines), None)
    sections = [
        *_named_table("The producer's figures", report.systems, attrgetter("figures")),
        *outline.sections(evolve(found, cells=[])),
        *_named_table("Metrics", report.systems, SystemSummary.other_metrics),
        _facts(run, found),
    ]
    return {
        "suite": brief(report.trend.suite, _WIDTH),
        "byline": [
            f"read {time}" if "time" in run.assumed else time,
            *(counted(*size) for size in sizes),
            *_commit(run),
        ],
        "verdict": describe_verdict(report),
        "figureName": figure and brief(figure, 60),
        "systems": _systems(report, figure),
        "hasBaselineFile": report.has_baseline_file,
        "isLowerBetter": report.is_lower_better,
        "facets": [{"key": facet.key, "values": facet.values} for facet in report.facets],
        "trend": _trend(report, figure),
        "tables": list(map(_table, sections)),
    }


def _measures(system: SystemSummary, figure: str | None) -> Data:
    """A system's numbers, each with its text. `figure` names the producer's headline figure."""
    measures = _MEASURES | {"figure": (lambda s: s.figures.get(figure or ""), display.number)}
    return {
        name: {"value": value, "text": shown(value)}
        for name, (measure, shown) in measures.items()
        if (value := measure(system)) is not None
    }


def _systems(report: ReportData, figure: str | None) -> list[Data]:
    names = [system.name for system in report.systems]
    labels = zip(short_names(names, _WIDTH), short_names(names, _SHORT_WIDTH), strict=True)
    return [
        _system(system, report.comparison, figure) | {"name": name, "short": short}
        for system, (name, short) in zip(report.systems, labels, strict=True)
    ]


def _system(system: SystemSummary, found: Comparison, figure: str | None) -> Data:
    pair = next((pair for pair in found.systems if pair.name == system.name), None)
    deltas = pair.deltas if pair else []
    kind = "score" if system.pass_rate is None else "passed"
    delta = next((delta for delta in deltas if delta.kind == kind), None)
    return _measures(system, figure) | {
        "baseName": pair and pair.base_name != system.name and brief(pair.base_name, 60),
        "interval": system.interval,
        "intervalText": display.percent_range(system.interval),
        "errors": system.errors,
        "hasManyErrors": is_surge(system.errors, system.results, 0),
        "results": system.results,
        "unpriced": system.unpriced,
        "change": delta and {"before": delta.before, "text": delta.signed(delta.change)},
    }


def _commit(run: Run) -> list[str]:
    """The run's branch and short commit, as far as they are known."""
    texts = run.tags.get("branch"), run.tags.get("commit", "")[:7]
    return [brief(text, 60) for text in texts if text]


def _trend(report: ReportData, figure: str | None) -> list[Data]:
    """Each run, with the measures of each of the report's systems."""
    trend = report.trend
    columns = [_system_trend(report, system.name, figure) for system in report.systems]
    runs = [summary.run for summary in trend.runs]
    return [
        {
            "name": display.marked_if_partial(trend.names[run.id], run),
            "time": display.moment(run.time),
            "label": " ".join(_commit(run)) or run.id[:8],
            "systems": [column.get(run.id, {}) for column in columns],
        }
        for run in runs
    ]


def _system_trend(report: ReportData, name: str, figure: str | None) -> dict[str, Data]:
    """One system's measures, by run id. A suite's only system is followed even if renamed."""
    seen = {
        summary.run.id: system
        for summary in report.trend.runs
        for system in summary.systems
        if system.name == name or len(summary.systems) == len(report.summary.systems) == 1
    }
    down = outages([s.errors for s in seen.values()], [s.results for s in seen.values()])
    points = {}
    for step, (run_id, system) in enumerate(seen.items()):
        points[run_id] = _measures(system, figure)
        if step in down:
            points[run_id]["outage"] = {"errors": system.errors, "results": system.results}
        elif (run_id, name) in report.trend.outliers:
            points[run_id]["isOutlier"] = True
    return points


def _named_table(
    title: str,
    systems: Sequence[SystemSummary],
    values_of: Callable[[SystemSummary], dict[str, float]],
) -> list[Section]:
    values = [values_of(system) for system in systems]
    names = list(dict.fromkeys(name for named in values for name in named))
    if not names:
        return []
    shown = names[:_MOST_METRICS]
    rows = [
        (system.name, *(display.number(named.get(name)) for name in shown))
        for system, named in zip(systems, values, strict=True)
    ]
    if names != shown:
        title += f" (the first {len(shown)} of {len(names):,})"
    right = range(1, len(shown) + 1)
    return [Section(title, ("system", *shown), rows, right, is_list=False)]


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
