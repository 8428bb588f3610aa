"""Which runs the store holds, and how that changes without a lock.

Each run has a numbered series of manifests, of which the last counts. Every change, even a
deletion, creates the next one, and only one of several competing writers can create it. Numbers
are never reused, so a writer whose view is out of date finds its number taken, and looks again.

After a run's first manifest, its writer leaves an empty file in `ids`. That file distinguishes a
run whose manifest was lost from one whose writer never finished.
"""

import re
from collections.abc import Callable, Collection
from itertools import takewhile

import msgspec

from evalkit import StoreError, runs_from
from evalkit_plugins.stores.parquet.backend import FileBackend
from evalkit_plugins.stores.parquet.encoding import read_small_table
from evalkit_plugins.stores.parquet.manifest import (
    DATA_FILE,
    RUN_ID,
    TABLES,
    Manifest,
    decode,
    encode,
)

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


class Catalog:
    def __init__(self, backend: FileBackend) -> None:
        self._backend = backend

    def prepare(self) -> None:
        """Create or upgrade the store, and check that it can keep writers apart."""
        marker, backend = msgspec.json.encode(_Marker(FORMAT)), self._backend
        if (format := self._format()) is None:
            # The second write is a test: it must be refused, since the file then exists.
            if backend.create(MARKER, marker) and backend.create(MARKER, marker):
                raise backend.error(
                    "this server ignores conditional writes, which keep writers apart",
                    "Use one that honours If-None-Match.",
                )
        elif format < FORMAT:
            heads = self.heads()
            backend.overwrite(MARKER, marker)  # first, so that older versions refuse the store
            unchecked = [head for head in heads if not head.manifest.has_checksum]
            backend.each(lambda head: self._advance(head, head.manifest), unchecked)

    def heads(self, run_ids: Collection[str] | None = None) -> list[Head]:
        """The last manifest of each of these runs that has one, or of all runs."""
        self._format()
        if run_ids is not None and len(run_ids) <= _MOST_SEPARATE_LISTINGS:
            heads = self._backend.each(self._last, sorted(filter(RUN_ID.fullmatch, set(run_ids))))
            return [head for head in heads if head.number]
        ids = (name.removeprefix("ids/") for name in self._backend.names("ids"))
        # A run in `ids` must have a first manifest, so reading that one reports its loss.
        last = dict.fromkeys(filter(RUN_ID.fullmatch, ids), 1) | self._last_numbers("manifests")
        wanted = last.keys() if run_ids is None else last.keys() & run_ids
        return self._backend.each(lambda run_id: self._head(run_id, last[run_id]), sorted(wanted))

    def change(self, run_id: str, next_manifest: Callable[[Head], Manifest | None]) -> None:
        """Write `next_manifest(head)`, unless it is None. Start over if another writer is first."""
        while manifest := next_manifest(head := self._last(run_id)):
            if self._advance(head, manifest):
                return

    def finish_deletions(self) -> None:
        """Remove what killed writers left of the runs that they were deleting."""
        for head in self.heads({name["run"] for name in self._data_files()}):
            if not head.manifest.run:
                self._tidy(head)

    def _advance(self, head: Head, manifest: Manifest) -> bool:
        """Make `manifest` the one after `head`, unless another writer has got there first."""
        last, content = Head(head.run_id, head.number + 1, manifest), encode(manifest)
        if not self._backend.create(_name(last.run_id, last.number), content):
            last = self._head(last.run_id, last.number)  # ours, if the request was sent twice
        try:
            self._tidy(last)
            self._backend.overwrite(f"ids/{head.run_id}", b"")
        except StoreError:
            # A deletion or a replacement promises that the old results are gone.
            if head.manifest.files.get("results") not in (None, manifest.files.get("results")):
                raise
        return encode(last.manifest) == content

    def _tidy(self, head: Head) -> None:
        """Blank the earlier manifests, and remove the files that no later one can name.

        A data file's name has the number of the manifest that it was written for. Once that number
        is taken, a file that the last manifest does not name is unused for good.
        """
        backend = self._backend
        earlier = (_name(head.run_id, number) for number in range(head.number - 1, 0, -1))
        unblanked = list(takewhile(lambda name: backend.read(name) != _SUPERSEDED, earlier))
        # Oldest first, so that if this writer is killed, the next one finds all that are left.
        for name in reversed(unblanked):
            backend.overwrite(name, _SUPERSEDED)
        files = self._data_files(f"/{head.run_id}")
        settled = {file.string for file in files if int(file["number"]) <= head.number}
        backend.each(backend.remove, settled - {file.path for file in head.manifest.files.values()})

    def _data_files(self, subfolder: str = "") -> list[re.Match[str]]:
        """The Parquet files, which are beside the manifests, or in `data` for format 1."""
        names = [n for top in ("manifests", "data") for n in self._backend.names(top + subfolder)]
        return list(filter(None, map(DATA_FILE.fullmatch, names)))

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

    def _last(self, run_id: str) -> Head:
        if not RUN_ID.fullmatch(run_id):
            raise self._backend.error(f"{run_id!r} cannot be a run's id")
        number = self._last_numbers(f"manifests/{run_id}").get(run_id)
        if not number and self._backend.read(f"ids/{run_id}") is None:
            return Head(run_id, 0, Manifest())
        return self._head(run_id, number or 1)

    def _last_numbers(self, folder: str) -> dict[str, int]:
        names = map(_MANIFEST.fullmatch, sorted(self._backend.names(folder)))
        return {name[1]: int(name[2]) for name in names if name}

    def _head(self, run_id: str, number: int) -> Head:
        name = _name(run_id, number)
        content = self._backend.read(name)
        manifest = decode(content, run_id) if content else None
        if manifest and manifest.superseded:
            return self._head(run_id, number + 1)
        if manifest and (manifest.has_checksum or self._verify_format_1(manifest)):
            return Head(run_id, number, manifest)
        if self._backend.read(name) != content:  # another writer has just changed the run
            return self._head(run_id, number)
        raise self._backend.error(
            "the file is missing" if content is None else "the file is damaged",
            f"Restore it from a backup. Or remove its folder and ids/{run_id} from the store, "
            "and ingest the run again.",
            name=name,
        )

    def _verify_format_1(self, manifest: Manifest) -> bool:
        """Whether a manifest without a checksum agrees with its `runs` and `systems` files.

        Those have digests. They are dropped from `manifest.files`, as format 2 has no such files.
        """
        files = manifest.files
        manifest.files = {table: files[table] for table in TABLES}
        runs, systems = (
            read_small_table(self._backend.read(file.path), file) if file else []
            for file in (files.get("runs"), files.get("systems"))
        )
        return runs_from(runs, systems) == [manifest.run]


def _name(run_id: str, number: int) -> str:
    return f"manifests/{run_id}/{number:08}.json"
