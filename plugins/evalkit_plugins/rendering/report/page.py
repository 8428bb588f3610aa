"""Fits a report's data, style and script into one file of bounded size."""

import base64
import hashlib
import html
from collections.abc import Iterable
from importlib.resources import files
from string import Template

import msgspec
from attrs import frozen

from evalkit import brief
from evalkit_plugins.analysis.report import Report
from evalkit_plugins.rendering import outline
from evalkit_plugins.rendering.report import cases, overview

MOST_BYTES = 14_000_000
_GRID_SHARE = 0.45
_SPARE_BYTES = 10_000  # for the words on what was left out, which are known only at the end

_STYLES = ("base.css", "overview.css", "cases.css")
_SCRIPTS = ("dom.js", "plot.js", "charts.js", "overview.js", "grid.js", "diff.js", "case.js", "main.js")


@frozen
class Page:
    html: bytes
    left_out: list[str]
    """What did not fit, in the page's own words."""


def to_page(report: Report, most_bytes: int = MOST_BYTES) -> Page:
    """Call it while the report's workspace is open."""
    data = overview.describe(report)
    room = most_bytes - _SPARE_BYTES - len(_fill(report, data))
    rows, used = _as_many_as_fit(cases.rows(report), int(room * _GRID_SHARE))
    details, _ = _as_many_as_fit(report.details(report.rows[: len(rows)]), room - used)
    left_out = cases.left_out(report, len(rows), len(details))
    return Page(
        _fill(report, data | {"rows": rows, "details": details, "leftOut": left_out}), left_out
    )


def _as_many_as_fit(items: Iterable[object], room: int) -> tuple[list[msgspec.Raw], int]:
    kept, used = [], 0
    for encoded in map(_inert_json, items):
        if used + len(encoded) + 1 > room:
            break
        kept.append(msgspec.Raw(encoded))
        used += len(encoded) + 1
    return kept, used


def _inert_json(value: object) -> bytes:
    """Without `<`, nothing in it can end the element that holds it."""
    return msgspec.json.encode(value).replace(b"<", rb"\u003c")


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
            data=_inert_json(data).decode(),
        )
        .encode()
    )


def _read(*names: str) -> str:
    return "\n".join((files(__package__) / "assets" / name).read_text("utf-8") for name in names)


def _hash(text: str) -> str:
    return "sha256-" + base64.b64encode(hashlib.sha256(text.encode()).digest()).decode()
