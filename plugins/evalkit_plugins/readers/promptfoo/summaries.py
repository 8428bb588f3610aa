"""The summaries that Promptfoo wrote before format version 3, brought to the shape of its rows."""

from collections.abc import Iterator, Mapping
from functools import partial
from typing import Any

from msgspec import Struct

from evalkit import JsonRows, Result, RowError, checked, located_rows
from evalkit_plugins.readers.common import nested, object_or_empty
from evalkit_plugins.readers.promptfoo.rows import RowMapper
from evalkit_plugins.readers.promptfoo.schema import Row

_REASON_THEN_OUTPUT = "\n---\n"


def early_result(mapper: RowMapper, row: dict[str, Any]) -> Result:
    """The result of an early row, which names neither its test nor its column."""
    expected = nested(row, "vars", "__expected")
    test = {"assert": [{"type": "expected", "value": expected}]} if expected else {}
    unknown: dict[str, Any] = {"testIdx": None, "promptIdx": None, "provider": {}, "score": None}
    return mapper(unknown | {"testCase": test} | row, Row)


def table_results(
    body: JsonRows, heads: list[Any], rows: JsonRows, mapper: RowMapper
) -> Iterator[Result | RowError]:
    """Version 2's results, from its table: only that tells apart equal tests or provider names."""
    ids = {}
    for row in rows:
        if isinstance(row, dict) and isinstance(provider := row.get("provider"), dict):
            ids[str(provider.get("label") or provider.get("id"))] = provider.get("id")
    lines = located_rows(body.spans(), partial(checked, schema=_Line))
    for test, (place, line) in enumerate(lines):
        if isinstance(line, RowError):
            yield line
            continue
        for column, cell in enumerate(line.outputs):
            if cell is not None:
                head = heads[column] if column < len(heads) else None
                row = _as_row(cell, object_or_empty(head), ids)
                row |= {"testIdx": test, "promptIdx": column, "testCase": line.test}
                try:
                    yield mapper(row, Row)
                except RowError as fault:
                    yield RowError(fault.message, at=place)


class _Line(Struct):
    test: dict[str, Any]
    outputs: list[dict[str, Any] | None]


def _as_row(cell: dict[str, Any], head: dict[str, Any], ids: Mapping[Any, Any]) -> dict[str, Any]:
    text, grade, error = cell.get("text"), cell.get("gradingResult"), None
    if not cell.get("pass") and isinstance(text, str):
        reason = nested(grade, "reason")
        if reason and text.startswith(f"{reason}{_REASON_THEN_OUTPUT}"):
            text = text.removeprefix(f"{reason}{_REASON_THEN_OUTPUT}")
        elif not grade:
            error, text = text.partition(_REASON_THEN_OUTPUT)[0], None
    usage = object_or_empty(cell.get("tokenUsage"))
    name = str(cell.get("provider") or head.get("provider") or "") or None
    cached = bool(usage.get("cached")) and not usage.get("prompt")
    return cell | {
        "id": None,
        "provider": {"id": ids.get(name, name), "label": name},
        "prompt": {"raw": cell.get("prompt"), "label": head.get("label") or head.get("display")},
        "response": {"output": text, "cached": cached},
        "success": cell.get("pass"),
        "score": cell.get("score"),
        "error": error,
    }
