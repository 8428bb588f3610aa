"""The difference between two outputs, as lines."""

import re
from difflib import unified_diff

from evalkit import counted

_MOST_LINES = 40
_WIDTH = 200
_PIECES = re.compile(rf".{{1,{_WIDTH}}}?(?:[.!?] |$)|.{{1,{_WIDTH}}} |.{{{_WIDTH}}}")


def diff(before: str | None, after: str | None) -> list[str]:
    """Changed lines after `-` and `+`, with a little context."""
    old, new = _lines(before), _lines(after)
    lines = list(unified_diff(old, new, n=2, lineterm=""))[3:] or [f" {line}" for line in new]
    if len(lines) > _MOST_LINES:
        lines[_MOST_LINES:] = [f" … {counted(len(lines) - _MOST_LINES, 'more line')}"]
    return lines


def _lines(text: str | None) -> list[str]:
    """The text's lines, with long ones split into sentences so that a late change is seen."""
    if text is None:
        return []
    lines: list[str] = []
    for line in text.split("\n"):
        lines += _PIECES.findall(line) if len(line) > _WIDTH else [line]
    return lines
