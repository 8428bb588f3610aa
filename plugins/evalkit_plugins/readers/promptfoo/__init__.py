"""Promptfoo's JSON, JSONL, wrapped and bare results, its older summaries, CSV and database."""

import re
from collections.abc import Iterable, Iterator

from evalkit import Claim, Reader, Record, Source, Strength, hookimpl
from evalkit_plugins.readers.promptfoo import layouts

_SQLITE_MAGIC = b"SQLite format 3\0"
_YAML_START = rb"(evalId: .*\n)?results:\r?\n +version: \d\s+(timestamp|results|prompts):"
_CSV_MARKS = rb"(?i)grader reason|\[(pass|fail|error)\]"


@hookimpl
def evalkit_readers() -> Iterator[Reader]:
    summary = "Promptfoo results of any version, as JSON, JSONL, CSV or promptfoo.db"
    yield Reader("promptfoo", claim, read, summary, version="2")


def claim(source: Source) -> Claim | None:
    if source.head.startswith(_SQLITE_MAGIC):
        from evalkit_plugins.readers.promptfoo import database

        return database.claim(source)
    if re.match(_YAML_START, source.head):
        reason = "Promptfoo's YAML is not read; export JSON with `promptfoo eval -o results.json`"
        return Claim(Strength.SIGNATURE, reason, holds_results=False)
    if source.syntax == "csv" and re.search(_CSV_MARKS, source.head):
        from evalkit_plugins.readers.promptfoo import csv_export

        return csv_export.claim(source)
    return layouts.claim(source)


def read(source: Source) -> Iterable[Record]:
    if source.head.startswith(_SQLITE_MAGIC):
        from evalkit_plugins.readers.promptfoo import database

        return database.read(source)
    if source.syntax == "csv":
        from evalkit_plugins.readers.promptfoo import csv_export

        return csv_export.read(source)
    return layouts.read(source)
