"""Fits a report's data, style and script into one file of bounded size."""

import base64
import hashlib
import html
from importlib.resources import files
from string import Template

from attrs import frozen

from evalkit import brief
from evalkit_plugins.analysis.comparison import outline
from evalkit_plugins.analysis.report import Report, worth_opening
from evalkit_plugins.rendering.report import audit_map, cases, overview, packing

MOST_BYTES = 14_000_000
_GRID_SHARE = 0.45
_SPARE_BYTES = 10_000  # for the words on what was left out, which are known only at the end

_STYLES = ("base.css", "overview.css", "grid.css", "case.css")
_SCRIPTS = (
    "dom.js",
    "plot.js",
    "charts.js",
    "audit.js",
    "overview.js",
    "cells.js",
    "grid.js",
    "diff.js",
    "outputs.js",
    "case.js",
    "main.js",
)


@frozen
class Page:
    html: bytes
    left_out: list[str]
    """What did not fit, in the page's own words."""


def to_page(report: Report, most_bytes: int = MOST_BYTES) -> Page:
    """Call it while the report is open."""
    mapped = audit_map.map_of(report.audit)
    data = overview.describe(report) | {"audit": mapped.data}
    room = most_bytes - _SPARE_BYTES - len(_fill(report, data))
    rows = packing.listed(cases.rows(report, mapped.spot_of), int(room * _GRID_SHARE))
    wanted = worth_opening(report.rows[: len(rows)])
    details, count = packing.packed(report.details(wanted), room - len(packing.inert_json(rows)))
    left_out = cases.left_out(report, len(rows), wanted[count:])
    data |= {"rows": rows, "details": details, "leftOut": left_out}
    return Page(_fill(report, data), left_out)


def _fill(report: Report, data: object) -> bytes:
    style, script = _read(*_STYLES), _read(*_SCRIPTS)
    headline = outline.headline(report.comparison)
    return (
        Template(_read("page.html"))
        .substitute(
            title=html.escape(f"{brief(report.trend.suite, 80)} · {headline}"),
            style=style,
            style_hash=_hash(style),
            script=script,
            script_hash=_hash(script),
            data=packing.inert_json(data).decode(),
        )
        .encode()
    )


def _read(*names: str) -> str:
    return "\n".join((files(__package__) / "assets" / name).read_text("utf-8") for name in names)


def _hash(text: str) -> str:
    return "sha256-" + base64.b64encode(hashlib.sha256(text.encode()).digest()).decode()
