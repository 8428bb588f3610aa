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
    """A long line is split into sentences, so that a change near its end is seen."""
    lines = [] if text is None else text.split("\n")
    return [p for line in lines for p in (_PIECES.findall(line) if len(line) > _WIDTH else [line])]
