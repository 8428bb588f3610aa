"""Passes on what a child process prints, without its credentials."""

import io
import os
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
        os.close(theirs)
        relay.join(1)  # a process that the child left behind may keep its end open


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
    with open(descriptor, "rb", buffering=0) as output:
        for piece in _whole_lines(output, is_terminal):
            text = mask(piece.decode(errors="replace"))
            with suppress(OSError, ValueError):  # the child goes on if the log's reader has gone
                target.write(text if isinstance(target, io.TextIOBase) else text.encode())
                target.flush()


def _whole_lines(output: io.FileIO, is_terminal: bool) -> Iterator[bytearray]:
    """The output in pieces that end with a line, so that no credential is cut in two."""
    waiting = bytearray()
    with suppress(OSError):  # this is how a terminal ends
        while data := output.read(1 << 16):
            if end := max(data.rfind(b"\n"), data.rfind(b"\r")) + 1:
                yield waiting + data[:end]
                waiting.clear()
            waiting += data[end:]
            if waiting and is_terminal and not select.select([output], [], [], _PAUSE_SECONDS)[0]:
                yield waiting
                waiting = bytearray()
    yield waiting
