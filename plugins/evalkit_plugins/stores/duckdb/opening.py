"""Opens the store's file: creates it, waits for its lock, checks what it is, and upgrades it."""

import os
import re
import shutil
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

import duckdb

from evalkit import Location, Store, StoreError
from evalkit_plugins.engine.connection import Connection, engine, literal
from evalkit_plugins.stores.duckdb import migrations

_STORAGE = "storage_version 'v1.4.0'"  # so that notebooks with DuckDB 1.4 can open the file
_HOLDER = re.compile(r"Conflicting lock is held in (.*?\(PID \d+\))|already open in\s+(.*)")
_RETRY_SECONDS = 0.05
_QUIET_SECONDS = 2


@contextmanager
def opened(store: Store, path: Path, *, write: bool, rows: int) -> Iterator[Connection]:
    """A connection whose database in use is the store, and writes row groups of `rows` rows.

    DuckDB's errors become `StoreError`s.
    """
    try:
        with engine() as connection:
            file = _File(connection, store, path, rows)
            if write:
                file.create()
            version = file.attach(write=write)
            if not version:
                if not write:  # a first ingest was cut short, so the store has no runs
                    connection.execute("use memory")
                migrations.migrate(connection, version)
            elif version < len(migrations.MIGRATIONS):
                file.upgrade()
                file.attach(write=write)
            yield connection
    except duckdb.InterruptException:
        raise KeyboardInterrupt from None
    except duckdb.Error as error:
        raise _error(path, *_explained(error)) from error
    except OSError as error:
        if not str(error.filename).startswith(str(path.parent)):
            raise
        raise _error(path, f"cannot write the store: {error.strerror}") from error


class _File:
    def __init__(self, connection: Connection, store: Store, path: Path, rows: int) -> None:
        self._connection, self._store, self._path = connection, store, path
        self._writing = f"row_group_size {rows}"

    def create(self) -> None:
        """Put an empty database in place in one step, so that no one sees half a header."""
        path = self._path
        if path.exists() and path.stat().st_size:
            return
        # DuckDB takes the one for the start of a URL's query, and the other for a separator.
        if "?" in str(path.parent) or (os.sep == "/" and "\\" in str(path)):
            cause = (
                "DuckDB cannot write under a folder with `?` in its name, or to a path with `\\`"
            )
            raise _error(path, cause, "Name another place with --store.")
        path.parent.mkdir(parents=True, exist_ok=True)
        draft = path.with_name(f".{path.name}.{os.urandom(4).hex()}")
        try:
            self._connection.execute(
                f"attach {literal(str(draft))} as draft (type duckdb, {_STORAGE}); detach draft"
            )
            if not path.exists():
                # A link cannot overwrite a rival's store. Without links, attaching creates it.
                with suppress(OSError):
                    path.hardlink_to(draft)
            elif not path.stat().st_size:
                draft.replace(path)
        finally:
            draft.unlink(missing_ok=True)

    def attach(self, *, write: bool) -> int:
        """Take the lock, and return the store's version."""
        options = self._writing if write else "read_only"
        if write and not self._path.exists():  # on a file that exists, this would convert it
            options += f", {_STORAGE}"
        self._when_free(f"attach {literal(str(self._path))} as store (type duckdb, {options})")
        # Closing would otherwise fold a stranger's log into a file that is to be left untouched.
        self._connection.execute("use store; pragma disable_checkpoint_on_shutdown")
        version, latest = migrations.version_of(self._connection), len(migrations.MIGRATIONS)
        if version is None:
            cause = "this is another program's database, not an evalkit store"
            raise _error(self._path, cause, "It was left untouched. Name another with --store.")
        if version > latest:
            cause = f"the store has format {version}, from a newer evalkit; this one has {latest}"
            raise _error(self._path, cause, "It was left untouched. Upgrade evalkit.")
        self._connection.execute("pragma enable_checkpoint_on_shutdown")
        return version

    def _when_free(self, statement: str) -> None:
        holder, since, timeout, tell = None, 0.0, self._store.lock_timeout, self._store.on_wait
        while True:
            try:
                self._connection.execute(statement)
                return
            except duckdb.Error as error:
                if (held_by := _holder(error)) is None:
                    raise
            if held_by != holder:
                holder, since = held_by, time.monotonic()
            waited = time.monotonic() - since
            if waited >= timeout:
                raise _error(
                    self._path,
                    f"the store is held by {holder}; gave up after {timeout:g} seconds",
                    "Close its connection and try again. Even an idle reader blocks a writer.",
                )
            if tell and waited >= _QUIET_SECONDS:
                tell(held_by)
                tell = None
            time.sleep(_RETRY_SECONDS)

    def upgrade(self) -> None:
        """Back the store up and migrate it, unless a rival has just done so. Ends detached."""
        self._detach()
        version = self.attach(write=True)
        self._connection.execute("checkpoint")
        backup = self._path.with_name(f"{self._path.name}.format-{version}.bak")
        # Closing any handle on the file drops this process's lock, so this one is closed last.
        with self._path.open("rb") as original:
            if version < len(migrations.MIGRATIONS):
                _back_up(original, backup)
                try:
                    migrations.migrate(self._connection, version)
                except duckdb.Error as error:
                    cause = f"cannot upgrade the store from format {version}: {error}"
                    hint = f"It is unchanged, and there is a copy at {backup}."
                    raise _error(self._path, cause, hint) from error
                # Schema changes that were left in the log have made files unopenable.
                self._connection.execute("checkpoint")
            self._detach()

    def _detach(self) -> None:
        self._connection.execute("use memory; detach store")


def _holder(error: duckdb.Error) -> str | None:
    if found := _HOLDER.search(str(error)):
        return found[1] or found[2]
    if "Unique file handle conflict" in str(error):
        return f"another connection in this process (PID {os.getpid()})"
    return "another process" if "Could not set lock" in str(error) else None


def _back_up(original: BinaryIO, backup: Path) -> None:
    unfinished = backup.with_name(f".{backup.name}")
    with unfinished.open("wb") as copy:
        shutil.copyfileobj(original, copy)
        copy.flush()
        os.fsync(copy.fileno())
    unfinished.replace(backup)


def _explained(error: duckdb.Error) -> tuple[str, str | None]:
    cause = str(error).partition("\n")[0]
    if re.search("No space left|quota|File too large", cause):
        return "the disk is full", "Earlier runs are whole. Make room and try again."
    if "not a valid DuckDB" in cause:
        hint = "It was left untouched. Name another file with --store, or restore a backup."
        return "this is not a DuckDB file, or its beginning is damaged", hint
    if re.search("checksum|[Cc]orrupt|Could not read enough bytes|Serialization", cause):
        return f"the store is damaged ({cause})", "Restore a backup, or name another with --store."
    return cause, None


def _error(path: Path, cause: str, hint: str | None = None) -> StoreError:
    return StoreError(cause, location=Location(str(path)), hint=hint)
