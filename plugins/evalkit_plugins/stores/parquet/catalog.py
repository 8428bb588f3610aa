"""Which runs the store holds, and how that changes without a lock.

Each run has a numbered series of manifests, of which the last counts. Every change, even a
deletion, creates the next one, and only one of several competing writers can create it. Numbers
are never reused, so a writer whose view is out of date finds its number taken, and looks again.
"""

import re
from collections.abc import Collection
from itertools import chain, takewhile

import msgspec

from evalkit import StoreError, runs_from
from evalkit_plugins.stores.parquet.backend import FileBackend
from evalkit_plugins.stores.parquet.encoding import read_small_table
from evalkit_plugins.stores.parquet.manifest import DATA_FILE, RUN_ID, Manifest, decode, encode

FORMAT = 2
MARKER = "evalkit-store.json"

_MANIFEST = re.compile(rf"manifests/({RUN_ID.pattern})/(\d{{8}})\.json")
_SUPERSEDED = encode(Manifest(superseded=True))
_MOST_SEPARATE_LISTINGS = 32


class _Marker(msgspec.Struct):
    format: int


class Head(msgspec.Struct):
    """A run's last manifest. Its number is 0 if there never was one."""

    run_id: str
    number: int
    manifest: Manifest

    @property
    def folder(self) -> str:
        return f"data/{self.run_id}"


class Catalog:
    def __init__(self, backend: FileBackend) -> None:
        self._backend = backend

    def prepare(self) -> None:
        """Create or upgrade the store, and check that it can keep writers apart."""
        marker, backend = msgspec.json.encode(_Marker(FORMAT)), self._backend
        if (format := self._format()) is None:
            if backend.create(MARKER, marker) and backend.create(MARKER, marker):
                raise backend.error(
                    "this server ignores conditional writes, which keep writers apart",
                    "Use one that honours If-None-Match.",
                )
        elif format < FORMAT:
            heads = self.heads()
            backend.overwrite(MARKER, marker)  # first, so that older versions refuse the store
            # Only for speed: a manifest with no checksum is verified by two more reads.
            unchecked = [head for head in heads if not head.manifest.has_checksum]
            backend.each(lambda head: self.advance(head, head.manifest), unchecked)

    def heads(self, run_ids: Collection[str] | None = None) -> list[Head]:
        """The last manifest of each of these runs that has one, or of all runs."""
        self._format()
        if run_ids is None or len(run_ids) > _MOST_SEPARATE_LISTINGS:
            folders = ["manifests"]
        else:
            folders = [f"manifests/{run_id}" for run_id in run_ids if RUN_ID.fullmatch(run_id)]
        last = self._last_numbers(folders)
        wanted = last.keys() if run_ids is None else last.keys() & run_ids
        return self._backend.each(lambda run_id: self._head(run_id, last[run_id]), sorted(wanted))

    def head(self, run_id: str) -> Head:
        """The manifest that a change to this run must follow."""
        if not RUN_ID.fullmatch(run_id):
            raise self._backend.error(f"{run_id!r} cannot be a run's id")
        number = self._last_numbers([f"manifests/{run_id}"]).get(run_id, 0)
        return self._head(run_id, number) if number else Head(run_id, 0, Manifest())

    def advance(self, head: Head, manifest: Manifest) -> bool:
        """Make `manifest` the one after `head`, unless another writer has got there first."""
        last = Head(head.run_id, head.number + 1, manifest)
        if not self._backend.create(_name(last.run_id, last.number), encode(manifest)):
            last = self._head(last.run_id, last.number)  # ours, if the request was sent twice
        try:
            self.tidy(last)
        except StoreError:
            # A deletion or a replacement promises that the old results are gone.
            if head.manifest.files.get("results") not in (None, manifest.files.get("results")):
                raise
        return last.manifest.files == manifest.files

    def tidy(self, head: Head) -> None:
        """Blank the earlier manifests, and remove the files that no later one can name.

        A file's name has the number that its writer hoped for, so it is dead once that is taken.
        """
        backend = self._backend
        earlier = (_name(head.run_id, number) for number in range(head.number - 1, 0, -1))
        # Oldest first, so that whoever comes after a killed writer finds all that it left.
        for name in reversed(list(takewhile(lambda n: backend.read(n) != _SUPERSEDED, earlier))):
            backend.overwrite(name, _SUPERSEDED)
        kept = {file.path for file in head.manifest.files.values()}
        dead = [
            name
            for name in backend.names(head.folder)
            if (parts := DATA_FILE.fullmatch(name)) and int(parts[2]) <= head.number
            if name not in kept
        ]
        backend.each(backend.remove, dead)

    def finish_deletions(self) -> None:
        """Remove what killed writers left of the runs that they were deleting."""
        with_files = {name.split("/")[1] for name in self._backend.names("data")}
        for head in self.heads(with_files):
            if not head.manifest.run:
                self.tidy(head)

    def _format(self) -> int | None:
        """The store's format, if it exists. A newer one is refused."""
        if (content := self._backend.read(MARKER)) is None:
            return None
        try:
            format = msgspec.json.decode(content, type=_Marker).format
        except (msgspec.DecodeError, UnicodeError):
            raise self._backend.error("the file is damaged", name=MARKER) from None
        if format > FORMAT:
            raise self._backend.error(
                f"the store has format {format}, from a newer evalkit; this one has {FORMAT}",
                "It was left untouched. Upgrade evalkit.",
            )
        return format

    def _last_numbers(self, folders: list[str]) -> dict[str, int]:
        names = sorted(chain.from_iterable(self._backend.each(self._backend.names, folders)))
        return {parts[1]: int(parts[2]) for parts in map(_MANIFEST.fullmatch, names) if parts}

    def _head(self, run_id: str, number: int) -> Head:
        name = _name(run_id, number)
        if (content := self._backend.read(name)) is None:
            raise self._backend.error("the manifest is missing", "Try again.", name=name)
        manifest = decode(content, run_id)
        if manifest and manifest.superseded:
            return self._head(run_id, number + 1)
        if manifest and (manifest.has_checksum or self._agrees_with_tables(manifest)):
            return Head(run_id, number, manifest)
        if self._backend.read(name) != content:  # another writer has just removed those tables
            return self._head(run_id, number)
        hint = "Restore the run from a backup, or remove this file's folder and ingest it again."
        raise self._backend.error("the file is damaged", hint, name=name)

    def _agrees_with_tables(self, manifest: Manifest) -> bool:
        """Whether the run's `runs` and `systems` files, which have digests, say the same."""
        runs, systems = (
            read_small_table(self._backend.read(file.path), file)
            for file in (manifest.files["runs"], manifest.files["systems"])
        )
        return runs_from(runs, systems) == [manifest.run]


def _name(run_id: str, number: int) -> str:
    return f"manifests/{run_id}/{number:08}.json"
