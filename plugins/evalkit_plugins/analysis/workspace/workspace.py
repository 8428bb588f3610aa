"""The runs that a user names, wherever they are, as one set of SQL tables."""

import functools
import os
import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from typing import IO, Any

from arro3.core import Array, DataType, RecordBatch
from attrs import frozen

import evalkit
from evalkit import EvalkitError, Location, Options, Plugins, Run, RunData, Store
from evalkit_plugins.analysis.workspace.parquet_views import KeepsParquet, viewing
from evalkit_plugins.engine.bulk_insert import append, limited_memory, row_group_size
from evalkit_plugins.engine.connection import Connection, engine, of_runs
from evalkit_plugins.stores.duckdb import migrations
from evalkit_plugins.stores.duckdb.store import DuckDBStore

Reference = str | os.PathLike[str] | IO[bytes] | Run
"""A path, an open file, a stored run, its id or the start of that, `latest`, or `latest~N`."""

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
                f"one run is needed, but there are {len(others) + 1} in the path that holds "
                f"{first.sources[0].name}",
                hint="Name one file, add --merge to join them, or ingest them and name one's id.",
            )
        return first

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
    references: Iterable[Reference] | None = None,
    store: Store | None = None,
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
    given = None if references is None else list(references)
    with ExitStack() as stack:
        files = {
            index: _load(stack, reference, options, jobs, plugins)
            for index, reference in enumerate(given or ())
            if not isinstance(reference, Run)
            and (not isinstance(reference, str) or os.path.exists(reference))
        }
        if given is not None and len(files) == len(given):
            store = None
        store = store and stack.enter_context(store.snapshot())
        is_attached = isinstance(store, DuckDBStore) and store.exists()
        connection = stack.enter_context(store.connect() if is_attached else engine())  # type: ignore[union-attr]
        stored = functools.cache(store.runs if store else list)
        named = [
            [data.run for data in files[index]]
            if index in files
            else [item if isinstance(item, Run) else find_run(str(item), stored())]
            for index, item in enumerate(given or ())
        ]
        workspace = Workspace(connection, [choose(stored())] if given is None else named)
        copies = {data.run.id: data for runs in files.values() for data in runs}
        kept = [] if is_attached else [run for run in workspace.runs if run.id not in copies]
        if kept and isinstance(store, KeepsParquet):
            stack.enter_context(viewing(connection, store, kept))
            is_attached = True
        elif store:
            copies |= {run.id: store.data(run) for run in kept}
        if copies or not is_attached:
            _copy_in(connection, list(copies.values()), beside_store=is_attached)
        yield workspace


def _load(
    stack: ExitStack, path: Any, options: Options | None, jobs: int, plugins: Plugins | None
) -> list[RunData]:
    runs = stack.enter_context(evalkit.load(path, options, jobs=jobs, plugins=plugins))
    if not runs:
        raise EvalkitError("the folder holds no results", location=Location(str(path)))
    return runs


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


def find_run(reference: str, runs: Sequence[Run]) -> Run:
    """The run that an id, its start, `latest` or `latest~N` names. `runs` is newest first."""
    if latest := re.fullmatch(r"latest(?:~(\d+))?", reference):
        if not runs:
            raise EvalkitError("the store has no runs", hint="Add one with `evalkit ingest FILE`.")
        suite = [run for run in runs if run.suite == runs[0].suite]
        if (back := int(latest[1] or 0)) >= len(suite):
            held = evalkit.counted(len(suite), "run")
            raise EvalkitError(f"there is no {reference}: suite {runs[0].suite!r} has only {held}")
        return suite[back]
    found = [run for run in runs if reference and run.id.startswith(reference.lower())]
    if len(found) > 1:
        ids = ", ".join(run.id for run in found[:5])
        raise EvalkitError(f"{reference!r} starts the ids of {len(found)} runs, such as {ids}")
    if not found:
        raise EvalkitError(
            "there is no such file, and no such stored run",
            location=Location(reference),
            hint="`evalkit history` lists the stored runs.",
        )
    return found[0]
