"""Starts DuckDB, and quotes values for it."""

import os
import tempfile
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, TypeAlias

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


def literal(text: str) -> str:
    return "'" + text.replace("'", "''") + "'"


def of_runs(run_ids: Collection[str] | None, column: str = "run_id") -> str:
    """A condition on run ids, as literals so that DuckDB skips the other runs' row groups."""
    if run_ids is None:
        return "true"
    return f"{column} in ({', '.join(map(literal, run_ids))})" if run_ids else "false"
