"""One consistent view of a SQLite database, which leaves its folder as it was."""

import shutil
import sqlite3
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path

from evalkit import MAX_ROW_BYTES, RowError, Source

_WAL_VERSIONS = slice(18, 20)  # in the file's header; both are 2 in WAL mode


@contextmanager
def snapshot(source: Source) -> Iterator[sqlite3.Connection]:
    """A read-only connection. Text comes as bytes, since Node may write invalid UTF-8."""
    path = source.path.resolve()
    log, log_index = Path(f"{path}-wal"), Path(f"{path}-shm")
    source.companion(log.name)  # the log holds data too, so it must be among the source's hashes
    with ExitStack() as stack:
        if source.head[_WAL_VERSIONS] != b"\2\2" or (log.exists() and log_index.exists()):
            _ = source.hash  # hash it now: closing the file later would drop SQLite's lock
            uri = f"{path.as_uri()}?mode=ro"
        else:
            # Even to read, SQLite would create the missing files, or fail where it may not.
            stack.enter_context(_unchanged(path))
            if log.exists():
                folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="evalkit-")))
                for file in (path, log):
                    shutil.copyfile(file, folder / file.name)
                uri = f"{(folder / path.name).as_uri()}?mode=ro"
            else:
                uri = f"{path.as_uri()}?immutable=1"
        db = stack.enter_context(closing(sqlite3.connect(uri, uri=True, check_same_thread=False)))
        db.text_factory, db.row_factory = bytes, sqlite3.Row
        db.setlimit(sqlite3.SQLITE_LIMIT_LENGTH, MAX_ROW_BYTES)
        db.execute("begin")
        yield db


@contextmanager
def _unchanged(path: Path) -> Iterator[None]:
    """No lock is held, so check afterwards that the file did not change."""
    before = path.stat()
    yield
    after = path.stat()
    if (before.st_mtime_ns, before.st_size) != (after.st_mtime_ns, after.st_size):
        raise RowError("the database changed while it was being read", hint="Try again.")


def as_row_error(error: Exception) -> RowError:
    if isinstance(error, sqlite3.DataError):
        return RowError(f"a value is larger than the limit of {MAX_ROW_BYTES >> 20} MiB")
    return RowError(f"the SQLite database cannot be read: {error}")
