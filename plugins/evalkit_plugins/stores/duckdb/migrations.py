"""Opens a store's file for writing, which first brings it up to the current format."""

import os
import shutil
from typing import BinaryIO

import duckdb

import evalkit
from evalkit import Store
from evalkit_plugins.engine.connection import Connection
from evalkit_plugins.engine.schema import COMPRESSED, create_tables, missing_columns
from evalkit_plugins.stores.duckdb.errors import store_error
from evalkit_plugins.stores.duckdb.file import FORMAT, LEDGER, StoreFile
from evalkit_plugins.stores.duckdb.rewrite import rewrite

_STEPS = [(1, "create the tables"), (2, "add the nullable columns of format 2")]
_CREATE_LEDGER = f"create table {LEDGER} (version integer, name varchar, applied_at timestamp)"
_RECORD = f"insert into {LEDGER} values (?, ?, make_timestamp(epoch_us(now())))"
_UNCOMPRESSED = "USING COMPRESSION Uncompressed"
_UNCOMPRESSED_TABLES = f"""
    select table_name, sql,
           (select list(i.sql) from duckdb_indexes() i where i.table_oid = t.table_oid)
    from duckdb_tables() t
    where database_name = current_database() and schema_name = 'main'
      and table_name in ('cases', 'results') and contains(sql, '{_UNCOMPRESSED}')
"""


def open_for_writing(file: StoreFile, view: Store) -> None:
    """Create or upgrade the file, and attach it. An upgrade reads the old runs through `view`."""
    file.create()
    while file.attach() == 1:
        _upgrade(file, view)
    if not file.format:
        create_tables(file.connection.execute(f"begin; {_CREATE_LEDGER}"))
        file.connection.executemany(_RECORD, _STEPS).commit()
        file.format = FORMAT


def _upgrade(file: StoreFile, view: Store) -> None:
    """Back the store up, replace it with a migrated and masked copy, and leave it detached."""
    file.connection.execute("checkpoint")
    # Closing any handle on the file drops this process's lock, so this one is closed last.
    with file.path.open("rb") as original:
        _back_up(file, original)
        try:
            masked = evalkit.mask_old_runs(view, view.runs())
            rewrite(file, masked.keys(), list(masked.values()), prepare=_upgrade_tables)
        except duckdb.Error as error:
            cause = f"cannot upgrade the store from format 1: {error}"
            hint = f"It is unchanged, and there is a copy at {file.backup}."
            raise store_error(file.path, cause, hint) from error
    file.tell(
        f"Upgraded the store to format {FORMAT}. Its backup, {file.backup}, "
        "may hold credentials: delete it when you no longer need it."
    )


def _upgrade_tables(connection: Connection) -> None:
    # A column's compression cannot be altered, so its table is made again while still empty.
    for table, definition, indexes in connection.execute(_UNCOMPRESSED_TABLES).fetchall():
        connection.execute(f"drop table {table}")
        for statement in (definition.replace(_UNCOMPRESSED, COMPRESSED), *(indexes or ())):
            connection.execute(statement)
    for table, columns in missing_columns(connection).items():
        for name, kind in columns.items():
            connection.execute(f"alter table {table} add column {name} {kind}")
    connection.execute(_RECORD, _STEPS[1])


def _back_up(file: StoreFile, original: BinaryIO) -> None:
    try:
        with file.draft.open("wb") as copy:
            file.copy_permissions_to_draft()
            shutil.copyfileobj(original, copy)
            copy.flush()
            os.fsync(copy.fileno())
        file.draft.replace(file.backup)
    except OSError as error:
        file.discard_draft()
        cause = f"cannot back the store up before upgrading it: {error.strerror}"
        raise store_error(file.path, cause, "It was left untouched.") from error
