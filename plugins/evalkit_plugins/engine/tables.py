"""Opens runs as SQL tables: in place where their store allows it, else as a temporary copy."""

import os
import tempfile
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, nullcontext
from functools import cache

import evalkit
from evalkit import SCHEMAS, Run, RunData, Store
from evalkit_plugins.engine.bulk_insert import append, limited_memory, row_group_size
from evalkit_plugins.engine.connection import Connection, engine, literal, of_runs
from evalkit_plugins.engine.parquet_views import parquet_views
from evalkit_plugins.engine.schema import create_tables, run_column

_MOST_IN_MEMORY = 32 << 20
"""The most bytes in one column of an in-memory copy. A larger copy goes to a compressed file."""


@contextmanager
def open_tables(
    runs: Sequence[Run], loaded: Mapping[str, RunData], store: Store | None
) -> Iterator[tuple[Connection, Callable[[], None]]]:
    """A connection whose tables hold at least `runs`. Those not in `loaded` come from `store`.

    A store's own database has its other runs too. Those in format 1 need masking, which is slow,
    so they stay hidden until the caller calls the function that is yielded with the connection.
    """
    copies = list(loaded.values())
    with (
        tempfile.TemporaryDirectory(prefix="evalkit-", ignore_cleanup_errors=True) as scratch,
        store.query_connection() if store else nullcontext() as store_connection,
    ):
        if store and store_connection:
            old, named = store.unmasked(), {run.id for run in runs}
            hidden = [run for run in old if run.id not in named]
            if copies or old:
                _overlay(store_connection, scratch, copies, hidden)

            @cache
            def unhide() -> None:
                if hidden:
                    masked = evalkit.mask_old_runs(store, hidden).values()
                    _overlay(store_connection, scratch, [*copies, *masked])

            yield store_connection, unhide
            return
        stored = [run for run in runs if run.id not in loaded]
        with engine() as connection, parquet_views(connection, store, stored) as is_in_place:
            if not is_in_place:
                if store:
                    copies += map(store.data, stored)
                _copy_in(connection, scratch, copies)
            elif copies:
                _overlay(connection, scratch, copies)
            yield connection, lambda: None


def _copy_in(connection: Connection, scratch: str, runs: Sequence[RunData]) -> str:
    """Put the runs in a new database, which is left in use. Returns its name."""
    name = f"copies_{os.urandom(4).hex()}"  # nested workspaces on one store share its databases
    size = sum(size for data in runs for _, size in data.sizes("results"))
    place = literal(os.path.join(scratch, name) if size > _MOST_IN_MEMORY else ":memory:")
    connection.execute(f"attach {place} as {name} (row_group_size {row_group_size(runs)})")
    create_tables(connection.execute(f"use {name}"))
    with limited_memory(connection, runs):
        append(connection, runs)
    return name


def _overlay(
    connection: Connection, scratch: str, runs: Sequence[RunData], hidden: Sequence[Run] = ()
) -> None:
    """Shadow the tables in use with views that add `runs` and leave out `hidden`.

    The views also have any columns that an older store lacks. `metrics` and `checks` need no
    shadow, since they read `results`.
    """
    [(store,)] = connection.execute("select current_database()").fetchall()
    connection.execute("".join(f"drop view if exists temp.{table};" for table in SCHEMAS))
    copies = _copy_in(connection, scratch, runs)
    covered = [run.id for run in hidden] + [data.run.id for data in runs]
    connection.execute(f"use {store}")
    for table in SCHEMAS:
        connection.execute(
            f"create temp view {table} as from {copies}.{table} union all by name "
            f"from {store}.{table} where not {of_runs(covered, run_column(table))}"
        )
