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

from evalkit import Location, StoreError
from evalkit_plugins.stores.duckdb import migrations
from evalkit_plugins.stores.duckdb.engine import Connection, engine, literal
from evalkit_plugins.stores.duckdb.writing import ROW_GROUP_SIZE

ALIAS = "store"

# Notebooks with DuckDB 1.4 can still open the file.
_WRITING = f"storage_version 'v1.4.0', row_group_size {ROW_GROUP_SIZE}"
_HOLDER = re.compile(r"Conflicting lock is held in (.*?\(PID \d+\))|already open in\s+(.*)")
_RETRY_SECONDS = 0.05


@contextmanager
def opened(path: Path, *, write: bool, patience: float) -> Iterator[Connection]:
    """A connection whose database in use is the store. DuckDB's errors become `StoreError`s."""
    try:
        with engine() as connection:
            if write:
                _create(connection, path)
            version = _attach(connection, path, write, patience)
            if version < len(migrations.MIGRATIONS):
                _upgrade(connection, path, version, write, patience)
            yield connection
    except duckdb.Error as error:
        if isinstance(error, duckdb.InterruptException):
            raise KeyboardInterrupt from None
        raise _explained(error, path) from error


def _create(connection: Connection, path: Path) -> None:
    """Put an empty database in place in one step, so that no one ever sees half a header."""
    if path.exists() and path.stat().st_size:
        return
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        draft = path.with_name(f".{path.name}.{os.urandom(4).hex()}")
        try:
            connection.execute(f"attach {literal(str(draft))} as draft (type duckdb, {_WRITING})")
            connection.execute("detach draft")
            if not path.exists():
                # A link cannot overwrite a rival's store. Without links, opening creates it.
                with suppress(OSError):
                    path.hardlink_to(draft)
            elif not path.stat().st_size:
                draft.replace(path)
        finally:
            draft.unlink(missing_ok=True)
    except OSError as error:
        raise StoreError(
            f"cannot create the store: {error.strerror}", location=Location(str(path))
        ) from None


def _attach(connection: Connection, path: Path, write: bool, patience: float) -> int:
    """Returns the store's version. `patience` is how long to wait for any one holder."""
    options = _WRITING if write else "read_only"
    holder, deadline = None, 0.0
    while True:
        try:
            connection.execute(f"attach {literal(str(path))} as {ALIAS} (type duckdb, {options})")
            break
        except duckdb.Error as error:
            now_held_by = _holder(error)
            if now_held_by is None:
                raise
            if now_held_by != holder:
                holder, deadline = now_held_by, time.monotonic() + patience
            if time.monotonic() >= deadline:
                raise StoreError(
                    f"the store is held by {holder}; gave up after {patience:g} seconds",
                    location=Location(str(path)),
                    hint="Close its connection and try again. Even an idle reader blocks a writer.",
                ) from None
            time.sleep(_RETRY_SECONDS)
    # Closing would otherwise fold a stranger's log into a file that is to be left untouched.
    connection.execute(f"use {ALIAS}; pragma disable_checkpoint_on_shutdown")
    version = _checked_version(connection, path)
    connection.execute("pragma enable_checkpoint_on_shutdown")
    return version


def _holder(error: duckdb.Error) -> str | None:
    if found := _HOLDER.search(str(error)):
        return found[1] or found[2]
    if "Unique file handle conflict" in str(error):
        return f"another connection in this process (PID {os.getpid()})"
    return "another process" if "Could not set lock" in str(error) else None


def _checked_version(connection: Connection, path: Path) -> int:
    version, latest = migrations.version_of(connection), len(migrations.MIGRATIONS)
    if version is None:
        raise StoreError(
            "this is another program's database, not an evalkit store",
            location=Location(str(path)),
            hint="It was left untouched. Name another file with --store.",
        )
    if version > latest:
        raise StoreError(
            f"the store has format {version}, from a newer evalkit; this one reads up to {latest}",
            location=Location(str(path)),
            hint="It was left untouched. Upgrade evalkit.",
        )
    return version


def _upgrade(
    connection: Connection, path: Path, version: int, write: bool, patience: float
) -> None:
    if not version:
        if not write:  # a first ingest was cut short, so the store has no runs
            connection.execute("use memory")
        migrations.migrate(connection, version)
        return
    backup = path.with_name(f"{path.name}.format-{version}.bak")
    _detach(connection)
    version = _attach(connection, path, True, patience)
    connection.execute("checkpoint")
    # Closing any handle on the file drops this process's lock, so that comes last.
    with path.open("rb") as original:
        if version < len(migrations.MIGRATIONS):  # unless a rival has just upgraded it
            _back_up(original, backup)
        _detach(connection)
    version = _attach(connection, path, True, patience)
    try:
        migrations.migrate(connection, version)
    except duckdb.Error as error:
        raise StoreError(
            f"cannot upgrade the store from format {version}: {error}",
            location=Location(str(path)),
            hint=f"It is unchanged, and there is a copy at {backup}.",
        ) from error
    connection.execute("checkpoint")  # schema changes left in the log have made files unopenable
    if not write:
        _detach(connection)
        _attach(connection, path, False, patience)


def _detach(connection: Connection) -> None:
    connection.execute(f"use memory; detach {ALIAS}")


def _back_up(original: BinaryIO, backup: Path) -> None:
    unfinished = backup.with_name(f".{backup.name}")
    with unfinished.open("wb") as copy:
        shutil.copyfileobj(original, copy)
        copy.flush()
        os.fsync(copy.fileno())
    unfinished.replace(backup)


def _explained(error: duckdb.Error, path: Path) -> StoreError:
    cause = str(error).partition("\n")[0]
    hint = None
    if "No space left" in cause or "quota" in cause:
        cause, hint = "the disk is full", "Earlier runs are whole. Make room and try again."
    elif "not a valid DuckDB" in cause:
        cause = "this is not a DuckDB file, or its beginning is damaged"
        hint = "It was left untouched. Name another file with --store, or restore a backup."
    elif re.search("checksum|[Cc]orrupt|Could not read enough bytes|Serialization", cause):
        cause = f"the store is damaged ({cause})"
        hint = "Restore a backup, or name another file with --store."
    return StoreError(cause, location=Location(str(path)), hint=hint)
