"""Starts DuckDB, and moves batches into it."""

import os
import tempfile
from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, TypeAlias

from arro3.core import RecordBatchReader

from evalkit import SCHEMAS, Batch, Table

if TYPE_CHECKING:
    import duckdb

Connection: TypeAlias = "duckdb.DuckDBPyConnection"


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
        with duckdb.connect(":memory:", config=settings) as connection:
            connection.execute("set enable_progress_bar = false")
            yield connection


def insert(connection: Connection, table: Table, batches: Iterable[Batch]) -> None:
    """Append to a table of the database in use."""
    connection.register("incoming", RecordBatchReader.from_batches(SCHEMAS[table], iter(batches)))
    connection.execute(f"insert into {table} by name from incoming")
    connection.unregister("incoming")


def literal(text: str) -> str:
    return "'" + text.replace("'", "''") + "'"


def of_runs(run_ids: Collection[str] | None, column: str = "run_id") -> str:
    """A condition on run ids, as literals so that DuckDB skips the other runs' row groups."""
    if run_ids is None:
        return "true"
    return f"{column} in ({', '.join(map(literal, run_ids))})" if run_ids else "false"
