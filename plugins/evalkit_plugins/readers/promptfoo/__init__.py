"""Promptfoo's JSON, JSONL, wrapped and bare results, its older summaries and its database."""

from collections.abc import Iterable, Iterator

from evalkit import Claim, Reader, Record, Source, hookimpl
from evalkit_plugins.readers.promptfoo import layouts

_SQLITE_MAGIC = b"SQLite format 3\0"


@hookimpl
def evalkit_readers() -> Iterator[Reader]:
    summary = "Promptfoo results of any version, as JSON, JSONL or promptfoo.db"
    yield Reader("promptfoo", claim, read, summary, version="2")


def claim(source: Source) -> Claim | None:
    if not source.head.startswith(_SQLITE_MAGIC):
        return layouts.claim(source)
    from evalkit_plugins.readers.promptfoo import database

    return database.claim(source)


def read(source: Source) -> Iterable[Record]:
    if not source.head.startswith(_SQLITE_MAGIC):
        return layouts.read(source)
    from evalkit_plugins.readers.promptfoo import database

    return database.read(source)
