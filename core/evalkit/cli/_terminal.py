"""Prints to the terminal, with control characters in users' text escaped."""

import json
import re
import shutil
import sys
from collections.abc import Collection, Iterable, Sequence
from typing import Any

import click
import msgspec

from evalkit._errors import EvalkitError
from evalkit._secrets.text import mask_text
from evalkit.cli._flags import with_flags

_CONTROLS = re.compile("[\x00-\x1f\x7f-\x9f\u2028\u2029\u202a-\u202e\u2066-\u2069\ud800-\udfff]")
_NOT_ESCAPED_BY_JSON = re.compile("[\x7f-\x9f\u2028\u2029\u202a-\u202e\u2066-\u2069]")
_GAP = "  "
_NARROWEST = 16  # so that ids and times are never cut


def safe(text: object) -> str:
    """`text` on one line, with control characters written as escapes."""
    return _CONTROLS.sub(lambda found: ascii(found[0])[1:-1], str(text))


def say(text: str = "", *, err: bool = False, **style: Any) -> None:
    """Print one line."""
    click.echo(click.style(safe(text), **style) if style else safe(text), err=err)


def _message(text: str) -> str:
    """Spell options as flags, and mask secrets, since a message may quote a file or a library."""
    return mask_text(with_flags(text))


def note(text: str) -> None:
    say(_message(text), err=True)


def warn(text: str) -> None:
    click.echo(click.style("warning: ", fg="yellow", bold=True) + safe(_message(text)), err=True)


def fail(error: EvalkitError) -> None:
    """Print an error, with its location and hint."""
    cause = f"{error.location}: {error.message}" if error.location else error.message
    click.echo(click.style("error: ", fg="red", bold=True) + safe(_message(cause)), err=True)
    for line in (error.hint or "").splitlines():
        note(f"  {line}")


def print_json(value: object) -> None:
    """Print records, attrs classes and plain values. NaN becomes null."""
    try:
        encoded = msgspec.json.encode(value, enc_hook=str)
    except UnicodeEncodeError:  # it holds a path that is not UTF-8
        text = json.dumps(msgspec.to_builtins(value, enc_hook=str), ensure_ascii=False)
        encoded = msgspec.json.encode(json.loads(text.encode(errors="replace")))
    text = msgspec.json.format(encoded, indent=2).decode()
    click.echo(_NOT_ESCAPED_BY_JSON.sub(lambda found: f"\\u{ord(found[0]):04x}", text).encode())


def print_table(
    header: Sequence[str], rows: Iterable[Sequence[object]], *, right: Collection[int] = ()
) -> None:
    """Print aligned columns. On a terminal, the widest text is cut to fit."""
    cells = [[safe("" if cell is None else cell) for cell in row] for row in (header, *rows)]
    widths = [max(map(_width, column)) for column in zip(*cells, strict=True)]
    if sys.stdout.isatty():
        room = shutil.get_terminal_size().columns - len(_GAP) * (len(widths) - 1)
        for most in range(max(room, _NARROWEST), _NARROWEST - 1, -1):
            widths = [width if n in right else min(width, most) for n, width in enumerate(widths)]
            if sum(widths) <= room:
                break
    lines = [
        _GAP.join(_fit(cell, widths[n], n in right) for n, cell in enumerate(row)).rstrip()
        for row in cells
    ]
    click.echo("\n".join([click.style(lines[0], bold=True), *lines[1:]]))


def _width(text: str) -> int:
    if text.replace("–", "-").isascii():  # nearly every table has an interval with that dash
        return len(text)
    from wcwidth import wcswidth  # only when needed, since it is slow to import

    return wcswidth(text)


def _fit(text: str, width: int, right: bool) -> str:
    if _width(text) > width:
        text = text[:width]
        while _width(text) >= width:
            text = text[:-1]
        text += "…"
    padding = " " * (width - _width(text))
    return padding + text if right else text + padding
