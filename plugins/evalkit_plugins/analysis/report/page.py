"""A report as a page. Python chooses the words and figures, and `assets/` draws them."""

import base64
import hashlib
import html
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from importlib.resources import files
from string import Template

from attrs import frozen

from evalkit import brief, counted
from evalkit_plugins.analysis.comparison.headline import headline
from evalkit_plugins.analysis.report import audit_map, overview
from evalkit_plugins.analysis.report.grid import URGENCY, GridRow, by_priority
from evalkit_plugins.analysis.report.records import ReportData
from evalkit_plugins.rendering.page_data import first_that_fit, inert_json, packed
from evalkit_plugins.rendering.report import Page

_GRID_SHARE = 0.45
_SPARE_BYTES = 10_000  # for the notes on what was left out, which are written last

_STYLES = "base", "verdict", "overview", "grid", "case"
_SCRIPTS = (
    *("dom", "address", "plot", "charts", "trend", "audit", "cells", "search", "filters"),
    *("verdict", "overview", "grid", "diff", "outputs", "case", "main"),
)


@frozen(kw_only=True)
class Report(ReportData):
    def page(self, most_bytes: int) -> Page:
        """Render the page. The report must still be open, since the texts are read now."""
        title = f"{brief(self.trend.suite, 80)} · {headline(self.comparison)}"
        start, end = _html_around_data(title)
        audit, spots = audit_map.map_of(self.audit)
        data = overview.describe(self) | {"audit": audit}
        room = most_bytes - len(start + end) - _SPARE_BYTES - len(inert_json(data))
        rows = first_that_fit(self._rows_for_script(spots), int(room * _GRID_SHARE))
        wanted = by_priority(self.rows[: len(rows)])
        details, count = packed(self.details(wanted), room - len(inert_json(rows)))
        left_out = list(self._left_out(len(rows), wanted[count:]))
        data |= {"rows": rows, "unlisted": len(self.rows) - len(rows)}
        data |= {"details": details, "leftOut": left_out}
        return Page(b"".join([start, inert_json(data), end]), left_out)

    def _rows_for_script(self, spots: Mapping[str, int]) -> Iterator[object]:
        for row in self.rows:
            cells = [cell.for_script for cell in row.cells]
            values = [facet.of_case.get(row.number, ()) for facet in self.facets]
            yield row.id, brief(row.name, 160), cells, values, spots.get(row.id)

    def _left_out(self, in_grid: int, without_texts: Sequence[GridRow]) -> Iterator[str]:
        if len(self.systems) < (systems := len(self.summary.systems)):
            yield (
                f"Of {systems:,} systems, the page shows the {len(self.systems)} with the most "
                "regressions and failures. The verdict covers all of them."
            )
        if unlisted := self.rows[in_grid:]:
            yield (
                f"The grid lists the first {in_grid:,} of {len(self.rows):,} cases. "
                f"It leaves out {_tally(unlisted)}."
            )
        if without_texts:
            yield (
                "The page has room for the inputs and outputs of "
                f"{counted(in_grid - len(without_texts), 'case')}. "
                f"They are left out for {_tally(without_texts)}."
            )


def _tally(rows: Sequence[GridRow]) -> str:
    marks = Counter(mark for row in rows for mark in row.marks)
    found = ", ".join(f"{marks[mark]:,} {mark}" for mark in URGENCY if marks[mark])
    return f"{len(rows):,} ({found or 'none of which broke, failed or errored'})"


def _html_around_data(title: str) -> list[bytes]:
    fields = {"title": html.escape(title)}
    for field, names, extension in ("style", _STYLES, "css"), ("script", _SCRIPTS, "js"):
        fields[field] = "\n".join(_asset(f"{name}.{extension}") for name in names)
        digest = hashlib.sha256(fields[field].encode()).digest()
        fields[f"{field}_hash"] = "sha256-" + base64.b64encode(digest).decode()
    halves = _asset("page.html").split("$data")
    return [Template(half).substitute(fields).encode() for half in halves]


def _asset(name: str) -> str:
    return (files(__package__) / "assets" / name).read_text("utf-8")
