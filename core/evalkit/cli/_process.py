"""Prepares the program's own process: its standard streams, and its signals."""

import io
import os
import signal
import sys
from typing import TYPE_CHECKING, Any, TextIO

if TYPE_CHECKING:
    from _typeshed import ReadableBuffer


class _Output(io.FileIO):
    """A stream that discards output once its reader has gone, so a command keeps its exit code."""

    def write(self, data: "ReadableBuffer", /) -> int:
        try:
            return super().write(data)
        except OSError as error:
            _point_at_null(self.fileno())
            # Results that are lost to a full disk are a failure. Lost warnings cannot be reported.
            if self.fileno() == 1 and not isinstance(error, ConnectionError):
                raise OSError(error.errno, error.strerror, "stdout") from None
            return super().write(data)


def prepare_streams() -> None:
    """Set up the standard streams. A closed one gets the null device, so no file takes its fd."""
    for descriptor, stream in enumerate((sys.stdin, sys.stdout, sys.stderr)):
        if stream is None:
            _point_at_null(descriptor)
    sys.stdin = sys.stdin or io.TextIOWrapper(io.BufferedReader(io.FileIO(0, closefd=False)))
    if isinstance(sys.stdin, io.TextIOWrapper):
        sys.stdin.reconfigure(errors="surrogateescape")  # like arguments, whatever the locale
    if sys.stdout is sys.__stdout__ and sys.stderr is sys.__stderr__:
        sys.stdout, sys.stderr = _output(sys.stdout, 1), _output(sys.stderr, 2)


def _output(stream: TextIO | None, descriptor: int) -> TextIO:
    if isinstance(stream, io.TextIOWrapper) and stream.isatty():
        stream.reconfigure(errors="backslashreplace")
        return stream
    return io.TextIOWrapper(
        io.BufferedWriter(_Output(descriptor, "w", closefd=False)),
        encoding=stream.encoding if stream else "utf-8",
        errors="backslashreplace",
        line_buffering=True,
    )


def _point_at_null(descriptor: int) -> None:
    null = os.open(os.devnull, os.O_RDWR)
    if null != descriptor:
        os.dup2(null, descriptor)
        os.close(null)
    os.set_inheritable(descriptor, True)


class Interrupts:
    """Turns Ctrl-C and SIGTERM into `KeyboardInterrupt`, so that scratch files are removed.

    It also remembers the signal, since libraries replace that exception with errors of their own.
    """

    def __init__(self) -> None:
        self.received: int | None = None
        self._signals = [
            number
            for number in (signal.SIGINT, signal.SIGTERM)
            if signal.getsignal(number) is not signal.SIG_IGN
        ]

    def start(self) -> None:
        sys.unraisablehook = self._report_unraisable
        for number in self._signals:
            signal.signal(number, self._interrupt)

    def stop(self) -> None:
        """From here on, a signal just ends the process."""
        for number in self._signals:
            signal.signal(number, signal.SIG_DFL)

    def _interrupt(self, number: int, _frame: object) -> None:
        self.received = number
        raise KeyboardInterrupt

    def _report_unraisable(self, unraisable: Any) -> None:
        if not self.received:
            sys.__unraisablehook__(unraisable)
