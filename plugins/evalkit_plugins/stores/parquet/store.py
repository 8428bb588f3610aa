"""Runs as immutable Parquet files, which a manifest makes visible."""

import os
from collections.abc import Collection, Iterator, Sequence
from contextlib import nullcontext, suppress
from functools import partial
from itertools import chain
from typing import Any

from evalkit import Batch, Run, RunData, Store, StoreError, Table, run_batch, runs_from
from evalkit_plugins.stores.parquet.backend import FileBackend
from evalkit_plugins.stores.parquet.bucket import Bucket
from evalkit_plugins.stores.parquet.catalog import Catalog, Head
from evalkit_plugins.stores.parquet.encoding import read_table, write_table
from evalkit_plugins.stores.parquet.folder import Folder
from evalkit_plugins.stores.parquet.manifest import TABLES, Manifest


def open_folder(path: str) -> Store:
    if not path or "://" in path:
        hint = "Write parquet:PATH, or s3://BUCKET/PREFIX for a bucket."
        raise StoreError("a Parquet store needs the path of a folder", hint=hint)
    return ParquetStore(Folder(path))


def open_bucket(address: str) -> Store:
    return ParquetStore(Bucket(f"s3:{address}"))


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
            self._catalog.change(data.run.id, partial(self._write, data, data.run.id in replacing))
        # Last, so that a writer that dies here leaves a run too many rather than too few.
        for run_id in set(replacing).difference(data.run.id for data in runs):
            self.delete(run_id)

    def amend(self, run: Run) -> None:
        self._catalog.prepare()
        self._catalog.change(run.id, partial(_amended, run))

    def delete(self, run_id: str) -> None:
        if self._catalog.heads([run_id]):
            self._catalog.change(run_id, _deleted)

    def delete_many(self, run_ids: Collection[str]) -> None:
        self._backend.each(self.delete, run_ids)
        self._catalog.finish_deletions()

    def deleted(self) -> set[str]:
        gone, stored = set(), set()
        for head in self._catalog.heads():
            if run := head.manifest.run:
                stored.add(run.source_key)
            else:
                gone.add(head.run_id)
                if source_key := head.manifest.deleted:
                    gone.add(source_key)
        return gone - stored

    def _write(self, data: RunData, replace: bool, head: Head) -> Manifest | None:
        """Write the run's files, and return the manifest after `head` that makes them visible."""
        if head.manifest.run and not replace:
            return None
        folder, stem = f"manifests/{head.run_id}", f"{head.number + 1:08}-{os.urandom(8).hex()}"
        names = {table: f"{folder}/{stem}-{table}.parquet" for table in TABLES}
        try:
            with self._backend.writable_folder(folder) as local:
                files = {t: write_table(data, t, local, name) for t, name in names.items()}
        except BaseException:
            with suppress(StoreError):
                self._backend.each(self._backend.remove, names.values())
            raise
        return Manifest(_as_stored(data.run), files)

    def find(self, run_ids: Collection[str] | None = None) -> list[Run]:
        return [manifest.run for manifest in self._manifests(run_ids) if manifest.run]

    def unmasked(self, run_ids: Collection[str] | None = None) -> list[Run]:
        stored = self._manifests(run_ids)  # only format 1 kept its files in `data`
        return [m.run for m in stored if m.run and m.files["results"].path.startswith("data/")]

    def scan(self, table: Table, run_ids: Collection[str] | None = None) -> Iterator[Batch]:
        if table == "runs" or table == "systems":
            if runs := self.find(run_ids):
                yield run_batch(table, runs)
            return
        for file in [m.files[table] for m in self._manifests(run_ids) if m.run]:
            with self._backend.verified_copy(file) as path:
                yield from read_table(table, path)

    def parquet_files(self, runs: Sequence[Run]) -> tuple[dict[Table, list[str]], Any]:
        """Each table's files, one for each run, and the fsspec file system that they need."""
        manifests = {m.run.id: m for m in self._manifests([run.id for run in runs]) if m.run}
        for run in runs:
            found = manifests.get(run.id, Manifest()).run
            if not found or found.ingested_at != run.ingested_at:
                raise self._backend.error(f"run {run.id} has just been replaced or deleted")
        files = {table: [manifests[run.id].files[table] for run in runs] for table in TABLES}
        filesystem = self._backend.filesystem(list(chain(*files.values())))
        return {t: [self._backend.address(f.path) for f in files[t]] for t in TABLES}, filesystem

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


def _amended(run: Run, head: Head) -> Manifest | None:
    stored = head.manifest.run
    if not stored or stored.ingested_at != run.ingested_at:
        return None  # another writer has replaced the run that these facts are about
    return Manifest(_as_stored(run.filled_from(stored)), head.manifest.files)


def _deleted(head: Head) -> Manifest | None:
    return Manifest(deleted=run.source_key) if (run := head.manifest.run) else None


def _as_stored(run: Run) -> Run:
    """A run as it reads back from the tables, which replace invalid Unicode."""
    [stored] = runs_from([run_batch("runs", [run])], [run_batch("systems", [run])])
    return stored
