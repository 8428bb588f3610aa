"""The words and figures at the top of the page."""

from collections import Counter
from collections.abc import Sequence
from typing import Any

from evalkit import Run, brief, counted
from evalkit_plugins.analysis.comparison.headline import could_have_missed, explanation, totals
from evalkit_plugins.analysis.report.records import ReportData
from evalkit_plugins.analysis.summary.summary import Summary
from evalkit_plugins.analysis.triage import Group
from evalkit_plugins.rendering import display
from evalkit_plugins.rendering.outline import VERDICT_WORDS

_MOST_LINES = 20
_MOST_FIGURE_TILES = 2


def describe_verdict(report: ReportData) -> dict[str, Any]:
    run, found = report.summary.run, report.comparison
    is_unchecked = found.base is None and all(r.code == "no-checks" for r in found.findings)
    why = _outcomes(run) if is_unchecked else explanation(found)
    facts = "" if is_unchecked else totals(found)
    reasons = [reason.message for reason in found.reasons if reason.message not in why]
    notes = [note.message for note in found.notes if note.message not in why]
    changes = [f"{pair.name}: {change}" for pair in found.systems for change in pair.changes]
    warnings = [f"Warning: {warning.message}" for warning in run.warnings]
    against = f"{brief(found.candidate, 80)} against {brief(found.base or '', 80)}"
    return {
        "kind": found.verdict,
        "isUnchecked": is_unchecked,
        "word": VERDICT_WORDS[found.verdict],
        "headline": brief(why, 1000),
        "totals": facts or None,
        "against": found.base not in (None, found.candidate) and against,
        "groups": [_group(group, report) for group in found.groups],
        "reasons": _lines(reasons) + _flaky_breaks(report),
        "warnings": _lines(changes) + _lines(warnings),
        "notes": _lines(notes + could_have_missed(found)),
        "counts": Counter(mark for row in report.rows for mark in sorted(row.marks)),
        "tiles": _tiles(report.summary, facts),
    }


def _group(group: Group, report: ReportData) -> dict[str, Any]:
    names = [system.name for system in report.systems]
    what, _, shared = group.summary.partition(": ")
    return {
        "what": what,
        "shared": shared,
        "example": group.example_line,
        "caseId": group.example.case_id,
        "column": names.index(group.example.system) if group.example.system in names else 0,
    }


def _outcomes(run: Run) -> str:
    if run.passed + run.failed:
        return f"{run.passed:,} of {counted(run.results, 'result')} passed"
    return f"{counted(run.results, 'result')}, none with a verdict"


def _tiles(summary: Summary, facts: str) -> list[tuple[str, str]]:
    figures = list(summary.headlines.items())[:_MOST_FIGURE_TILES]
    tiles = [(brief(name, 40), display.number(value)) for name, value in figures]
    name, level = "Pass rate", display.percent(summary.pass_rate)
    if summary.pass_rate is None:
        name, level = "Score", display.number(summary.score)
    # The gate's totals cover only paired cells. Skip the tile if it would seem to contradict them.
    if level in facts or name.lower() not in facts.lower():
        tiles.append((name, level))
    is_partly_priced = any(system.unpriced for system in summary.systems)
    tiles += [
        ("Errors", display.count(summary.run.errors)),
        ("Known cost" if is_partly_priced else "Cost", display.dollars(summary.cost)),
        ("p95 latency", display.duration(summary.latency_p95_ms)),
    ]
    return [tile for tile in tiles if tile[1] != display.UNKNOWN]


def _flaky_breaks(report: ReportData) -> list[str]:
    """A line on the cases that broke only in cells that were already flaky, if there are any."""
    count = sum(
        all("doubted" in cell.marks for cell in row.cells if "broke" in cell.marks)
        for row in report.rows
        if "broke" in row.marks
    )
    if not count:
        return []
    verb = "was" if count == 1 else "were"
    return [f"{counted(count, 'case')} that broke {verb} already flaky in earlier runs"]


def _lines(lines: Sequence[str]) -> list[str]:
    shown = [brief(line, 500) for line in lines[:_MOST_LINES]]
    if len(lines) > _MOST_LINES:
        shown.append(f"… and {len(lines) - _MOST_LINES:,} more")
    return shown
