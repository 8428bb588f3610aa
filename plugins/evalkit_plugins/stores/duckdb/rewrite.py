"""Removes runs by writing the rest to a new file, which then takes the store's place.

SQL's `delete` would leave their text in free blocks, and the file would never shrink.
"""

import os
import sys
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import Any

import duckdb

from evalkit import SCHEMAS, RunData, Table
from evalkit_plugins.engine.bulk_insert import block_size, row_group_size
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
_MEMORY_LIMITS = (160, 320, 640, 1280, 2560)
_STORAGE = "select tags['storage_version'] from duckdb_databases() where database_name = 'store'"


@contextmanager
def rewritten(
    file: StoreFile,
    without: Collection[str],
    incoming: Sequence[RunData] = (),
    prepare: Callable[[Connection], None] = lambda _: None,
) -> Iterator[Connection]:
    """A connection to a copy of the file that lacks these runs. Users' own objects are kept.

    The block may add the `incoming` runs. `prepare` may change its tables while they are empty.
    If the block ends well, the copy replaces the file in one step, and the file is detached.
    """
    connection = file.connection
    connection.execute("checkpoint")  # the old file's log must not outlive it
    [(storage,)] = connection.execute(_STORAGE).fetchall()
    row_group = row_group_size([_KeptRows(connection, without), *incoming])
    try:
        connection.execute(
            f"attach {literal(str(file.draft))} as draft (type duckdb, "
            f"block_size {block_size(row_group)}, "
            f"storage_version {literal(storage.rstrip('+'))}, row_group_size {row_group})"
        )
        file.copy_permissions_to_draft()
        prepare(connection.execute("copy from database store to draft (schema); use draft"))
        _copy_rows(connection, without)
        yield connection
        connection.execute("checkpoint draft; use store; detach draft")
        _swap(file)
    except BaseException:
        connection.interrupt()  # after Ctrl-C, the copy would go on
        with suppress(duckdb.Error):
            connection.execute("use store; detach database if exists draft")
        if file.database:
            file.discard_draft()
        raise


class _KeptRows:
    """The sizes of the rows that are copied, as `RunData.sizes` gives those of a new run."""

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
        target, columns = (
            f"{identifier(schema)}.{identifier(table)}",
            ", ".join(map(identifier, names)),
        )
        insert = f"insert into draft.{target} ({columns}) select {columns} from store.{target}"
        if schema == "main" and table in SCHEMAS:
            insert += f" where not {of_runs(without, run_column(table))}"
        _execute_in_little_memory(connection, insert)


def _execute_in_little_memory(connection: Connection, statement: str) -> list[Any]:
    """With no limit, DuckDB would cache the whole file. Very long texts need a higher one."""
    for megabytes in _MEMORY_LIMITS:
        with suppress(duckdb.OutOfMemoryException), spilling(connection, megabytes):
            return connection.execute(statement).fetchall()
    return connection.execute(statement).fetchall()


def _swap(file: StoreFile) -> None:
    # The log's name passes to the new file, which another writer may open at once.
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
