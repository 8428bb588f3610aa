"""evalkit's own exports, which keep the identities that were resolved before."""

import json
import re
from collections.abc import Iterator
from typing import Any

from msgspec import Struct
from msgspec.structs import asdict

from evalkit import (
    Case,
    CaseId,
    Check,
    Claim,
    Record,
    Result,
    RowError,
    RunBreak,
    RunInfo,
    Source,
    Strength,
    System,
    as_time,
    checked,
    located_rows,
)
from evalkit_plugins.readers.generic import values
from evalkit_plugins.readers.generic.table import Table

_OWN_FIELDS = frozenset({"run_id", "system_fingerprint", "case_key", "case_basis", "outcome"})
_JSON_CELLS = ("vars", "expected", "case_metadata", "metadata", "metrics", "checks")
_FLAG_CELLS = ("run_partial", "passed", "cached")
_NUMBER_CELLS = ("score", "latency_ms", "cost", "input_tokens", "output_tokens", "total_tokens")
_GUARDED_FORMULA = re.compile(r"^'(?='*[=+\-@\t\r])")


class _Identity(Struct):
    run_id: str
    system: str
    system_fingerprint: str
    case_key: str
    case_basis: str
    outcome: str
    suite: str | None = None
    run_time: str | None = None
    run_partial: bool | None = None
    system_provider: str | None = None
    case_variant: str | None = None
    case_producer_id: str | None = None
    task: str | None = None
    description: str | None = None
    input: str | None = None
    vars: dict[str, Any] | None = None
    expected: Any = None
    case_metadata: dict[str, Any] | None = None


class _Outcome(Struct):
    passed: bool | None = None
    score: float | None = None
    error: str | None = None
    reason: str | None = None
    prompt: str | None = None
    output: str | None = None
    latency_ms: float | None = None
    cost: float | None = None
    input_tokens: float | None = None
    output_tokens: float | None = None
    total_tokens: float | None = None
    cached: bool = False
    metrics: dict[str, float | None] | None = None
    checks: tuple[Check, ...] = ()
    trial: int | None = None
    metadata: dict[str, Any] | None = None


def claim(source: Source) -> Claim | None:
    table = Table.find(source) if b"case_basis" in source.head else None
    if any(row.keys() >= _OWN_FIELDS for row in (table.sample(1) if table else source.sample)):
        return Claim(Strength.SIGNATURE, "its rows have the fields of `evalkit export`")
    return None


def read(source: Source) -> Iterator[Record]:
    table, run_id = Table.find(source), None
    for place, row in located_rows((table or source.rows()).spans()):
        try:
            if isinstance(row, RowError):
                raise row
            row = _from_cells(row) if table else row
            identity, outcome = checked(row, _Identity), checked(row, _Outcome)
        except RowError as fault:
            fault.at = fault.at or place
            yield fault
            continue
        if identity.run_id != run_id:
            run_id = identity.run_id
            yield RunBreak()
            time, partial = as_time(identity.run_time), bool(identity.run_partial)
            yield RunInfo(suite=identity.suite, time=time, partial=partial)
        yield _result(identity, outcome, row.get("row_id"))


def _result(row: _Identity, outcome: _Outcome, row_id: Any) -> Result:
    case = Case(
        row.case_producer_id,
        row.input,
        row.vars,
        row.task,
        row.description,
        row.expected,
        row.case_metadata,
        id_is_position=row.case_basis != "id",
        known_id=CaseId(row.case_key, row.case_basis, row.case_variant or ""),
    )
    system = System(row.system, row.system_provider, fingerprint=row.system_fingerprint)
    return Result(case, system, id=values.label(row_id), **asdict(outcome))


def _from_cells(cells: dict[str, str | None]) -> dict[str, Any]:
    row: dict[str, Any] = {n: _GUARDED_FORMULA.sub("", c) for n, c in cells.items() if c}
    for name in row:
        try:
            if name in _JSON_CELLS or name == "trial":
                row[name] = json.loads(row[name])
            elif name in _FLAG_CELLS:
                row[name] = values.verdict(row[name])
            elif name in _NUMBER_CELLS:
                row[name] = values.number(row[name], None)
        except (ValueError, RecursionError, values.BadValue):
            raise RowError(f"`{name}` is not as evalkit wrote it") from None
    return row
