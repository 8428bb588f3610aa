"""Writes runs into DuckDB in flat memory."""

from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from itertools import chain

from arro3.core import RecordBatchReader

from evalkit import SCHEMAS, Batch, Run, RunData, Table, run_batch
from evalkit_plugins.stores.duckdb.engine import Connection

ROW_GROUP_SIZE = 2048
"""DuckDB holds one column of a whole row group in memory to write it. This is its smallest."""

_MIB = 1 << 20
_BASE_MEMORY = 48 * _MIB
_MEMORY_FOR_THREADS = 128 * _MIB
_SMALL_WRITE = 16 * _MIB
_MOST_THREADS = 4
_BULK_TABLES: tuple[Table, ...] = ("cases", "results")


@contextmanager
def limited_memory(connection: Connection, runs: Sequence[RunData]) -> Iterator[None]:
    """Left alone, DuckDB would cache every block that it writes."""
    sizes = [[size for data in runs for size in data.sizes(table)] for table in _BULK_TABLES]
    if sum(size for table in sizes for _, size in table) < _SMALL_WRITE:
        yield
        return
    column = max(map(_widest_row_group, sizes)) * 9 // 8 + 8 * _MIB
    [(cores,)] = connection.execute("select current_setting('threads')").fetchall()
    threads = max(1, min(cores, _MOST_THREADS, _MEMORY_FOR_THREADS // column))
    settings = {
        "threads": threads,
        "memory_limit": f"{_BASE_MEMORY + threads * column}B",
        "write_buffer_row_group_count": 1 if threads == 1 else 5,
        "max_vacuum_tasks": 0,  # merging earlier runs' row groups may not fit the limit
        "disabled_compression_methods": "alprd,fsst,roaring,zstd",  # slow even to rule out
    }
    for name, value in settings.items():
        connection.execute(f"set {name} = '{value}'")
    connection.execute(f"set block_allocator_memory = '{_BASE_MEMORY}B'")  # reuses its pages
    yield
    connection.execute("checkpoint;" + "".join(f"reset {name};" for name in settings))


def _widest_row_group(sizes: Iterable[tuple[int, int]]) -> int:
    window: deque[tuple[int, int]] = deque()
    rows = size = widest = 0
    for count, weight in sizes:
        window.append((count, weight))
        rows, size = rows + count, size + weight
        while rows - window[0][0] >= ROW_GROUP_SIZE:
            count, weight = window.popleft()
            rows, size = rows - count, size - weight
        widest = max(widest, size)
    return widest


def append(connection: Connection, runs: Sequence[RunData]) -> None:
    """Write whole runs to the database in use."""
    if not runs:
        return
    append_headers(connection, [data.run for data in runs])
    # Results carry their position, and keeping their order would hold all but one thread up.
    connection.execute("set preserve_insertion_order = false")
    for table in _BULK_TABLES:
        _insert(connection, table, chain.from_iterable(data.batches(table) for data in runs))
    connection.execute("reset preserve_insertion_order")


def append_headers(connection: Connection, runs: Sequence[Run]) -> None:
    _insert(connection, "runs", [run_batch("runs", runs)])
    _insert(connection, "systems", [run_batch("systems", runs)])


def _insert(connection: Connection, table: Table, batches: Iterable[Batch]) -> None:
    connection.register("incoming", RecordBatchReader.from_batches(SCHEMAS[table], iter(batches)))
    connection.execute(f"insert into {table} by name from incoming")
    connection.unregister("incoming")
