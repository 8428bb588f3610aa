"""Puts runs in front of SQL: in place where their store allows it, else copied into memory."""

import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, nullcontext
from functools import cache

import evalkit
from evalkit import SCHEMAS, Run, RunData, Store
from evalkit_plugins.engine.bulk_insert import append, limited_memory, row_group_size
from evalkit_plugins.engine.connection import Connection, engine, of_runs
from evalkit_plugins.engine.parquet_views import parquet_views
from evalkit_plugins.engine.schema import create_tables, run_column


@contextmanager
def open_tables(
    runs: Sequence[Run], loaded: Mapping[str, RunData], store: Store | None
) -> Iterator[tuple[Connection, Callable[[], None]]]:
    """A connection whose tables hold at least `runs`. Those not in `loaded` come from `store`.

    A store's own database has its other runs too. Masking those of format 1 is slow, so they are
    hidden until the function that comes with the connection is called.
    """
    copies = list(loaded.values())
    with store.query_connection() if store else nullcontext() as own:
        if store and own:
            old, named = store.unmasked(), {run.id for run in runs}
            hidden = [run for run in old if run.id not in named]
            if copies or old:
                _overlay(own, copies, hidden)

            @cache
            def unhide() -> None:
                if hidden:
                    _overlay(own, [*copies, *evalkit.mask_old_runs(store, hidden).values()])

            yield own, unhide
            return
    stored = [run for run in runs if run.id not in loaded]
    with engine() as connection, parquet_views(connection, store, stored) as is_in_place:
        if not is_in_place:
            _copy_in(connection, copies + [store.data(run) for run in stored if store])
        elif copies:
            _overlay(connection, copies)
        yield connection, lambda: None


def _copy_in(connection: Connection, runs: Sequence[RunData]) -> str:
    """Put the runs in a new database, which is left in use. Returns its name."""
    name = f"copies_{os.urandom(4).hex()}"  # nested workspaces on one store share its databases
    connection.execute(f"attach ':memory:' as {name} (row_group_size {row_group_size(runs)})")
    create_tables(connection.execute(f"use {name}"))
    with limited_memory(connection, runs):
        append(connection, runs)
    return name


def _overlay(connection: Connection, runs: Sequence[RunData], hidden: Sequence[Run] = ()) -> None:
    """Cover the tables in use with views that have these runs too, and any columns that they lack.

    `metrics` and `checks` follow, since they read `results`.
    """
    [(store,)] = connection.execute("select current_database()").fetchall()
    connection.execute("".join(f"drop view if exists temp.{table};" for table in SCHEMAS))
    copies = _copy_in(connection, runs)
    covered = [run.id for run in hidden] + [data.run.id for data in runs]
    connection.execute(f"use {store}")
    for table in SCHEMAS:
        connection.execute(
            f"create temp view {table} as from {copies}.{table} union all by name "
            f"from {store}.{table} where not {of_runs(covered, run_column(table))}"
        )
