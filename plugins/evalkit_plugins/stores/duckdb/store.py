"""Runs in one DuckDB file."""

import os
import threading
from collections.abc import Collection, Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryFile
from typing import Any

from arro3.core import RecordBatchReader

from evalkit import Batch, Run, RunData, Store, Table, conform_batch
from evalkit_plugins.engine.bulk_insert import append, append_headers, limited_memory
from evalkit_plugins.engine.connection import Connection, cursor, of_runs
from evalkit_plugins.engine.schema import run_column
from evalkit_plugins.stores.duckdb.errors import as_store_errors, store_error
from evalkit_plugins.stores.duckdb.file import StoreFile, has_content
from evalkit_plugins.stores.duckdb.migrations import open_for_writing
from evalkit_plugins.stores.duckdb.rewrite import rewrite

_RESERVE_BYTES = 1 << 20
_QUEUE_SECONDS = 2


class DuckDBStore(Store):
    """Threads may share a store. Each opens the file for itself, as another process would."""

    def __init__(self, path: str | os.PathLike[str]) -> None:
        self.path = Path(os.path.realpath(os.path.expanduser(path)))
        if os.path.isdir(self.path):
            hint = f"For Parquet files in that folder, write parquet:{path}"
            raise store_error(Path(path), "the store must be a file, not a folder", hint)
        self._held_by_thread: dict[int, StoreFile] = {}
        self._queue = threading.Lock()

    def __str__(self) -> str:
        return str(self.path)

    def __reduce__(self) -> tuple[Any, ...]:
        return DuckDBStore, (self.path,), {"lock_timeout": self.lock_timeout}

    def add(self, runs: Sequence[RunData], replacing: Collection[str] = ()) -> None:
        with self.exclusive(runs) as file:
            stored = _stored_ids(file, [*replacing, *(data.run.id for data in runs)])
            removed = stored.intersection(replacing)
            kept = stored - removed
            new = list({data.run.id: data for data in runs if data.run.id not in kept}.values())
            if removed:
                self._remove_from_backup(file, removed)
                rewrite(file, removed, new)
            else:
                with limited_memory(file.connection, new), _transaction(file) as connection:
                    append(connection, new)

    def amend(self, run: Run) -> None:
        with self.exclusive(()) as file, _transaction(file) as connection:
            if _stored_ids(file, [run.id]):
                for table in ("runs", "systems"):
                    of_run = of_runs([run.id], run_column(table))
                    connection.execute(f"delete from {table} where {of_run}")
                append_headers(connection, [run])

    def delete(self, run_id: str) -> None:
        self.delete_many([run_id])

    def delete_many(self, run_ids: Collection[str]) -> None:
        if run_ids and has_content(self.path):
            self.add([], replacing=run_ids)

    def scan(self, table: Table, run_ids: Collection[str] | None = None) -> Iterator[Batch]:
        # The caller may pause this generator, so the thread's other calls must not share its file.
        with self._opened() as file, cursor(file.connection) as connection:
            wanted = of_runs(run_ids, run_column(table))
            rows = connection.sql(f"from store.{table} where {wanted}")
            for batch in RecordBatchReader.from_arrow(rows):
                yield conform_batch(table, batch)

    def find(self, run_ids: Collection[str] | None = None) -> list[Run]:
        if not has_content(self.path):
            return []
        with self._holding():
            return super().find(run_ids)

    def unmasked(self, run_ids: Collection[str] | None = None) -> list[Run]:
        with self._holding() as file:
            return super().unmasked(run_ids) if file.format == 1 else []

    def exclusive(self, incoming: Sequence[RunData]) -> AbstractContextManager[StoreFile]:
        return self._holding(incoming)

    @contextmanager
    def snapshot(self) -> Iterator[Store]:
        with self._holding() as file:
            yield _Snapshot(file)

    @contextmanager
    def query_connection(self) -> Iterator[Connection]:
        with self._holding() as file, cursor(file.connection) as connection:
            yield connection.execute("use store")

    def _held(self) -> StoreFile | None:
        return self._held_by_thread.get(threading.get_ident())

    @contextmanager
    def _holding(self, incoming: Sequence[RunData] | None = None) -> Iterator[StoreFile]:
        """The open file, which this thread's other calls share until the block ends."""
        with ExitStack() as stack:
            file = stack.enter_context(self._opened(incoming))
            if not self._held():
                self._held_by_thread[threading.get_ident()] = file
                stack.callback(self._held_by_thread.pop, threading.get_ident())
            yield file

    @contextmanager
    def _opened(self, incoming: Sequence[RunData] | None = None) -> Iterator[StoreFile]:
        with as_store_errors(self.path), ExitStack() as stack:
            file = self._held() or StoreFile(self, stack, self.path, incoming)
            if incoming is not None and not file.is_writable:
                cause = "cannot write to the store while it is open for reading"
                raise store_error(self.path, cause, "Close the workspace or snapshot first.")
            if file.format is None:  # not opened yet, or swapped for a rewritten one
                with self._in_turn():
                    if file.is_writable:
                        open_for_writing(file, _Snapshot(file))
                    else:
                        file.open_for_reading()
            yield file

    @contextmanager
    def _in_turn(self) -> Iterator[None]:
        """Queue for the file, so that overlapping readers cannot keep a writing thread out.

        The wait is short, since the thread in front may be waiting for a scan that this one paused.
        """
        is_first = self._queue.acquire(timeout=min(self.lock_timeout, _QUEUE_SECONDS))
        try:
            yield
        finally:
            if is_first:
                self._queue.release()

    def _remove_from_backup(self, file: StoreFile, run_ids: Collection[str]) -> None:
        """Remove the runs' text from the upgrade's backup too, which stays in its old format."""
        if file.backup.exists():
            with as_store_errors(file.backup), ExitStack() as stack:
                backup = StoreFile(self, stack, file.backup, incoming=())
                if backup.attach() and _stored_ids(backup, run_ids):
                    rewrite(backup, without=run_ids)


class _Snapshot(DuckDBStore):
    """Reads one open file from any thread, as DuckDB does when it copies from another store."""

    def __init__(self, file: StoreFile) -> None:
        super().__init__(file.path)
        self._file = file

    def _held(self) -> StoreFile:
        return self._file


def _stored_ids(file: StoreFile, run_ids: Collection[str]) -> set[str]:
    query = f"select id from store.runs where {of_runs(run_ids, 'id')}"
    return {run_id for (run_id,) in file.connection.execute(query).fetchall()}


@contextmanager
def _transaction(file: StoreFile) -> Iterator[Connection]:
    connection = file.connection
    connection.begin()
    try:
        with ExitStack() as stack:
            # A write that fills the disk leaves this much room, so that the next one can tidy up.
            with suppress(OSError):
                reserve = stack.enter_context(TemporaryFile(dir=file.path.parent, buffering=0))
                reserve.write(bytes(_RESERVE_BYTES))
            yield connection
    except BaseException:
        with suppress(Exception):  # the cause matters more than a failure to roll back
            connection.rollback()
        raise
    connection.commit()
