"""Which runs the store holds, and how that changes without a lock.

Each run has a numbered series of manifests, of which the last counts. Every change, a deletion
too, creates the next one, and of rivals for a number exactly one gets it. No number is ever
freed, so a writer that acts on old news always finds its number taken, and looks again.
"""

import re
from collections.abc import Collection
from itertools import chain
from typing import TypeVar

import msgspec

from evalkit import SCHEMAS, Run, StoreError, Table
from evalkit_plugins.stores.parquet.backend import FileBackend

FORMAT = 1
MARKER = "evalkit-store.json"
RUN_ID = re.compile(r"[\w-]+")

_MANIFEST = re.compile(rf"manifests/({RUN_ID.pattern})/(\d{{8}})\.json")
_DATA = re.compile(rf"data/({RUN_ID.pattern})/(\d{{8}})-\w+-\w+\.parquet")
_MOST_LISTED_APART = 32

S = TypeVar("S", bound=msgspec.Struct)


class _Marker(msgspec.Struct):
    format: int


class File(msgspec.Struct):
    path: str
    size: int
    xxh3: str


class Manifest(msgspec.Struct, omit_defaults=True):
    """An empty one says that the run was deleted."""

    run: Run | None = None
    files: dict[Table, File] = {}
    superseded: bool = False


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

    def check_format(self) -> None:
        if (content := self._backend.read(MARKER)) is None:
            return
        if (found := self._decoded(MARKER, content, _Marker).format) > FORMAT:
            raise self._backend.error(
                f"the store has format {found}, from a newer evalkit; this one has {FORMAT}",
                "It was left untouched. Upgrade evalkit.",
            )

    def prepare(self) -> None:
        """Create the store if need be, and make sure that it can keep writers apart."""
        self.check_format()
        marker = msgspec.json.encode(_Marker(FORMAT))
        if self._backend.create(MARKER, marker) and self._backend.create(MARKER, marker):
            raise self._backend.error(
                "this server ignores conditional writes, which keep writers apart",
                "Use one that honours If-None-Match.",
            )

    def heads(self, run_ids: Collection[str] | None = None) -> list[Head]:
        """The last manifest of each of some runs, or of all, if it has any."""
        self.check_format()
        if run_ids is None or len(run_ids) > _MOST_LISTED_APART:
            folders = ["manifests"]
        else:
            folders = [f"manifests/{run_id}" for run_id in run_ids if RUN_ID.fullmatch(run_id)]
        last = self._last_numbers(folders)
        wanted = last.keys() if run_ids is None else last.keys() & run_ids
        return self._backend.each(lambda run_id: self._head(run_id, last[run_id]), sorted(wanted))

    def head(self, run_id: str) -> Head:
        """One run's, to build on."""
        if not RUN_ID.fullmatch(run_id):
            raise self._backend.error(f"{run_id!r} cannot be a run's id")
        number = self._last_numbers([f"manifests/{run_id}"]).get(run_id, 0)
        return self._head(run_id, number) if number else Head(run_id, 0, Manifest())

    def advance(self, head: Head, manifest: Manifest) -> bool:
        """Make `manifest` the one after `head`, unless a rival has got there first."""
        last = Head(head.run_id, head.number + 1, manifest)
        if not self._backend.create(_name(last.run_id, last.number), msgspec.json.encode(manifest)):
            last = self._head(last.run_id, last.number)  # ours, if the request was sent twice
        try:
            self._tidy(last)
        except StoreError:
            if not manifest.run:  # only a deletion promises that files are gone
                raise
        return last.manifest.files == manifest.files

    def _tidy(self, head: Head) -> None:
        """Remove what neither this manifest nor any later one can name.

        A file's name has the number that its writer hoped for. If that is taken, it has lost.
        """
        kept = {file.path for file in head.manifest.files.values()}
        dead = [
            name
            for name in self._backend.names(head.folder)
            if (parts := _DATA.fullmatch(name)) and int(parts[2]) <= head.number
            if name not in kept
        ]
        self._backend.each(self._backend.remove, dead)
        if head.number > 1:
            blank = msgspec.json.encode(Manifest(superseded=True))
            self._backend.overwrite(_name(head.run_id, head.number - 1), blank)

    def _last_numbers(self, folders: list[str]) -> dict[str, int]:
        names = sorted(chain.from_iterable(self._backend.each(self._backend.names, folders)))
        return {parts[1]: int(parts[2]) for parts in map(_MANIFEST.fullmatch, names) if parts}

    def _head(self, run_id: str, number: int) -> Head:
        name = _name(run_id, number)
        if (content := self._backend.read(name)) is None:
            raise self._backend.error("the manifest is missing", "Try again.", name=name)
        manifest = self._decoded(name, content, Manifest)
        if manifest.superseded:
            return self._head(run_id, number + 1)
        if manifest.run and not _is_sound(manifest, run_id):
            raise self._damaged(name)
        return Head(run_id, number, manifest)

    def _decoded(self, name: str, content: bytes, kind: type[S]) -> S:
        try:
            return msgspec.json.decode(content, type=kind)
        except (msgspec.DecodeError, UnicodeError):
            raise self._damaged(name) from None

    def _damaged(self, name: str) -> StoreError:
        hint = "Restore it from a backup, or remove its folder and ingest the run again."
        return self._backend.error(
            "the file is damaged", None if name == MARKER else hint, name=name
        )


def _name(run_id: str, number: int) -> str:
    return f"manifests/{run_id}/{number:08}.json"


def _is_sound(manifest: Manifest, run_id: str) -> bool:
    """Whether it is this run's, and names all its tables and nothing outside its folder."""
    owners = [(parts := _DATA.fullmatch(f.path)) and parts[1] for f in manifest.files.values()]
    return bool(manifest.run and manifest.run.id == run_id) and owners == [run_id] * len(SCHEMAS)
