"""evalkit's own exports, which keep the identities that were resolved before."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator
from itertools import chain, pairwise
from typing import Any

from jiter import from_json
from msgspec import Struct
from msgspec.structs import asdict

from evalkit import (
    Case,
    CaseId,
    Check,
    Claim,
    Place,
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
_JSON_CELLS = (
    "run_tags", "run_lower_is_better", "vars", "expected", "case_metadata", "metadata", "metrics",
    "checks", "trial",
)  # fmt: skip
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
    run_tags: dict[str, str] | None = None
    run_lower_is_better: tuple[str, ...] | None = None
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
    if b"case_basis" not in source.head:
        return None
    table = Table.find(source)
    try:
        columns = [table.split()[0]] if table else source.sample
    except RowError:
        return None
    if any(_OWN_FIELDS.issubset(names) for names in columns):
        return Claim(Strength.SIGNATURE, "its rows have the fields of `evalkit export`")
    return None


def read(source: Source) -> Iterator[Record]:
    run_id = None
    for place, row in _run_by_run(source):
        try:
            if isinstance(row, RowError):
                raise row
            identity, outcome = checked(row, _Identity), checked(row, _Outcome)
        except RowError as fault:
            fault.at = fault.at or place
            yield fault
            continue
        if identity.run_id != run_id:
            run_id = identity.run_id
            yield RunBreak()
            yield RunInfo(
                suite=identity.suite,
                time=as_time(identity.run_time),
                producer_id=run_id,  # keeps apart two runs that only their tags told apart
                partial=bool(identity.run_partial),
                tags=identity.run_tags or {},
                lower_is_better=identity.run_lower_is_better or (),
            )
        yield _result(identity, outcome, row.get("row_id"))


def _run_by_run(source: Source) -> Iterator[tuple[Place, Any]]:
    """The rows, with each run's together even if someone has sorted the file."""
    left = Counter(_run_of(row) for _, row in _rows(source))
    waiting: defaultdict[str | None, list[tuple[Place, Any]]] = defaultdict(list)
    current = None
    for place, row in _rows(source):
        run = _run_of(row)
        left[run] -= 1
        waiting[run].append((place, row))
        current = current or run
        yield from waiting.pop(current, ())
        yield from waiting.pop(None, ()) if current else ()
        if not left[current]:
            current = None
    yield from chain.from_iterable(waiting.values())


def _run_of(row: Any) -> str | None:
    return values.label(row.get("run_id")) if isinstance(row, dict) else None


def _rows(source: Source) -> Iterator[tuple[Place, Any]]:
    table = Table.find(source)
    return _table_rows(table) if table else located_rows(source.rows().spans())


def _table_rows(table: Table) -> Iterator[tuple[Place, Any]]:
    """The csv module cannot tell `""`, an empty text, from an empty cell, which is null."""
    header, body = table.split()
    separator = re.escape(table.separator)
    cell = re.compile(f'(?:^|{separator})(?:(")((?:[^"]++|"")*+)"|([^{separator}]*))')
    with body.path.open("rb") as file:
        file.seek(body.start)
        for start, end in pairwise(chain((at for at, _ in body.cells()), [body.end])):
            cells = [
                quoted.replace('""', '"') if quote else bare or None
                for quote, quoted, bare in cell.findall(
                    file.read(end - start).decode().rstrip("\r\n")
                )
            ]
            if len(cells) == len(header) and any(cells):
                yield start, _from_cells(dict(zip(header, cells, strict=True)))
            elif any(cells):
                yield (
                    start,
                    RowError(f"the row has {len(cells)} cells, but the header has {len(header)}"),
                )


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


def _from_cells(cells: dict[str, str | None]) -> dict[str, Any] | RowError:
    row: dict[str, Any] = {
        n: _GUARDED_FORMULA.sub("", c) for n, c in cells.items() if c is not None
    }
    for name in row:
        try:
            if name in _JSON_CELLS:
                row[name] = from_json(row[name].encode())
            elif name in _FLAG_CELLS:
                row[name] = values.verdict(row[name])
            elif name in _NUMBER_CELLS:
                row[name] = values.number(row[name], None)
        except (ValueError, values.BadValue):
            return RowError(f"`{name}` is not as evalkit wrote it")
    return row
