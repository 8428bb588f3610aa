"""Queries a store's own Parquet files in place, reading only the needed runs and columns."""

import glob
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any, Protocol, runtime_checkable

from evalkit import SCHEMAS, EvalkitError, Location, Run, StoreError, Table
from evalkit_plugins.engine.bulk_insert import append_headers
from evalkit_plugins.engine.connection import Connection, literal
from evalkit_plugins.stores.duckdb import migrations

_VIEWED: tuple[Table, ...] = ("cases", "results")
_THREADS_THAT_WAIT = 16


@runtime_checkable
class KeepsParquet(Protocol):
    """A store with this method is queried in place. Any other's runs are copied into memory."""

    def parquet_files(self, runs: Sequence[Run]) -> tuple[Mapping[Table, Sequence[str]], Any]:
        """Each table's files, and the fsspec file system that serves them if they are not local.

        A file holds rows of one run, and is in a folder that is named by that run's id.
        """


@contextmanager
def viewing(connection: Connection, store: KeepsParquet, runs: Sequence[Run]) -> Iterator[None]:
    """Give the database in use the documented tables, with these runs in them."""
    import duckdb

    runs = sorted(runs, key=lambda run: run.ingested_at)
    files, filesystem = store.parquet_files(runs)
    migrations.migrate(connection, 0)
    append_headers(connection, runs)
    if filesystem:
        connection.register_filesystem(filesystem)
        connection.execute(f"set threads = {_THREADS_THAT_WAIT}")
        connection.execute("set prefetch_all_parquet_files = true")  # a request for each column
    connection.execute("set parquet_metadata_cache = true")
    try:
        for table in _VIEWED:
            _replace_by_view(connection, table, files[table])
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


def _replace_by_view(connection: Connection, table: Table, files: Sequence[str]) -> None:
    types = dict(row[:2] for row in connection.execute(f"describe {table}").fetchall())
    # Taken from the file's name, `run_id` lets a filter skip other runs' files unopened.
    values = {"run_id": "parse_path(filename)[-2]"}
    columns = [f"{values.get(n, n)}::{types[n]} as {n}" for n in SCHEMAS[table].names]
    patterns = ", ".join(literal(glob.escape(file)) for file in files)
    connection.execute(
        f"drop table {table}; create view {table} as select {', '.join(columns)} "
        f"from read_parquet([{patterns}], hive_partitioning = false, filename = true)"
    )
