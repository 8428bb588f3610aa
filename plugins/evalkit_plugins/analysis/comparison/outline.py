"""A comparison as sections, which the terminal and Markdown both lay out."""

from collections.abc import Iterator, Sequence

from evalkit import brief, counted
from evalkit_plugins.analysis.comparison.records import (
    Cell,
    ComparisonData,
    Delta,
    FreshResult,
    Status,
    SystemPair,
)
from evalkit_plugins.analysis.slices import slice_sections
from evalkit_plugins.matching.edits import changed_text
from evalkit_plugins.rendering import display
from evalkit_plugins.rendering.outline import Section

_TITLES: dict[Status, str] = {
    "broke": "Broke",
    "fixed": "Fixed",
    "noisy": "Noisy: each drop is small, or could be chance",
    "errored": "Errored",
    "missing": "No longer graded",
    "known": "Known failures",
}
_FEW = 3
_MOST_STEADY_ROWS = 6


def sections(found: ComparisonData, *, is_brief: bool = False) -> Iterator[Section]:
    """With `is_brief`, what did not clearly change is left out, unless there is little of it."""
    return (section for section in _all_sections(found, is_brief) if section.rows)


def _all_sections(found: ComparisonData, is_brief: bool) -> Iterator[Section]:
    rerun = {(each.case_id, each.system) for each in found.suspects}
    for status, title in _TITLES.items():
        cells = found.having(status)
        if status == "noisy":  # cells that were re-run are listed under "Re-run" instead
            cells = [cell for cell in cells if (cell.case_id, cell.system) not in rerun]
        if not (is_brief and status == "noisy" and found.verdict == "pass" and len(cells) > _FEW):
            yield _cells(title, cells, is_prominent=status in ("broke", "errored"))
    yield _suspects(found)
    yield _cells("Added, and failing", found.added_failing, is_prominent=True)
    if not is_brief:
        yield _cells("Already failing in the baseline", found.failing_on_baseline)
    failing = {cell.key for cell in found.added_failing}
    added = [case for case in found.added if case.key not in failing]
    for title, cases in ("Added", added), ("Removed", found.removed):
        names = [(case.case, case.key) for case in cases]
        yield Section(f"{title} ({counted(len(cases), 'case')})", ("case", "key"), names)
    edits = [(edit.case, change) for edit in found.edited for change in edit.changes]
    title = f"Edited ({counted(len(found.edited), 'case')})"
    yield Section(title, ("case", "edit"), edits, is_prominent=True)
    changes = list(_system_changes(found))
    yield Section("Changed systems", ("system", "change"), changes, is_list=False)
    yield _figures(found, is_brief)
    yield _deltas("Paired change", "measure", _measures(found, is_brief))
    if slices := [(pair, *item) for pair in found.systems for item in pair.slices.items()]:
        yield _deltas(f"By {found.sliced_by}", found.sliced_by or "", slices)
    else:
        yield from slice_sections(found.sliced_by or "", found.slices)


def grades(cell: Cell) -> tuple[str, str]:
    """Before and after, as passes out of trials or as scores."""
    if cell.measure:
        return f"{cell.measure} {display.number(cell.base_score)}", display.number(cell.score)
    if (cell.trials or cell.score is None) and (cell.base_trials or cell.base_score is None):
        return _out_of(cell.base_passes, cell.base_trials), _out_of(cell.passes, cell.trials)
    return display.number(cell.base_score), display.number(cell.score)


def _out_of(passes: int | None, trials: int | None) -> str:
    return f"{passes}/{trials}" if trials else display.UNKNOWN


def _cells(title: str, cells: Sequence[Cell], *, is_prominent: bool = False) -> Section:
    width = 5 if any(cell.reason for cell in cells) else 4
    header = ("case", "system", "before", "after", "reason")[:width]
    rows = [(c.case, c.system, *grades(c), brief(c.reason or "", 300))[:width] for c in cells]
    size = display.cases_and_cells(len({cell.case_id for cell in cells}), len(cells))
    return Section(f"{title} ({size})", header, rows, (2, 3), is_prominent=is_prominent)


def _suspects(found: ComparisonData) -> Section:
    header, rows = ("case", "system", "measure", "base", "this change", "outcome"), []
    for each in found.suspects:
        fresh = _fresh(each.base), _fresh(each.candidate)
        rows.append((each.case or "(every case)", each.system, each.measure, *fresh, each.outcome))
    title = f"Re-run ({len(rows):,})"
    return Section(title, header, rows, (3, 4), is_prominent=found.verdict != "pass")


def _fresh(result: FreshResult | None) -> str:
    if result is None:
        return display.UNKNOWN
    if result.passes is None:
        return f"{display.number(result.mean)} (n={result.trials})"
    return f"{result.passes}/{result.trials}"


def _system_changes(found: ComparisonData) -> Iterator[tuple[str, str]]:
    for pair in found.systems:
        if pair.base_name != pair.name:
            yield pair.name, f"compared with {pair.base_name}"
        for change in pair.changes:
            if change == "prompt changed" and pair.templates:
                change = "prompt: " + changed_text(*pair.templates)
            yield pair.name, change
    yield from ((name, "added") for name in found.added_systems)
    yield from ((name, "missing") for name in found.missing_systems)


def _figures(found: ComparisonData, is_brief: bool) -> Section:
    rows = [
        (pair.name, figure.name, display.number(figure.before), display.number(figure.after))
        for pair in found.systems
        for figure in pair.figures
        if not is_brief or figure.is_headline or figure.is_judged
    ]
    header = "system", "figure", "before", "after"
    return Section("Figures from the producer", header, rows, (2, 3), is_prominent=True)


def _measures(found: ComparisonData, is_brief: bool) -> list[tuple[SystemPair, str, Delta]]:
    rows = [(s, d.measure, d) for s in found.systems for d in s.deltas if _is_informative(s, d)]
    if is_brief and len(rows) > _MOST_STEADY_ROWS:
        has_room = len(found.systems) <= _MOST_STEADY_ROWS
        return [(s, n, d) for s, n, d in rows if d.is_clear or (has_room and d is s.main_delta)]
    return rows


def _is_informative(pair: SystemPair, delta: Delta) -> bool:
    """A score that only repeats the pass rate, or a cost of nothing, is left out."""
    first = pair.deltas[0]
    is_same = (first.before, first.after) == (delta.before, delta.after)
    is_echo = delta.kind == "score" and first.kind == "passed" and is_same
    return not is_echo and not (delta.kind == "cost" and delta.before == delta.after == 0)


def _deltas(title: str, name: str, deltas: Sequence[tuple[SystemPair, str, Delta]]) -> Section:
    rows = []
    for pair, label, delta in deltas:
        bounds = [delta.signed(bound) for bound in delta.interval or ()]
        change, interval = delta.signed(delta.change), " to ".join(bounds) or display.UNKNOWN
        levels = delta.shown(delta.before), delta.shown(delta.after)
        rows.append((pair.name, label, display.count(delta.cases), *levels, change, interval))
    header = ("system", name, "cases", "before", "after", "change", "95% CI")
    return Section(title, header, rows, range(2, 7), is_list=False, is_prominent=True)
