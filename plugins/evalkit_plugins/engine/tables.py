"""Puts runs in front of SQL: in place where their store allows it, else copied into memory."""

import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager

from evalkit import SCHEMAS, Run, RunData, Store
from evalkit_plugins.engine.bulk_insert import append, limited_memory, row_group_size
from evalkit_plugins.engine.connection import Connection, engine, of_runs
from evalkit_plugins.engine.parquet_views import parquet_views
from evalkit_plugins.engine.schema import create_tables, run_column


@contextmanager
def open_tables(
    runs: Sequence[Run], loaded: Mapping[str, RunData], store: Store | None
) -> Iterator[Connection]:
    """A connection whose tables hold at least `runs`. Those not in `loaded` come from `store`."""
    with ExitStack() as stack:
        connection = stack.enter_context(store.query_connection()) if store else None
        in_place = connection is not None
        copies = list(loaded.values())
        if connection is None:
            connection = stack.enter_context(engine())
            if store:
                stored = [run for run in runs if run.id not in loaded]
                in_place = stack.enter_context(parquet_views(connection, store, stored))
                if not in_place:
                    copies += map(store.data, stored)
        if copies or not in_place:
            _copy_in(connection, copies, beside_store=in_place)
        yield connection


def _copy_in(connection: Connection, runs: Sequence[RunData], *, beside_store: bool) -> None:
    [(store,)] = connection.execute("select current_database()").fetchall()
    copies = f"copies_{os.urandom(4).hex()}"  # nested workspaces on one store share its databases
    connection.execute(f"attach ':memory:' as {copies} (row_group_size {row_group_size(runs)})")
    connection.execute(f"use {copies}")
    # `metrics` and `checks` need no union: they read the temporary `results`, which has both.
    relations = SCHEMAS if beside_store else ()
    for relation in relations:  # an older store may have views of these names over its tables
        connection.execute(f"drop view if exists temp.{relation}")
    create_tables(connection)
    with limited_memory(connection, runs):
        append(connection, runs)
    for relation in relations:
        copied = of_runs([data.run.id for data in runs], run_column(relation))
        connection.execute(
            f"create temp view {relation} as from {copies}.{relation} "
            f"union all by name from {store}.{relation} where not {copied}"
        )
