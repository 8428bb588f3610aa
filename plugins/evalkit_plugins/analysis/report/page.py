"""A report as a page. Python chooses the words and figures, and `assets/` draws them."""

from importlib.resources import files

from attrs import frozen

from evalkit import brief
from evalkit_plugins.analysis.comparison.headline import headline
from evalkit_plugins.analysis.report import audit_map, overview, page_rows
from evalkit_plugins.analysis.report.grid import worth_opening
from evalkit_plugins.analysis.report.records import ReportData
from evalkit_plugins.rendering.page_data import inert_json, listed, packed
from evalkit_plugins.rendering.report import Layout

_GRID_SHARE = 0.45
_SPARE_BYTES = 10_000  # for the words on what was left out, which are known only at the end

_STYLES = ("base.css", "verdict.css", "overview.css", "grid.css", "case.css")
_SCRIPTS = (
    "dom.js",
    "address.js",
    "plot.js",
    "charts.js",
    "trend.js",
    "audit.js",
    "cells.js",
    "search.js",
    "filters.js",
    "verdict.js",
    "overview.js",
    "grid.js",
    "diff.js",
    "outputs.js",
    "case.js",
    "main.js",
)


@frozen(kw_only=True)
class Report(ReportData):
    """What is known about a run, in the form that `to_page` takes."""

    def layout(self) -> Layout:
        return Layout(
            title=f"{brief(self.trend.suite, 80)} · {headline(self.comparison)}",
            template=_read("page.html"),
            style=_read(*_STYLES),
            script=_read(*_SCRIPTS),
            data_within=self._data_within,
        )

    def _data_within(self, most_bytes: int) -> tuple[object, list[str]]:
        mapped = audit_map.map_of(self.audit)
        data = overview.describe(self) | {"audit": mapped.data}
        room = most_bytes - _SPARE_BYTES - len(inert_json(data))
        rows = listed(page_rows.rows(self, mapped.spot_of), int(room * _GRID_SHARE))
        wanted = worth_opening(self.rows[: len(rows)])
        details, count = packed(self.details(wanted), room - len(inert_json(rows)))
        left_out = page_rows.left_out(self, len(rows), wanted[count:])
        data |= {"rows": rows, "unlisted": len(self.rows) - len(rows), "details": details}
        return data | {"leftOut": left_out}, left_out


def _read(*names: str) -> str:
    return "\n".join((files(__package__) / "assets" / name).read_text("utf-8") for name in names)
