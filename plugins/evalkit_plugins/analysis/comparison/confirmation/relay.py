"""Passes on what a child process prints, without its credentials."""

import io
import os
import re
import select
import subprocess
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import IO, Any

from evalkit import mask

_PAUSE_SECONDS = 0.1
"""A terminal gets part of a line after this long, since it may be a question or a progress bar."""
_COLOUR = re.compile(r"\x1b\[[\d;]*[mK]")
_LAST_WORD = re.compile(rb"(?<![\w\[;])[\w\x80-\xff][\w\x80-\xff.+/=~-]{0,500}\Z")
_LABEL_WIDTH = 80
_END = b"\0end of evalkit's child\0"
"""Follows the child's output. The pipe itself stays open in any process that it left behind."""


@contextmanager
def masked_output(log: IO[Any] | None) -> Iterator[int]:
    """A descriptor for the child to write to. It is a terminal if `log` is one."""
    if log is None:
        yield subprocess.DEVNULL
        return
    ours, theirs = _terminal_like(log) or os.pipe()
    relay = threading.Thread(target=_relay, args=(ours, log, os.isatty(theirs)), daemon=True)
    relay.start()
    try:
        yield theirs
    finally:
        with suppress(OSError):
            os.write(theirs, _END)
        os.close(theirs)
        relay.join()


def _terminal_like(log: IO[Any]) -> tuple[int, int] | None:
    if sys.platform == "win32" or not log.isatty():
        return None
    import termios
    import tty

    ours, theirs = os.openpty()
    tty.setraw(theirs)  # the real terminal translates line ends
    termios.tcsetwinsize(theirs, termios.tcgetwinsize(log.fileno()))
    return ours, theirs


def _relay(descriptor: int, log: IO[Any], is_terminal: bool) -> None:
    target: Any = getattr(log, "buffer", log)
    line = ""
    with open(descriptor, "rb", buffering=0) as output:
        for piece in _pieces(output, is_terminal):
            text = piece.decode(errors="replace")
            shown, line = _masked(text, line), (line + text).rpartition("\n")[2][-_LABEL_WIDTH:]
            with suppress(OSError, ValueError):  # the child goes on if the log's reader has gone
                target.write(shown if isinstance(target, io.TextIOBase) else shown.encode())
                target.flush()


def _masked(text: str, before: str) -> str:
    """A label may be in what was shown `before`, or be parted from its value by colour codes."""
    plain, label = _COLOUR.sub("", text), mask(_COLOUR.sub("", before))
    together = mask(label + plain)
    shown = together.removeprefix(label) if together.startswith(label) else mask(plain)
    return str(mask(text) if shown == plain else shown)


def _pieces(output: io.FileIO, is_terminal: bool) -> Iterator[bytearray]:
    """The output in whole lines; or after a pause on a terminal, in whole words."""
    waiting = bytearray()
    while data := output.read(1 << 16):
        waiting += data
        if (end := waiting.find(_END, -len(data) - len(_END))) >= 0:
            yield waiting[:end]
            return
        if (end := max(data.rfind(b"\n"), data.rfind(b"\r"))) >= 0:
            end += len(waiting) - len(data) + 1
            yield waiting[:end]
            del waiting[:end]
        if waiting and is_terminal and not select.select([output], [], [], _PAUSE_SECONDS)[0]:
            end = word.start() if (word := _LAST_WORD.search(waiting)) else len(waiting)
            yield waiting[:end]
            del waiting[:end]
