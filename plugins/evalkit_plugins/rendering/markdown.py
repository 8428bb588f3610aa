"""An outline as a pull-request comment."""

import html
import re
from collections.abc import Iterator, Sequence
from typing import Protocol

from evalkit import brief
from evalkit_plugins.rendering.outline import Outline, Section

LIMIT = 60_000
"""In bytes, which keeps it under GitHub's 65,536 characters however those are counted."""

_ICONS = {"pass": "✅", "fail": "❌", "cannot-judge": "⚠️"}
_CONTROLS = re.compile("[\x00-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")
_MARKUP = re.compile(r"[\\`*\[\]|~$]|(?<![^\W_])_|_(?![^\W_])|^[#+=-](?![\d$])|(?<=^\d)[.)](?= )")
_LINKING = re.compile(r"@|#(?=\w)|:(?=//)|www(?=\.)")
_CELL_WIDTH = 200


class HasOutline(Protocol):
    def outline(self) -> Outline: ...


def to_markdown(found: HasOutline) -> str:
    """Markdown of at most `LIMIT` bytes. Long tables are cut short to fit."""
    outline = found.outline()
    for rows in (25, 10, 3):
        text = "\n".join(_lines(outline, outline.sections, rows)) + "\n"
        if len(text.encode()) <= LIMIT:
            return text
    return "\n".join(_lines(outline, [], 3)) + "\n"


def _lines(outline: Outline, sections: Sequence[Section], most: int) -> Iterator[str]:
    yield f"## {_ICONS[outline.verdict]} {_literal(outline.headline, 600)}"
    yield ""
    for cause, example in outline.causes[:most]:
        yield from (f"- {_literal(cause, 600)}", f"  - {_literal(example, 400)}")
    yield from (f"- {_literal(remark, 600)}" for remark in outline.remarks[:most])
    if len(outline.remarks) > most:
        yield f"- and {len(outline.remarks) - most:,} more"
    for section in sections:
        tag = "<details open>" if section.is_prominent else "<details>"
        shown = section.rows[: most if section.is_list else 2 * most]
        title = re.sub(r"[^\w ,:()-]", "", section.title)
        yield from ("", f"{tag}<summary>{title}</summary>", "")
        yield _row(section.header)
        yield "|" + "".join(
            "--:|" if n in section.right else "---|" for n in range(len(section.header))
        )
        yield from map(_row, shown)
        if len(shown) < len(section.rows):
            yield from ("", f"And {len(section.rows) - len(shown):,} more.")
        yield from ("", "</details>")


def _row(cells: Sequence[str]) -> str:
    return f"| {' | '.join(_literal(cell, _CELL_WIDTH) for cell in cells)} |"


def _literal(text: str, width: int) -> str:
    """Shorten and escape text, so that none of it becomes markup, a mention or a link."""
    text = _MARKUP.sub(r"\\\g<0>", _CONTROLS.sub("\ufffd", brief(text, width)))
    return _LINKING.sub("\\g<0>\u200b", html.escape(text, quote=False))
