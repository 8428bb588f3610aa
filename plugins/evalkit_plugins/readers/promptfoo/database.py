"""The evals in `promptfoo.db`, each converted to the shape of a JSON export."""

import sqlite3
from collections.abc import Iterator
from typing import Any, NamedTuple

from evalkit import (
    SPAN_BYTES,
    Claim,
    JsonRows,
    Record,
    RowError,
    RunBreak,
    Source,
    Span,
    Strength,
    decode_json,
)
from evalkit_plugins.readers.common import nested
from evalkit_plugins.readers.promptfoo.layouts import read_envelope
from evalkit_plugins.readers.promptfoo.snapshot import as_row_error, snapshot

_TABLES = "select name from sqlite_master where type = 'table'"
_OWN_TABLES = {b"evals", b"evals_to_prompts"}
_EVALS = "select * from evals order by created_at, id"
_RESULTS = "select * from eval_results where eval_id = ? order by test_idx, prompt_idx"
_JSON_COLUMNS = frozenset({
    "config", "prompts", "results",
    "test_case", "prompt", "provider", "response", "grading_result", "named_scores", "metadata",
})  # fmt: skip
_EXPORTED_NAMES = {
    "test_idx": "testIdx",
    "prompt_idx": "promptIdx",
    "test_case": "testCase",
    "latency_ms": "latencyMs",
    "grading_result": "gradingResult",
    "named_scores": "namedScores",
    "failure_reason": "failureReason",
}


def claim(source: Source) -> Claim | None:
    try:
        with snapshot(source) as db:
            is_own = _tables(db) >= _OWN_TABLES
    except (sqlite3.Error, RowError):  # reading it will say what is wrong
        is_own = source.stem.startswith("promptfoo") or b"evals_to_prompts" in source.head
    return Claim(Strength.SIGNATURE, "it has Promptfoo's tables") if is_own else None


def read(source: Source) -> Iterator[Record]:
    try:
        with snapshot(source) as db:
            has_results = b"eval_results" in _tables(db)  # the oldest databases do not
            for stored in db.execute(_EVALS):
                eval_id = str(_value("id", stored["id"]))
                results = _StoredResults(db, eval_id) if has_results else _Listed(eval_id, [])
                try:
                    yield from read_envelope(_envelope(_decoded(dict(stored)), results))
                except RowError as fault:
                    yield RowError(fault.message, hint=fault.hint, at=eval_id)
                yield RunBreak()
    except (sqlite3.Error, IndexError) as error:
        raise as_row_error(error) from None


def _tables(db: sqlite3.Connection) -> set[bytes]:
    return {name for (name,) in db.execute(_TABLES)}


def _envelope(stored: dict[str, Any], results: JsonRows) -> dict[str, Any]:
    eval_id, config, summary = str(stored["id"]), stored.get("config"), stored.get("results")
    if isinstance(summary, dict) and isinstance(table := summary.get("table"), dict):
        # Before version 3, an eval's results were one value.
        for holder, name in ((summary, "results"), (table, "body")):
            if isinstance(holder.get(name), list):
                holder[name] = _Listed(eval_id, holder[name])
    else:
        summary = {"version": 3, "prompts": stored.get("prompts"), "results": results}
    described = {"description": stored.get("description")}
    return {
        "evalId": eval_id,
        "createdAt": stored.get("created_at"),
        "config": described | config if isinstance(config, dict) else described,
        "results": summary,
    }


class _Listed(JsonRows):
    """Rows that are decoded already."""

    def __init__(self, eval_id: str, rows: list[Any]) -> None:
        self._rows = [(f"{eval_id}, row {number}", row) for number, row in enumerate(rows, 1)]

    def spans(self) -> Iterator[Span]:
        yield self

    def rows(self) -> list[tuple[str, Any]]:
        return self._rows


class _StoredResults(JsonRows):
    """An eval's rows. This process fetches them from one snapshot, and any may decode them."""

    def __init__(self, db: sqlite3.Connection, eval_id: str) -> None:
        self._db, self._eval_id = db, eval_id

    def spans(self) -> Iterator[Span]:
        span, size = _ResultSpan(self._eval_id, []), 0
        try:
            for stored in self._db.execute(_RESULTS, [self._eval_id]):
                span.stored.append(dict(stored))
                size += sum(len(value) for value in stored if isinstance(value, bytes))
                if size > SPAN_BYTES:
                    yield span
                    span, size = _ResultSpan(self._eval_id, []), 0
        except sqlite3.Error as error:
            span.stored.append(as_row_error(error))
        yield span


class _ResultSpan(NamedTuple):
    eval_id: str
    stored: list[dict[str, Any] | RowError]

    def rows(self) -> Iterator[tuple[str, dict[str, Any] | RowError]]:
        for stored in self.stored:
            if isinstance(stored, RowError):
                yield self.eval_id, stored
                continue
            place = f"{self.eval_id}, result {_value('id', stored.get('id'))}"
            try:
                yield place, _as_exported(_decoded(stored))
            except RowError as fault:
                yield place, fault


def _as_exported(stored: dict[str, Any]) -> dict[str, Any]:
    row = {_EXPORTED_NAMES.get(name, name): value for name, value in stored.items()}
    if row.get("success") in (0, 1):
        row["success"] = bool(row["success"])
    repeat = nested(row, "metadata", "__promptfoo", "repeatLinkage", "repeatIndex")
    return row | {"repeatIndex": repeat}


def _decoded(stored: dict[str, Any]) -> dict[str, Any]:
    return {name: _value(name, value) for name, value in stored.items()}


def _value(column: str, value: Any) -> Any:
    if not isinstance(value, bytes):
        return value
    if column not in _JSON_COLUMNS:
        return value.decode(errors="replace")
    try:
        return decode_json(value)
    except RowError as fault:
        raise RowError(f"`{column}`: {fault.message}", hint=fault.hint) from None
