"""Removes runs by writing the rest to a new file, which then takes the store's place.

SQL's `delete` would leave their text in free blocks, and the file would never shrink.
"""

import os
import sys
from collections.abc import Callable, Collection, Sequence
from contextlib import suppress
from typing import Any

import duckdb

from evalkit import SCHEMAS, RunData, Table
from evalkit_plugins.engine.bulk_insert import append, block_size, limited_memory, row_group_size
from evalkit_plugins.engine.connection import Connection, identifier, literal, of_runs, spilling
from evalkit_plugins.engine.schema import run_column
from evalkit_plugins.stores.duckdb.file import StoreFile

# In order of creation, so that a user's table comes after those that its foreign keys name.
_TABLES = """
    select schema_name, table_name, list(column_name order by column_index)
    from duckdb_columns() semi join duckdb_tables() using (database_oid, table_oid)
    where database_name = 'store' and not is_generated
    group by schema_name, table_name, table_oid order by table_oid
"""
_WIDE_COLUMNS = {
    "cases": ("strlen(input)", "strlen(vars)", "strlen(expected)"),
    "results": ("strlen(prompt)", "strlen(output)", "strlen(reason)", "32 * len(metrics)"),
}
_LIMITS = ((160, 2), (320, 1), (640, 1), (1280, 1), (2560, 1))
"""Megabytes and threads, tried in turn. Each thread holds 2,048 rows, however long they are."""
_STORAGE = "select tags['storage_version'] from duckdb_databases() where database_name = 'store'"


def rewrite(
    file: StoreFile,
    without: Collection[str],
    incoming: Sequence[RunData] = (),
    prepare: Callable[[Connection], None] = lambda _: None,
) -> None:
    """Atomically replace the file by a copy that drops the runs in `without` and adds `incoming`.

    Users' own objects are kept. `prepare` may change the copy's tables while they are empty.
    The file is left detached.
    """
    connection = file.connection
    connection.execute("checkpoint")  # the old file's log must not outlive it
    [(storage,)] = connection.execute(_STORAGE).fetchall()
    # A masked run does not know its own sizes, so the rows that it replaces stand in for it.
    returning = {data.run.id for data in incoming}
    row_group = row_group_size([_StoredRows(connection, set(without) - returning), *incoming])
    try:
        connection.execute(
            f"attach {literal(str(file.draft))} as draft (type duckdb, "
            f"block_size {block_size(row_group)}, "
            f"storage_version {literal(storage.rstrip('+'))}, row_group_size {row_group})"
        )
        file.copy_permissions_to_draft()
        prepare(connection.execute("copy from database store to draft (schema); use draft"))
        _copy_rows(connection, without)
        with limited_memory(connection, incoming):
            append(connection, incoming)
        connection.execute("checkpoint draft; use store; detach draft")
        _swap(file)
    except BaseException:
        connection.interrupt()  # after Ctrl-C, the copy would go on
        with suppress(duckdb.Error):
            connection.execute("use store; detach database if exists draft")
        if file.format is not None:
            file.discard_draft()
        raise


class _StoredRows:
    """The sizes of the rows in the file, as `RunData.sizes` gives those of a new run."""

    def __init__(self, connection: Connection, without: Collection[str]) -> None:
        self._sizes = {}
        for table, widths in _WIDE_COLUMNS.items():
            widest = ", ".join(f"sum({width})" for width in widths)
            self._sizes[table] = _execute_in_little_memory(
                connection,
                f"select count(*), greatest(0, {widest}) from store.{table} "
                f"where not {of_runs(without)} group by rowid // 2048 order by min(rowid)",
            )

    def sizes(self, table: Table) -> list[Any]:
        return self._sizes[table]


def _copy_rows(connection: Connection, without: Collection[str]) -> None:
    for schema, table, names in connection.execute(_TABLES).fetchall():
        target = f"{identifier(schema)}.{identifier(table)}"
        columns = ", ".join(map(identifier, names))
        insert = f"insert into draft.{target} ({columns}) select {columns} from store.{target}"
        if schema == "main" and table in SCHEMAS:
            insert += f" where not {of_runs(without, run_column(table))}"
        _execute_in_little_memory(connection, insert)


def _execute_in_little_memory(connection: Connection, statement: str) -> list[Any]:
    """Try ever larger memory limits, since without one DuckDB would cache the whole file."""
    for megabytes, threads in _LIMITS:
        with suppress(duckdb.OutOfMemoryException), spilling(connection, megabytes, threads):
            return connection.execute(statement).fetchall()
    return connection.execute(statement).fetchall()


def _swap(file: StoreFile) -> None:
    # Leave the write-ahead log alone: its name passes to the new file, which another writer may
    # open at once.
    file.connection.execute("pragma disable_checkpoint_on_shutdown")
    if sys.platform == "win32":  # it cannot replace an open file
        file.detach()
        file.draft.replace(file.path)
        return
    folder = os.open(file.path.parent, os.O_RDONLY)
    try:
        file.draft.replace(file.path)
        file.detach()
        with suppress(OSError):  # some file systems cannot sync a folder
            os.fsync(folder)
    finally:
        os.close(folder)
