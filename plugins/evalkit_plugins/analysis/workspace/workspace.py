"""Opens the named runs as SQL tables, and runs queries on them."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from itertools import chain
from typing import Any

from arro3.core import Array, DataType, RecordBatch
from attrs import frozen

import evalkit
from evalkit import EvalkitError, Location, Options, Plugins, Run, RunData
from evalkit_plugins.analysis.workspace.references import (
    Pool,
    Reference,
    StoreLike,
    as_store,
    find_runs,
    load_references,
    not_held,
)
from evalkit_plugins.engine.connection import Connection, of_runs
from evalkit_plugins.engine.tables import open_tables

_TYPES = {
    "varchar": DataType.string(),
    "integer": DataType.int32(),
    "bigint": DataType.int64(),
    "double": DataType.float64(),
    "boolean": DataType.bool(),
}
_SHOWN_VAR = """
    with kept as (select run_id, vars from cases union all select run_id, metadata from results)
    select 1 from (from kept where {}), json_each(vars) as var
    where lower(var.key) = lower(?) and (var.value ->> '$') != ? limit 1
"""


@frozen
class Workspace:
    connection: Connection
    named: Sequence[Sequence[Run]]
    """The runs behind each reference. A folder or a database may hold several."""
    unhide_old_runs: Callable[[], None]
    """Adds the store's other format 1 runs to the tables, masked. They are left out until then."""

    @property
    def runs(self) -> list[Run]:
        return _distinct(self.named)

    def run(self, index: int = 0) -> Run:
        """The one run behind a reference."""
        first, *others = runs = _distinct([self.named[index]])
        if others:
            raise EvalkitError(
                f"one run is needed, but there are {len(runs)}",
                location=Location(first.sources[0].name),
                hint=_how_to_name_one(runs),
            )
        return first

    def check_holds(self, runs: Sequence[Run]) -> None:
        """Refuse a run whose rows are not in the tables, since it would seem to have none."""
        for run in runs:
            if not isinstance(run, Run):
                raise TypeError(f"expected one of the workspace's runs, not {type(run).__name__}")
        named = {run.id for run in self.runs}
        if others := {run.id: run for run in runs if run.id not in named}:
            self.unhide_old_runs()
            held = self.rows(f"select id from runs where {of_runs(others, 'id')}")
            if missing := others.keys() - {run_id for (run_id,) in held}:
                raise not_held(others[min(missing)])

    def check_hidden(self, runs: Sequence[Run], names: Sequence[str]) -> None:
        """Refuse a stored run that shows any of these vars: only reading a file masks them."""
        for run in runs:
            for name in sorted(set(names).difference(run.options.get("hide-var", ()))):
                if self.rows(_SHOWN_VAR.format(of_runs([run.id])), [name, evalkit.MASK]):
                    raise EvalkitError(
                        f"run {run.id} was stored with the values of {name!r}, a var to hide",
                        hint="Delete the run, and ingest its file again with `hide_vars=...`.",
                    )

    def rows(
        self, sql: str, parameters: Sequence[Any] | Mapping[str, Any] = ()
    ) -> list[tuple[Any, ...]]:
        return self.connection.execute(sql, parameters).fetchall()

    def arrays(self, sql: str) -> list[Any]:
        """Each column as a NumPy array."""
        return list(self.connection.execute(sql).fetchnumpy().values())

    def put(self, table: str, columns: Mapping[str, str], rows: Iterable[Sequence[Any]]) -> None:
        """Make a temporary table. `columns` gives each name's SQL type."""
        values = list(zip(*rows, strict=True)) or [()] * len(columns)
        arrays = [Array(v, _TYPES[kind]) for v, kind in zip(values, columns.values(), strict=True)]
        self.put_arrays(table, dict(zip(columns, arrays, strict=True)))

    def put_arrays(self, table: str, columns: Mapping[str, Any]) -> None:
        """Make a temporary table of NumPy or Arrow arrays."""
        self.connection.register("given", RecordBatch.from_pydict(dict(columns)))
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
    only_totals: bool = False,
) -> Iterator[Workspace]:
    """Open the named runs, or with no references every stored run, for reading.

    `choose` narrows "every stored run", newest first, so that the others need not be read.
    Files are read with `options`. If all references are files, the store is not touched.
    Runs of store format 1 are masked, which takes a pass over their texts. A caller that shows
    none of those texts can skip it with `only_totals`.
    """
    with ExitStack() as stack:
        given = [] if references is None else references
        store = as_store(store, plugins)
        items = load_references(stack, given, store, options, jobs, plugins)
        members = list(chain(*items))
        loaded = {data.run.id: data for data in members if isinstance(data, RunData)}
        is_store_needed = references is None or not all(isinstance(m, RunData) for m in members)
        store = stack.enter_context(store.snapshot()) if store and is_store_needed else None
        named = find_runs(items, store, options)
        if references is None:
            named = [choose(store.runs() if store else [])]
        if store:
            stored = [run for run in _distinct(named) if run.id not in loaded]
            masked = evalkit.mask_old_runs(store, stored, only_totals=only_totals)
            named = [[masked[r.id].run if r.id in masked else r for r in runs] for runs in named]
            loaded |= masked
        with open_tables(_distinct(named), loaded, store) as (connection, unhide):
            workspace = Workspace(connection, named, unhide)
            workspace.check_hidden(workspace.runs, options.hide_vars if options else ())
            yield workspace


def _how_to_name_one(runs: Sequence[Run]) -> str:
    if runs[0].fields.get("run"):
        return "If they are only trials, add `mapping={'run': ''}`. If not, ingest them."
    hint = "Name one file or a stored run. If they are shards of one run, add `merge=True`."
    if all("time" not in run.assumed for run in runs):
        hint += f"\nThe newest is {max(runs, key=lambda run: run.time).sources[0].name}."
    return hint


def _distinct(named: Sequence[Sequence[Run]]) -> list[Run]:
    return list({run.id: run for runs in named for run in runs}.values())
