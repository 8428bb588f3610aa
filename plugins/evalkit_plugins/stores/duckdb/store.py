"""Runs in one DuckDB file."""

import os
import tempfile
from collections.abc import Collection, Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext, suppress
from pathlib import Path

from arro3.core import RecordBatchReader

from evalkit import SCHEMAS, Batch, Location, Run, RunData, Store, StoreError, Table
from evalkit_plugins.engine.bulk_insert import (
    append,
    append_headers,
    limited_memory,
    row_group_size,
)
from evalkit_plugins.engine.connection import Connection, of_runs

_RESERVE_BYTES = 1 << 20


class DuckDBStore(Store):
    def __init__(self, path: str | os.PathLike[str]) -> None:
        self.path = Path(path).expanduser().resolve()
        self._held: Connection | None = None
        if self.path.is_dir():
            raise StoreError("the store must be a file, not a folder", location=Location(str(path)))

    def __str__(self) -> str:
        return str(self.path)

    def exists(self) -> bool:
        return self.path.exists() and self.path.stat().st_size > 0

    @contextmanager
    def connect(
        self, *, write: bool = False, incoming: Sequence[RunData] = ()
    ) -> Iterator[Connection]:
        """A connection with the store's tables. The store's own methods share it meanwhile."""
        if self._held:
            yield self._held
            return
        from evalkit_plugins.stores.duckdb.opening import opened

        with opened(self, self.path, write=write, rows=row_group_size(incoming)) as self._held:
            try:
                # A workspace may lay other runs over the plain names of the tables.
                [(self._catalog,)] = self._held.execute("select current_database()").fetchall()
                yield self._held
            finally:
                self._held = None

    def exclusive(self, incoming: Sequence[RunData]) -> AbstractContextManager[Connection]:
        return self.connect(write=True, incoming=incoming)

    @contextmanager
    def snapshot(self) -> Iterator[Store]:
        with self.connect() if self.exists() else nullcontext():
            yield self

    def add(self, runs: Sequence[RunData], replacing: Collection[str] = ()) -> None:
        by_id = {data.run.id: data for data in runs}
        with (
            self.exclusive(runs) as connection,
            limited_memory(connection, runs),
            self._transaction(),
        ):
            if replacing:
                _remove(connection, replacing, SCHEMAS)
            query = f"select id from runs where {of_runs(by_id, 'id')}"
            for (stored,) in connection.execute(query).fetchall():
                del by_id[stored]
            append(connection, list(by_id.values()))

    def amend(self, run: Run) -> None:
        with self._transaction() as connection:
            _remove(connection, [run.id], ("runs", "systems"))
            append_headers(connection, [run])

    def delete(self, run_id: str) -> None:
        if self.exists():
            with self._transaction() as connection:
                _remove(connection, [run_id], SCHEMAS)

    def scan(self, table: Table, run_ids: Collection[str] | None = None) -> Iterator[Batch]:
        if self.exists():
            with self.connect() as connection:
                wanted = of_runs(run_ids, _run_column(table))
                rows = connection.sql(f"from {self._catalog}.{table} where {wanted}")
                yield from RecordBatchReader.from_arrow(rows)

    def runs(self) -> list[Run]:
        if not self.exists():
            return []
        with self.connect():
            return super().runs()

    @contextmanager
    def _transaction(self) -> Iterator[Connection]:
        with self.connect(write=True) as connection:
            connection.begin()
            try:
                with _room_kept_in(self.path.parent):
                    yield connection
            except BaseException:
                with suppress(Exception):  # the cause matters more than a failure to roll back
                    connection.rollback()
                raise
            connection.commit()


@contextmanager
def _room_kept_in(folder: Path) -> Iterator[None]:
    """A write that fills the disk leaves this much room, so that the next one can tidy up."""
    with ExitStack() as stack:
        with suppress(OSError):
            reserve = stack.enter_context(tempfile.TemporaryFile(dir=folder, buffering=0))
            reserve.write(bytes(_RESERVE_BYTES))
        yield


def _remove(connection: Connection, run_ids: Collection[str], tables: Collection[Table]) -> None:
    for table in tables:
        connection.execute(f"delete from {table} where {of_runs(run_ids, _run_column(table))}")


def _run_column(table: Table) -> str:
    return "id" if table == "runs" else "run_id"
