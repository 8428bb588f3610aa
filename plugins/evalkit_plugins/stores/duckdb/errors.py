"""DuckDB's failures in plain words."""

import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import duckdb

from evalkit import Location, StoreError

_HOLDER = re.compile(r"Conflicting lock is held in (.*?\(PID \d+\))|already open in\s+(.*)")


def store_error(path: Path, cause: str, hint: str | None = None) -> StoreError:
    return StoreError(cause, location=Location(str(path)), hint=hint)


@contextmanager
def as_store_errors(path: Path) -> Iterator[None]:
    try:
        yield
    except duckdb.InterruptException:
        raise KeyboardInterrupt from None
    except duckdb.Error as error:
        raise store_error(path, *_cause_and_hint(error)) from error
    except OSError as error:
        if not str(error.filename).startswith(str(path.parent)):
            raise
        raise store_error(path, f"cannot write the store: {error.strerror}") from error


def lock_holder(error: duckdb.Error) -> str | None:
    """Who holds the file's lock, if that is what the error is about."""
    if found := _HOLDER.search(str(error)):
        return found[1] or found[2]
    if "Unique file handle conflict" in str(error):
        return f"another connection in this process (PID {os.getpid()})"
    return "another process" if "Could not set lock" in str(error) else None


def _cause_and_hint(error: duckdb.Error) -> tuple[str, str | None]:
    cause = str(error).partition("\n")[0]
    if re.search("No space left|quota|File too large", cause):
        hint = (
            "The stored runs are intact. Make room and try again. "
            "Removing or replacing a run needs room for a copy of the other runs."
        )
        return "the disk is full", hint
    if "not a valid DuckDB" in cause:
        hint = "It was left untouched. Choose another file as the store, or restore a backup."
        return "this is not a DuckDB file, or its header is damaged", hint
    if "WAL does not match" in cause:
        hint = "If this file was put in another's place, move that `.wal` file away."
        return "the log beside the store belongs to another file", hint
    if re.search("checksum|[Cc]orrupt|Could not read enough bytes|Serialization", cause):
        return f"the store is damaged ({cause})", "Restore a backup, or choose another store."
    return cause, None
