"""Starts DuckDB, and quotes values for it."""

import os
import signal
import tempfile
from collections.abc import Callable, Collection, Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from typing import TYPE_CHECKING, TypeAlias

from evalkit import EvalkitError

if TYPE_CHECKING:
    import duckdb

Connection: TypeAlias = "duckdb.DuckDBPyConnection"

_MOST_LITERALS = 100
"""A longer `in (...)` list becomes a join, since DuckDB scans the list for each file of a view."""


@contextmanager
def engine() -> Iterator[Connection]:
    """An empty database in memory, which spills to the temporary folder and fetches nothing."""
    import duckdb

    with tempfile.TemporaryDirectory(prefix="evalkit-") as scratch:
        settings: dict[str, str | bool | int | float | list[str]] = {
            "autoinstall_known_extensions": False,
            "autoload_known_extensions": False,
            "temp_directory": os.path.join(scratch, "spill"),
        }
        with duckdb.connect(":memory:", config=settings) as connection, _interruptible(connection):
            yield connection


@contextmanager
def cursor(connection: Connection) -> Iterator[Connection]:
    """Another connection to the same databases, with its own results and temporary tables."""
    with connection.cursor() as other, _interruptible(other):
        yield other


@contextmanager
def _interruptible(connection: Connection) -> Iterator[None]:
    """Stop the query when a signal's handler raises. DuckDB would wait for it to finish first."""
    connection.execute("set enable_progress_bar = false")

    def interrupt(handler: Callable[..., object], *arguments: object) -> None:
        try:
            handler(*arguments)
        except BaseException:
            with suppress(Exception):  # it may be closed by now
                connection.interrupt()
            raise

    def restore(number: int, ours: object, handler: Callable[..., object]) -> None:
        if signal.getsignal(number) is ours:
            with suppress(ValueError):  # only the main thread may set a handler
                signal.signal(number, handler)

    with ExitStack() as stack:
        for number in (signal.SIGINT, signal.SIGTERM):
            if callable(handler := signal.getsignal(number)):
                with suppress(ValueError):
                    signal.signal(number, ours := partial(interrupt, handler))
                    stack.callback(restore, number, ours, handler)
        yield


@contextmanager
def spilling(connection: Connection, megabytes: int = 160, threads: int = 2) -> Iterator[None]:
    """Limit memory, so that a large query uses the disk. Each thread needs its own share."""
    connection.execute(f"set threads = {threads}; set memory_limit = '{megabytes}MB'")
    try:
        yield
    finally:
        connection.execute("reset threads; reset memory_limit")


def literal(text: str) -> str:
    try:
        text.encode()
    except UnicodeEncodeError:
        raise EvalkitError(f"{text!r} is not valid UTF-8, which DuckDB requires") from None
    return "'" + text.replace("'", "''") + "'"


def identifier(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'


def of_runs(run_ids: Collection[str] | None, column: str = "run_id") -> str:
    """A condition on run ids, as literals so that DuckDB skips the other runs' row groups."""
    if run_ids is None:
        return "true"
    listed = ", ".join(map(literal, run_ids))
    if len(run_ids) > _MOST_LITERALS:
        return f"{column} in (select unnest([{listed}]))"
    return f"{column} in ({listed})" if run_ids else "false"
