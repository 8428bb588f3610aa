"""Queries a store's own Parquet files in place, reading only the needed runs and columns."""

import glob
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

from evalkit import EvalkitError, Location, Run, Store, StoreError, Table
from evalkit_plugins.engine.bulk_insert import BULK_TABLES, append_headers
from evalkit_plugins.engine.connection import Connection, literal
from evalkit_plugins.engine.schema import column_types, create_tables

_THREADS_FOR_REMOTE_FILES = 16


@contextmanager
def parquet_views(
    connection: Connection, store: Store | None, runs: Sequence[Run]
) -> Iterator[bool]:
    """Create the tables for these runs, with `cases` and `results` as views of the store's files.

    Yields False, and creates nothing, if the store offers no Parquet files.
    """
    runs = sorted(runs, key=lambda run: run.ingested_at)
    if not (store and runs and (offered := store.parquet_files(runs))):
        yield False
        return
    files, filesystem = offered
    create_tables(connection)
    append_headers(connection, runs)
    if filesystem:
        connection.register_filesystem(filesystem)
        connection.execute(f"set threads = {_THREADS_FOR_REMOTE_FILES}")
        connection.execute("set prefetch_all_parquet_files = true")  # a request for each column
    connection.execute("set parquet_metadata_cache = true")
    with _as_store_errors(store, filesystem):
        for table in BULK_TABLES:
            _replace_by_view(connection, table, files)
        yield True


def _replace_by_view(
    connection: Connection, table: Table, files: Mapping[Table, Sequence[str]]
) -> None:
    # With a schema given, a column that an older file lacks is null, and no file is opened early.
    schema = ", ".join(
        f"'{name}': {{name: '{name}', type: '{kind}', default_value: null}}"
        for name, kind in column_types(table).items()
        if name != "run_id"
    )
    patterns = ", ".join(literal(glob.escape(file)) for file in files[table])
    # Taken from the file's name, `run_id` lets a filter skip other runs' files unopened.
    connection.execute(
        f"drop table {table}; create view {table} as "
        "select parse_path(filename)[-2] as run_id, * exclude (filename) "
        f"from read_parquet([{patterns}], schema = map {{{schema}}}, "
        "hive_partitioning = false, filename = true)"
    )


@contextmanager
def _as_store_errors(store: Store, filesystem: Any) -> Iterator[None]:
    import duckdb

    try:
        yield
    except duckdb.InterruptException:
        raise KeyboardInterrupt from None
    except (duckdb.Error, EvalkitError) as error:
        if failure := getattr(filesystem, "failure", None):  # DuckDB quotes only its traceback
            raise failure from None
        if isinstance(error, EvalkitError):
            raise
        raise StoreError(
            f"cannot read the store: {str(error).splitlines()[0]}",
            location=Location(str(store)),
            hint="If a run was just replaced or deleted, try again.",
        ) from error
