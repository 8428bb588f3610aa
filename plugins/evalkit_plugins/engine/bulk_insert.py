"""Writes runs into DuckDB, in memory that does not grow with their size."""

import sys
from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from itertools import chain
from typing import Protocol

from arro3.core import RecordBatchReader

from evalkit import SCHEMAS, Batch, Run, RunData, Table, run_batch
from evalkit_plugins.engine.connection import Connection

_SMALLEST_ROW_GROUP = 2048
_ROW_GROUPS = (65536, 32768, 16384, 8192, 4096, _SMALLEST_ROW_GROUP)

_MIB = 1 << 20
_BASE_MEMORY = 48 * _MIB
_ROW_GROUP_MEMORY = 16 * _MIB
_MEMORY_FOR_THREADS = 128 * _MIB
_SMALL_WRITE = 8 * _MIB
_MOST_THREADS = 4
BULK_TABLES: tuple[Table, ...] = ("cases", "results")


class HasSizes(Protocol):
    """Rows to be written, such as a `RunData`."""

    def sizes(self, table: Table) -> Iterable[tuple[int, int]]: ...


def block_size(row_group: int) -> int:
    """Small row groups waste less of small blocks, but only large blocks compress floats."""
    return (64 if row_group == _SMALLEST_ROW_GROUP else 256) << 10


def row_group_size(runs: Sequence[HasSizes]) -> int:
    """The largest row group that fits in memory, where DuckDB holds a whole column to write it.

    Larger groups are quicker. But a small write takes the smallest, so that DuckDB never rewrites
    earlier runs to merge their groups.
    """
    if not _is_large(runs):
        return _SMALLEST_ROW_GROUP
    fitting = (rows for rows in _ROW_GROUPS if _column_bytes(runs, rows) <= _ROW_GROUP_MEMORY)
    return next(fitting, _SMALLEST_ROW_GROUP)


@contextmanager
def limited_memory(connection: Connection, runs: Sequence[RunData]) -> Iterator[None]:
    """Limit memory and threads for a large write, or DuckDB would cache every block written."""
    if not _is_large(runs):
        yield
        return
    column = _column_bytes(runs, row_group_size(runs)) * 9 // 8 + 8 * _MIB
    [(cores,)] = connection.execute("select current_setting('threads')").fetchall()
    threads = max(1, min(cores, _MOST_THREADS, _MEMORY_FOR_THREADS // column))
    settings = {
        "threads": threads,
        "memory_limit": f"{_BASE_MEMORY + threads * column}B",
        "write_buffer_row_group_count": 1 if threads == 1 else 5,
        "max_vacuum_tasks": 0,  # merging earlier runs' row groups may not fit the limit
        "disabled_compression_methods": "alprd,fsst,roaring",  # slow even to rule out
    }
    for name, value in settings.items():
        connection.execute(f"set {name} = '{value}'")
    connection.execute(f"set block_allocator_memory = '{_BASE_MEMORY}B'")  # reuses its pages
    yield
    connection.execute("checkpoint;" + "".join(f"reset {name};" for name in settings))


def _is_large(runs: Sequence[HasSizes]) -> bool:
    return _column_bytes(runs, sys.maxsize) > _SMALL_WRITE


def _column_bytes(runs: Sequence[HasSizes], rows: int) -> int:
    """The most that one column can hold in any stretch of that many rows."""
    widest = 0
    for table in BULK_TABLES:
        window: deque[tuple[int, int]] = deque()
        count = size = 0
        for batch_rows, batch_size in chain.from_iterable(data.sizes(table) for data in runs):
            window.append((batch_rows, batch_size))
            count, size = count + batch_rows, size + batch_size
            while count - window[0][0] >= rows:
                oldest_rows, oldest_size = window.popleft()
                count, size = count - oldest_rows, size - oldest_size
            widest = max(widest, size)
    return widest


def append(connection: Connection, runs: Sequence[RunData]) -> None:
    """Write whole runs to the database in use."""
    if not runs:
        return
    append_headers(connection, [data.run for data in runs])
    # Keeping the order would stall all threads but one, and results carry their position anyway.
    connection.execute("set preserve_insertion_order = false")
    for table in BULK_TABLES:
        _insert(connection, table, chain.from_iterable(data.batches(table) for data in runs))
    connection.execute("reset preserve_insertion_order")


def append_headers(connection: Connection, runs: Sequence[Run]) -> None:
    _insert(connection, "runs", [run_batch("runs", runs)])
    _insert(connection, "systems", [run_batch("systems", runs)])


def _insert(connection: Connection, table: Table, batches: Iterable[Batch]) -> None:
    failures: list[Exception] = []

    def watched() -> Iterator[Batch]:
        try:
            yield from batches
        except Exception as failure:
            failures.append(failure)
            raise

    connection.register("incoming", RecordBatchReader.from_batches(SCHEMAS[table], watched()))
    try:
        connection.execute(f"insert into {table} by name from incoming")
    except Exception:
        if failures:  # DuckDB keeps only the text of the source's error
            raise failures[0] from None
        raise
    connection.unregister("incoming")
