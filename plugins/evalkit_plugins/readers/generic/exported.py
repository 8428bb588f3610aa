"""evalkit's own exports, which keep the identities that were resolved before."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator
from functools import partial
from itertools import chain
from typing import Any, NamedTuple

import attrs
from jiter import from_json
from msgspec import Struct
from msgspec.structs import asdict

from evalkit import (
    Case,
    CaseId,
    Check,
    Claim,
    Figure,
    Record,
    Result,
    RowError,
    RunBreak,
    RunFigure,
    RunInfo,
    Source,
    Span,
    Strength,
    System,
    as_time,
    checked,
    located_rows,
)
from evalkit_plugins.readers.generic import values

_OWN_FIELDS = frozenset({"run_id", "system_fingerprint", "case_key", "case_basis", "outcome"})
_JSON_CELLS = (
    "run_tags", "run_lower_is_better", "vars", "expected", "case_metadata", "metadata", "metrics",
    "checks", "trial", "run_results", "system_figures",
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
    run_results: int | None = None
    system_provider: str | None = None
    system_figures: dict[str, RunFigure] | None = None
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


class _Parsed(NamedTuple):
    identity: _Identity
    result: Result


def claim(source: Source) -> Claim | None:
    if source.syntax != "parquet" and b"case_basis" not in source.head:
        return None
    if any(_OWN_FIELDS.issubset(row) for row in source.sample):
        return Claim(Strength.SIGNATURE, "its rows have the fields of `evalkit export`")
    return None


def read(source: Source) -> Iterator[Record]:
    table = source.table(verbatim=True) if source.syntax == "csv" else None
    spans = list((table or source.rows()).spans())
    sizes = Counter(run for _, run in located_rows(spans, _run_of) if isinstance(run, str))
    run_id = None
    for row in _run_by_run(spans, source.syntax, sizes.copy()):
        if isinstance(row, RowError):
            yield row
            continue
        identity, result = row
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
        if identity.system_figures and identity.run_results == sizes[run_id]:  # else rows are gone
            for name, figure in identity.system_figures.items():
                yield Figure(name, system=result.system, **attrs.asdict(figure))
        yield result


def _run_by_run(spans: list[Span], syntax: str, left: Counter[str]) -> Iterator[_Parsed | RowError]:
    """The rows, with each run's together even if someone has sorted the file."""
    waiting: defaultdict[str, list[_Parsed]] = defaultdict(list)
    current = None
    for _, row in located_rows(spans, partial(_parse, syntax)):
        if isinstance(row, RowError):
            yield row
            continue
        run = row.identity.run_id
        left[run] -= 1
        waiting[run].append(row)
        current = current or run
        yield from waiting.pop(current, ())
        if not left[current]:
            current = None
    yield from chain.from_iterable(waiting.values())


def _run_of(row: Any) -> Any:
    return row.get("run_id") if isinstance(row, dict) else None


def _parse(syntax: str, row: Any) -> _Parsed:
    if syntax == "csv":
        row = {name: _from_cell(name, cell) for name, cell in row.items() if cell is not None}
    elif syntax == "parquet":
        row = _from_parquet(row)
    identity = checked(row, _Identity)
    return _Parsed(identity, _result(identity, checked(row, _Outcome), row.get("row_id")))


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


def _from_cell(name: str, cell: str) -> Any:
    cell = _GUARDED_FORMULA.sub("", cell)
    try:
        if name in _JSON_CELLS:
            return from_json(cell.encode())
        if name in _FLAG_CELLS:
            return values.verdict(cell)
        return values.number(cell, None) if name in _NUMBER_CELLS else cell
    except (ValueError, values.BadValue):
        raise RowError(f"`{name}` is not as evalkit wrote it") from None


def _from_parquet(row: dict[str, Any]) -> dict[str, Any]:
    """Columns of the type JSON arrive as text."""
    return {
        name: _from_cell(name, value) if name in _JSON_CELLS and type(value) is str else value
        for name, value in row.items()
    }
