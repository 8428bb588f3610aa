"""Promptfoo's JSON, JSONL, wrapped and bare results, its older summaries, CSV and database."""

import re
from collections.abc import Iterable, Iterator, Mapping
from importlib import import_module
from typing import Any

from evalkit import Claim, JsonRows, Reader, Record, Source, Strength, hookimpl
from evalkit_plugins.readers.common import nested

_SQLITE_MAGIC = b"SQLite format 3\0"
_YAML_START = rb"(evalId: .*\n)?results:\r?\n +version: \d\s+(timestamp|results|prompts):"
_CSV_MARKS = rb"(?i)grader reason|\[(pass|fail|error)\]"
_ROW_FIELDS = frozenset({"testIdx", "promptIdx", "testCase", "provider", "success", "score"})
_OWN_FIELDS = frozenset({"promptId", "gradingResult", "namedScores"})
SAMPLE_ROWS = 5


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
    return _claim_json(source) if source.syntax == "json" else None


def _claim_json(source: Source) -> Claim | None:
    if source.has("evalId", "results.version"):
        return Claim(Strength.SIGNATURE, "it has Promptfoo's evalId and results.version")
    if source.has("head.prompts", "head.vars", "body.outputs"):
        return Claim(Strength.SHAPE, "it has the head and body of Promptfoo's table")
    rows = nested(source.outline, "results", "results") or source.outline.get("results")
    sample = rows.sample(SAMPLE_ROWS) if isinstance(rows, JsonRows) else source.sample
    if any(is_row(row) or is_early_row(row) for row in sample):
        return Claim(Strength.SHAPE, "its rows have Promptfoo's fields")
    return None


def is_row(row: Mapping[str, Any]) -> bool:
    """A row with Promptfoo's own fields counts even with a bad index, which reading reports."""
    return row.keys() >= _ROW_FIELDS and (
        type(row["testIdx"]) is type(row["promptIdx"]) is int or not _OWN_FIELDS.isdisjoint(row)
    )


def is_early_row(row: Mapping[str, Any]) -> bool:
    prompt = row.get("prompt")
    return (
        isinstance(prompt, dict)
        and "raw" in prompt
        and ("label" in prompt or "display" in prompt)
        and isinstance(row.get("vars"), dict)
        and isinstance(row.get("success"), bool)
        and "testIdx" not in row
    )


def read(source: Source) -> Iterable[Record]:
    if source.head.startswith(_SQLITE_MAGIC):
        module = "database"
    elif source.syntax == "csv":
        module = "csv_export"
    else:
        module = "layouts"
    records: Iterable[Record] = import_module(f"{__name__}.{module}").read(source)
    return records
