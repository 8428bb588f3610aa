"""The store's file: creates it, waits for its lock, and checks what it is."""

import os
import shutil
import struct
import sys
import time
from collections.abc import Sequence
from contextlib import ExitStack, suppress
from pathlib import Path

import duckdb
from attrs import define, field

from evalkit import RunData, Store
from evalkit_plugins.engine.bulk_insert import block_size, row_group_size
from evalkit_plugins.engine.connection import Connection, engine, literal
from evalkit_plugins.engine.schema import create_tables
from evalkit_plugins.stores.duckdb.errors import lock_holder, store_error

FORMAT = 2
LEDGER = "evalkit_migrations"

_RETRY_SECONDS = 0.05
_QUIET_SECONDS = 2


@define
class StoreFile:
    """A file that `connection` attaches as `store`. It is locked for as long as it is attached."""

    _store: Store
    _resources: ExitStack
    """Owns the connection, so the file stays open until this stack is closed."""
    path: Path
    _incoming: Sequence[RunData] | None
    """The runs to be added, or None if the file is opened for reading."""
    connection: Connection = field(init=False)
    format: int | None = None
    """The store's format while it is attached: 0 if it has no tables yet."""

    def __attrs_post_init__(self) -> None:
        self.connection = self._resources.enter_context(engine())

    @property
    def is_writable(self) -> bool:
        return self._incoming is not None

    @property
    def draft(self) -> Path:
        """Where the holder of the write lock builds a copy of the file."""
        return self.path.with_name(f".{self.path.name}.draft")

    @property
    def backup(self) -> Path:
        return self.path.with_name(f"{self.path.name}.format-1.bak")

    def tell(self, message: str) -> None:
        if self._store.on_notice:
            self._store.on_notice(message)

    def open_for_reading(self) -> None:
        if has_content(self.path) and self.attach():
            self._keep_read_lock()
            return
        self.detach()  # nothing was ever stored, or the first ingest was cut short
        create_tables(self.connection.execute("attach ':memory:' as store; use store"))
        self.format = FORMAT

    def attach(self) -> int:
        """Take the lock, and return the store's format."""
        options = "read_only"
        if self._incoming is not None:
            options = f"row_group_size {row_group_size(self._incoming)}"
            if not self.path.exists():  # on an existing file, these would convert it
                options += f", {self._new_file_options()}"
        # The file may be another program's, and closing it would merge its write-ahead log into it.
        self.connection.execute("pragma disable_checkpoint_on_shutdown")
        while True:
            inode = self._attach_when_free(options)
            if inode in (None, _inode(self.path)):
                break
            self.detach()  # a deletion swapped the file between DuckDB's opening and locking it
        self.connection.execute("use store")
        if (format := format_of(self.connection)) is None:
            cause = "this is another program's database, not an evalkit store"
            raise store_error(self.path, cause, "It was left untouched. Choose another store.")
        if format > FORMAT:
            cause = f"the store has format {format}, from a newer evalkit; this one has {FORMAT}"
            raise store_error(self.path, cause, "It was left untouched. Upgrade evalkit.")
        self.connection.execute("pragma enable_checkpoint_on_shutdown")
        self.format = format
        if self.is_writable:
            self.discard_draft()  # in case a killed writer left one
        return format

    def detach(self) -> None:
        self.connection.execute("use memory; detach database if exists store")
        self.format = None

    def discard_draft(self) -> None:
        for leftover in (self.draft, Path(f"{self.draft}.wal")):
            leftover.unlink(missing_ok=True)

    def copy_permissions_to_draft(self) -> None:
        """Give the draft the store's mode and ACL, and its group and owner where allowed."""
        if sys.platform != "win32":
            status = self.path.stat()
            with suppress(PermissionError):
                os.chown(self.draft, -1, status.st_gid)
                os.chown(self.draft, status.st_uid, -1)
        shutil.copystat(self.path, self.draft)

    def create(self) -> None:
        """Put an empty database in place in one step, so that no one sees half a header."""
        path = self.path
        if has_content(path):
            return
        # DuckDB takes `?` for the start of a URL's query, and `\` for a separator.
        if "?" in str(path.parent) or (os.sep == "/" and "\\" in str(path)):
            cause = "DuckDB cannot write under a folder with `?` in its name, or a path with `\\`"
            raise store_error(path, cause, "Keep the store in another place.")
        path.parent.mkdir(parents=True, exist_ok=True)
        empty = path.with_name(f".{path.name}.{os.urandom(4).hex()}")
        try:
            options = f"type duckdb, {self._new_file_options()}"
            self.connection.execute(f"attach {literal(str(empty))} as blank ({options})")
            self.connection.execute("detach blank")
            if not path.exists():
                # A link cannot overwrite another writer's store. Without links, attach creates it.
                with suppress(OSError):
                    path.hardlink_to(empty)
            elif not path.stat().st_size:
                empty.replace(path)
        finally:
            empty.unlink(missing_ok=True)

    def _new_file_options(self) -> str:
        """Options for `attach`. The storage version lets DuckDB 1.4 open the file."""
        size = block_size(row_group_size(self._incoming or ()))
        return f"storage_version 'v1.4.0', block_size {size}"

    def _attach_when_free(self, options: str) -> int | None:
        """Wait for the lock, attach the file, and return the inode that it had just before."""
        statement = f"attach {literal(str(self.path))} as store (type duckdb, {options})"
        timeout = self._store.lock_timeout
        holder, since, has_told = None, 0.0, False
        while True:
            inode = _inode(self.path)
            try:
                self.connection.execute(statement)
                return inode
            except duckdb.Error as error:
                if (held_by := lock_holder(error)) is None:
                    raise
            if held_by != holder:
                holder, since = held_by, time.monotonic()
            waited = time.monotonic() - since
            if waited >= timeout:
                raise store_error(
                    self.path,
                    f"the store is held by {holder}; gave up after {timeout:g} seconds",
                    "Close its connection and try again. Even an idle reader blocks a writer.",
                )
            if waited >= _QUIET_SECONDS and not has_told:
                self.tell(f"Waiting for {held_by} to release the store...")
                has_told = True
            time.sleep(_RETRY_SECONDS)

    def _keep_read_lock(self) -> None:
        """Take a second read lock, which belongs to a file descriptor of our own.

        DuckDB's lock belongs to the process, so the first thread to finish would release it.
        """
        if sys.platform == "linux":
            import fcntl

            whole_file = struct.pack("hhqqi4x", fcntl.F_RDLCK, os.SEEK_SET, 0, 0, 0)
            with suppress(OSError):  # the file system may have no such locks
                file = self._resources.enter_context(self.path.open("rb"))
                fcntl.fcntl(file, fcntl.F_OFD_SETLK, whole_file)


def has_content(path: Path) -> bool:
    return path.exists() and path.stat().st_size > 0


def format_of(connection: Connection) -> int | None:
    """The format of the database in use: 0 if it is empty, None if it is another program's."""
    listing = "select table_name from duckdb_tables() where database_name = current_database()"
    tables = [name for (name,) in connection.execute(listing).fetchall()]
    if LEDGER not in tables:
        return None if tables else 0
    [(version,)] = connection.execute(f"select max(version) from {LEDGER}").fetchall()
    return int(version or 0)


def _inode(path: Path) -> int | None:
    return path.stat().st_ino if path.exists() else None
