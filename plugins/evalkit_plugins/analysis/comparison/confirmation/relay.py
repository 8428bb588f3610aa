"""Passes on what a child process prints, without its credentials."""

import codecs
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
_CONTEXT_WIDTH, _LONGEST_LINE = 500, 1 << 20
_END = f"\0{int.from_bytes(os.urandom(8))}\0"
"""Marks the end of the child's output, since a process left behind may keep the pipe open."""


@contextmanager
def masked_output(log: IO[Any] | None) -> Iterator[int]:
    """A descriptor for the child to write to. It is a terminal if `log` is one."""
    if log is None:
        yield subprocess.DEVNULL
        return
    ours, theirs = _terminal_like(log) or os.pipe()
    relayed = threading.Event()
    arguments = ours, log, os.isatty(theirs), relayed
    threading.Thread(target=_relay, args=arguments, daemon=True).start()
    try:
        yield theirs
    finally:
        with suppress(OSError):
            if sys.platform != "win32":
                os.set_blocking(theirs, True)  # the child may have changed that
            os.write(theirs, _END.encode())
        os.close(theirs)
        relayed.wait()


def _terminal_like(log: IO[Any]) -> tuple[int, int] | None:
    if sys.platform == "win32" or not log.isatty():
        return None
    import termios
    import tty

    ours, theirs = os.openpty()
    tty.setraw(theirs)  # the real terminal translates line ends
    termios.tcsetwinsize(theirs, termios.tcgetwinsize(log.fileno()))
    return ours, theirs


def _relay(descriptor: int, log: IO[Any], is_terminal: bool, relayed: threading.Event) -> None:
    target: Any = getattr(log, "buffer", log)
    line = ""
    # A terminal ends with an OSError.
    with open(descriptor, "rb", buffering=0) as output, suppress(OSError):
        try:
            for text in _pieces(output, is_terminal):
                shown = _masked(text, line)
                line = (line + text).rpartition("\n")[2][-_CONTEXT_WIDTH:]
                # The child goes on if the log's reader has gone.
                with suppress(OSError, ValueError):
                    target.write(shown if isinstance(target, io.TextIOBase) else shown.encode())
                    target.flush()
        finally:
            relayed.set()
        while output.read(1 << 16):
            pass  # a server that the child started would die if nobody read its output


def _masked(text: str, line_so_far: str) -> str:
    """Mask a text. One with a secret loses its colour codes, as they can split label and value."""
    text = str(mask(text))
    before, plain = _COLOUR.sub("", line_so_far), _COLOUR.sub("", text)
    whole = mask(before + plain)
    shown: str = whole[len(os.path.commonprefix([whole, mask(before)])) :]
    if shown == plain:
        return text
    return shown if plain == text else shown + "\x1b[0m"


def _pieces(output: io.FileIO, is_terminal: bool) -> Iterator[str]:
    """The child's output in whole lines; or after a pause on a terminal, as far as it has come."""
    decode = codecs.getincrementaldecoder("utf-8")("replace").decode
    waiting = ""
    while data := output.read(1 << 16):
        waiting, is_over, _ = (waiting + decode(data)).partition(_END)
        end = max(waiting.rfind("\n"), waiting.rfind("\r")) + 1
        is_paused = is_terminal and end < len(waiting) and not is_over and _is_idle(output)
        if is_over or is_paused:
            end = len(waiting)
        elif len(waiting) - end > _LONGEST_LINE:
            end = len(waiting) - _CONTEXT_WIDTH
        yield waiting[:end]
        waiting = waiting[end:]
        if is_over:
            return


def _is_idle(output: io.FileIO) -> bool:
    return not select.select([output], [], [], _PAUSE_SECONDS)[0]
