"""Runs as immutable Parquet files, which a manifest makes visible."""

import os
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager, nullcontext, suppress
from pathlib import Path
from typing import Any

from evalkit import Batch, Run, RunData, Store, StoreError, Table, run_batch, runs_from
from evalkit_plugins.stores.parquet.backend import BAD_FILE_HINT, FileBackend
from evalkit_plugins.stores.parquet.catalog import Catalog, Head
from evalkit_plugins.stores.parquet.encoding import digest_of, read_table, write_table
from evalkit_plugins.stores.parquet.manifest import TABLES, File, Manifest


class ParquetStore(Store):
    is_shared = True

    def __init__(self, backend: FileBackend) -> None:
        self._backend = backend
        self._catalog = Catalog(backend)

    def __str__(self) -> str:
        return self._backend.root

    def __reduce__(self) -> tuple[Any, ...]:
        return ParquetStore, (self._backend,)

    def add(self, runs: Sequence[RunData], replacing: Collection[str] = ()) -> None:
        self._catalog.prepare()
        for data in runs:
            self._add(data, replace=data.run.id in replacing)
        # Last, so that a writer that dies here leaves a run too many rather than too few.
        for run_id in set(replacing).difference(data.run.id for data in runs):
            self.delete(run_id)

    def _add(self, data: RunData, *, replace: bool) -> None:
        while not (head := self._catalog.head(data.run.id)).manifest.run or replace:
            manifest = Manifest(_as_stored(data.run), self._write(data, head))
            if self._catalog.advance(head, manifest):
                return

    def amend(self, run: Run) -> None:
        self._catalog.prepare()
        while stored := (head := self._catalog.head(run.id)).manifest.run:
            if stored.ingested_at != run.ingested_at:
                return  # another writer has replaced the run that these facts are about
            amended = _as_stored(run.filled_from(stored))  # keeps facts added meanwhile
            if self._catalog.advance(head, Manifest(amended, head.manifest.files)):
                return

    def delete(self, run_id: str) -> None:
        for head in self._catalog.heads([run_id]):
            while run := head.manifest.run:
                if self._catalog.advance(head, Manifest(deleted=run.source_key)):
                    return
                head = self._catalog.head(run_id)

    def delete_many(self, run_ids: Collection[str]) -> None:
        self._backend.each(self.delete, run_ids)
        self._catalog.finish_deletions()

    def deleted(self) -> set[str]:
        heads = self._catalog.heads()
        gone = [(head.run_id, head.manifest.deleted) for head in heads if not head.manifest.run]
        stored_again = {head.manifest.run.source_key for head in heads if head.manifest.run}
        return {name for names in gone for name in names if name} - stored_again

    def _write(self, data: RunData, head: Head) -> dict[Table, File]:
        """New files for the manifest after `head`. No reader sees them until that names them."""
        stem = f"{head.number + 1:08}-{os.urandom(8).hex()}"
        names = {table: f"{stem}-{table}.parquet" for table in TABLES}
        try:
            with self._backend.writable_folder(head.folder) as folder:
                return {
                    table: write_table(data, table, folder / name, f"{head.folder}/{name}")
                    for table, name in names.items()
                }
        except BaseException:
            with suppress(StoreError):
                for name in names.values():
                    self._backend.remove(f"{head.folder}/{name}")
            raise

    def find(self, run_ids: Collection[str] | None = None) -> list[Run]:
        return [manifest.run for manifest in self._manifests(run_ids) if manifest.run]

    def scan(self, table: Table, run_ids: Collection[str] | None = None) -> Iterator[Batch]:
        if table == "runs" or table == "systems":
            if runs := self.find(run_ids):
                yield run_batch(table, runs)
            return
        for file in [m.files[table] for m in self._manifests(run_ids) if m.run]:
            with self._verified(file) as path:
                yield from read_table(table, path)

    def parquet_files(self, runs: Sequence[Run]) -> tuple[dict[Table, list[str]], Any]:
        """Each table's files, one for each run, and the fsspec file system that they need."""
        manifests = {m.run.id: m for m in self._manifests([run.id for run in runs]) if m.run}
        chosen = []
        for run in runs:
            found = manifests.get(run.id)
            if not (found and found.run and found.run.ingested_at == run.ingested_at):
                raise self._backend.error(f"run {run.id} has just been replaced or deleted")
            chosen.append(found.files)
        queried = [file for files in chosen for file in files.values()]
        if not (filesystem := self._backend.filesystem(queried)):
            for file in queried:  # the engine will read these from the disk itself
                with self._verified(file):
                    pass
        addresses = {t: [self._backend.address(files[t].path) for files in chosen] for t in TABLES}
        return addresses, filesystem

    @contextmanager
    def _verified(self, file: File) -> Iterator[Path]:
        with self._backend.local_copy(file.path) as path:
            try:
                if digest_of(path) != file.xxh3:
                    raise self._backend.error("the file is damaged", BAD_FILE_HINT, name=file.path)
                yield path
            except OSError as error:
                cause = f"cannot read the file: {error.strerror or error}"
                raise self._backend.error(cause, BAD_FILE_HINT, name=file.path) from error

    def snapshot(self) -> nullcontext[Store]:
        return nullcontext(_Snapshot(self._backend))

    def _manifests(self, run_ids: Collection[str] | None) -> list[Manifest]:
        return [head.manifest for head in self._catalog.heads(run_ids)]


class _Snapshot(ParquetStore):
    """Reads each run's manifest once."""

    def __init__(self, backend: FileBackend) -> None:
        super().__init__(backend)
        self._seen: dict[str, Manifest] = {}

    def _manifests(self, run_ids: Collection[str] | None) -> list[Manifest]:
        unseen = None if run_ids is None else set(run_ids).difference(self._seen)
        if unseen is None or unseen:
            for head in self._catalog.heads(unseen):
                self._seen.setdefault(head.run_id, head.manifest)
        wanted = self._seen if run_ids is None else dict.fromkeys(run_ids)
        return [self._seen[run_id] for run_id in wanted if run_id in self._seen]


def _as_stored(run: Run) -> Run:
    """A run as it reads back from the tables, which replace invalid Unicode."""
    [stored] = runs_from([run_batch("runs", [run])], [run_batch("systems", [run])])
    return stored
