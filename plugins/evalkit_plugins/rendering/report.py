"""One HTML page of bounded size, with its style, script and data inside it."""

import base64
import hashlib
import html
import os
from collections.abc import Callable
from string import Template
from typing import Protocol

from attrs import field, frozen

from evalkit_plugins.rendering.files import write_whole
from evalkit_plugins.rendering.page_data import inert_json

MOST_BYTES = 14_000_000


@frozen(kw_only=True)
class Layout:
    title: str
    template: str
    """HTML with `$title`, `$style`, `$script`, `$data`, `$style_hash` and `$script_hash`."""
    style: str
    script: str
    data_within: Callable[[int], tuple[object, list[str]]]
    """The script's data in at most so many bytes, and notes on what did not fit."""


class HasLayout(Protocol):
    def layout(self) -> Layout: ...


@frozen
class Page:
    html: bytes = field(repr=False)
    left_out: list[str]
    """Notes on what did not fit, which the page shows too."""

    def write(self, path: str | os.PathLike[str]) -> None:
        """Write the page, replacing `path` in one step."""
        write_whole(path, self.html)


def to_page(report: HasLayout, most_bytes: int = MOST_BYTES) -> Page:
    """Call it while the report is open."""
    layout = report.layout()
    fields = {
        "title": html.escape(layout.title),
        "style": layout.style,
        "style_hash": _hash(layout.style),
        "script": layout.script,
        "script_hash": _hash(layout.script),
    }
    start, end = (Template(t).substitute(fields).encode() for t in layout.template.split("$data"))
    data, left_out = layout.data_within(most_bytes - len(start) - len(end))
    return Page(b"".join([start, inert_json(data), end]), left_out)


def _hash(text: str) -> str:
    return "sha256-" + base64.b64encode(hashlib.sha256(text.encode()).digest()).decode()
