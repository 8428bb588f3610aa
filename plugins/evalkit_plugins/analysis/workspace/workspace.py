"""The runs that a user names, wherever they are, as one set of SQL tables."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from typing import Any

from arro3.core import Array, DataType, RecordBatch
from attrs import frozen

from evalkit import EvalkitError, Options, Plugins, Run, RunData
from evalkit_plugins.analysis.workspace.parquet_views import KeepsParquet, viewing
from evalkit_plugins.analysis.workspace.references import (
    Pool,
    Reference,
    StoreLike,
    load_references,
    not_held,
)
from evalkit_plugins.engine.bulk_insert import append, limited_memory, row_group_size
from evalkit_plugins.engine.connection import Connection, engine, of_runs
from evalkit_plugins.stores.duckdb import migrations
from evalkit_plugins.stores.duckdb.store import DuckDBStore

_TYPES = {
    "varchar": DataType.string(),
    "integer": DataType.int32(),
    "bigint": DataType.int64(),
    "double": DataType.float64(),
    "boolean": DataType.bool(),
}
_RELATIONS = ("runs", "systems", "cases", "results", "metrics", "checks")


@frozen
class Workspace:
    connection: Connection
    named: Sequence[Sequence[Run]]
    """The runs behind each reference. A folder or a database may hold several."""

    @property
    def runs(self) -> list[Run]:
        return list({run.id: run for runs in self.named for run in runs}.values())

    def run(self, index: int = 0) -> Run:
        """The one run behind a reference."""
        first, *others = self.named[index]
        if others:
            raise EvalkitError(
                f"one run is needed, but there are {len(others) + 1}, of which the first is from "
                f"{first.sources[0].name}",
                hint="Name one file, join them with `merge=True`, or name a stored run.",
            )
        return first

    def check_holds(self, runs: Sequence[Run]) -> None:
        """Refuse a run whose rows are not in the tables, since it would seem to have none."""
        for run in runs:
            if not isinstance(run, Run):
                raise TypeError(f"expected one of the workspace's runs, not {type(run).__name__}")
        held = set(self.rows(f"select id from runs where {of_runs([r.id for r in runs], 'id')}"))
        for run in runs:
            if (run.id,) not in held:
                raise not_held(run)

    def rows(
        self, sql: str, parameters: Sequence[Any] | Mapping[str, Any] = ()
    ) -> list[tuple[Any, ...]]:
        return self.connection.execute(sql, parameters).fetchall()

    def put(self, table: str, columns: Mapping[str, str], rows: Iterable[Sequence[Any]]) -> None:
        """Make a temporary table. `columns` gives each name's SQL type."""
        values = list(zip(*rows, strict=True)) or [()] * len(columns)
        arrays = [Array(v, _TYPES[kind]) for v, kind in zip(values, columns.values(), strict=True)]
        self.connection.register("given", RecordBatch.from_arrays(arrays, names=list(columns)))
        self.connection.execute(f"create or replace temp table {table} as from given")
        self.connection.unregister("given")


@contextmanager
def open_workspace(
    references: Iterable[Reference | Pool] | None = None,
    store: StoreLike | None = None,
    options: Options | None = None,
    *,
    jobs: int = 1,
    plugins: Plugins | None = None,
    choose: Callable[[list[Run]], list[Run]] = list,
) -> Iterator[Workspace]:
    """Open the named runs, or with no references every stored run, for reading.

    `choose` narrows "every stored run", newest first, so that the others need not be read.
    Files are read with `options`. If all references are files, the store is not touched.
    """
    with ExitStack() as stack:
        given = load_references(stack, references, options, jobs=jobs, plugins=plugins)
        store = given.store(store, plugins)
        store = store and stack.enter_context(store.snapshot())
        is_attached = isinstance(store, DuckDBStore) and store.exists()
        connection = stack.enter_context(store.connect() if is_attached else engine())  # type: ignore[union-attr]
        workspace = Workspace(connection, given.runs(store, choose))
        copies = given.loaded()
        kept = [] if is_attached else [run for run in workspace.runs if run.id not in copies]
        if kept and isinstance(store, KeepsParquet):
            stack.enter_context(viewing(connection, store, kept))
            is_attached = True
        elif store:
            copies |= {run.id: store.data(run) for run in kept}
        if copies or not is_attached:
            _copy_in(connection, list(copies.values()), beside_store=is_attached)
        yield workspace


def _copy_in(connection: Connection, runs: Sequence[RunData], *, beside_store: bool) -> None:
    [(store,)] = connection.execute("select current_database()").fetchall()
    connection.execute(f"attach ':memory:' as copies (row_group_size {row_group_size(runs)})")
    connection.execute("use copies")
    migrations.migrate(connection, 0)
    with limited_memory(connection, runs):
        append(connection, runs)
    for relation in _RELATIONS if beside_store else ():
        copied = of_runs([data.run.id for data in runs], "id" if relation == "runs" else "run_id")
        connection.execute(
            f"create temporary view {relation} as from copies.{relation} "
            f"union all by name from {store}.{relation} where not {copied}"
        )
