"""evalkit's own exports and tables, which keep the identities that were resolved before."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import lru_cache, partial
from typing import Any

import attrs
from jiter import from_json
from msgspec import Struct, json

from evalkit import (
    Case,
    CaseId,
    Check,
    Figure,
    Record,
    Result,
    RowError,
    Rows,
    RunBreak,
    RunFigure,
    RunInfo,
    Source,
    Span,
    System,
    as_time,
    checked,
    located_rows,
)
from evalkit_plugins.mapping import values
from evalkit_plugins.mapping.table import Loaded, Located

_OF_THE_RUN = ("run_tags", "run_lower_is_better", "run_results", "system_figures", "run_partial")
_JSON_CELLS = ("vars", "expected", "case_metadata", "metadata", "metrics", "checks", "trial")
_NUMBER_CELLS = ("score", "latency_ms", "cost", "input_tokens", "output_tokens", "total_tokens")
_ENCODED = (*_JSON_CELLS, *_NUMBER_CELLS, "passed", "cached")
_GUARDED_FORMULA = re.compile(r"^'(?='*[=+\-@\t\r])")


class _Key(Struct, frozen=True):
    run_id: str
    system: str


class _Run(Struct):
    """What a row repeats about its run and its system."""

    system: str
    system_fingerprint: str
    system_provider: str | None = None
    suite: str | None = None
    run_time: str | None = None
    run_partial: bool | None = None
    run_tags: dict[str, str] | None = None
    run_lower_is_better: tuple[str, ...] | None = None
    run_results: int | None = None
    system_figures: dict[str, RunFigure] | None = None


class _Row(Struct):
    run_id: str
    system: str
    system_fingerprint: str
    case_key: str
    case_basis: str
    outcome: str
    system_provider: str | None = None
    case_variant: str | None = None
    case_producer_id: str | None = None
    task: str | None = None
    description: str | None = None
    input: str | None = None
    vars: dict[str, Any] | None = None
    expected: Any = None
    case_metadata: dict[str, Any] | None = None
    row_id: Any = None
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


_NO_METRICS = {*_Run.__struct_fields__, *_Row.__struct_fields__, "case_id", "case_name"}
_decode_key = json.Decoder(_Key).decode
_system = lru_cache(maxsize=1024)(System)


def read(source: Source) -> Iterator[Record]:
    """Each run's rows are read together, even if someone has sorted the file."""
    table = source.table(verbatim=True) if source.syntax == "csv" else None
    spans = list((table or source.rows()).spans())
    by_run = lru_cache(maxsize=1)(lambda number: _by_run(spans[number]))
    sizes: defaultdict[str, Counter[int]] = defaultdict(Counter)
    firsts: defaultdict[str, dict[str, Located]] = defaultdict(dict)
    is_mixed = []
    for number in range(len(spans)):
        runs = by_run(number)
        is_mixed.append(len(runs) > 1)
        for run_id, (rows, first_of_system) in runs.items():
            sizes[run_id][number] = len(rows)
            firsts[run_id] = first_of_system | firsts[run_id]
    for run_id, in_spans in sizes.items():
        yield RunBreak()
        yield from _facts(source.syntax, run_id, firsts[run_id].values(), in_spans.total())
        own = (Loaded(by_run(n)[run_id][0]) if is_mixed[n] else spans[n] for n in in_spans)
        yield Rows(own, partial(_result, source.syntax))


def _by_run(span: Span) -> dict[str, tuple[list[Located], dict[str, Located]]]:
    """Each run's rows, and the first of each of its systems. A bad row joins the one before it."""
    runs: dict[str, tuple[list[Located], dict[str, Located]]] = defaultdict(lambda: ([], {}))
    run_id = ""
    for located in span.rows():
        with suppress(ValueError, RecursionError, RowError):
            row = located[1]
            key = _decode_key(row) if type(row) is bytes else checked(row, _Key)
            runs[run_id := key.run_id][1].setdefault(key.system, located)
        runs[run_id][0].append(located)
    return runs


def _facts(syntax: str, run_id: str, firsts: Iterable[Located], size: int) -> Iterator[Record]:
    def parse(row: dict[str, Any]) -> tuple[_Run, System]:
        run = checked(_decoded_cells(syntax, row, _OF_THE_RUN), _Run)
        return run, _system(run.system, run.system_provider, fingerprint=run.system_fingerprint)

    for _, parsed in located_rows([Loaded(list(firsts))], parse):
        if isinstance(parsed, RowError):
            raise parsed
        run, system = parsed
        yield RunInfo(
            suite=run.suite,
            time=as_time(run.run_time),
            producer_id=run_id,  # keeps apart two runs that only their tags told apart
            partial=bool(run.run_partial),
            tags=run.run_tags or {},
            lower_is_better=run.run_lower_is_better or (),
        )
        if run.system_figures and run.run_results == size:  # else rows are gone
            for name, figure in run.system_figures.items():
                yield Figure(name, system=system, **attrs.asdict(figure))


def _result(syntax: str, cells: dict[str, Any]) -> Result:
    row = checked(_decoded_cells(syntax, cells, _ENCODED), _Row)
    if _is_flat(cells):
        row.metrics = dict(_metric_columns(cells))
    case = Case(
        row.case_producer_id, row.input, row.vars, row.task, row.description, row.expected,
        row.case_metadata, id_is_position=row.case_basis != "id",
        known_id=CaseId(row.case_key, row.case_basis, row.case_variant or ""),
    )  # fmt: skip
    system = _system(row.system, row.system_provider, fingerprint=row.system_fingerprint)
    return Result(
        case, system, row.passed, row.score, row.error, row.reason, row.prompt, row.output,
        row.latency_ms, row.cost, row.input_tokens, row.output_tokens, row.total_tokens, row.cached,
        row.metrics, row.checks, values.label(row.row_id), row.trial, row.metadata,
    )  # fmt: skip


def _is_flat(row: dict[str, Any]) -> bool:
    """Whether it is from `table()`, which has JSON as text, and a column for each metric."""
    return "run_tags" not in row and "metrics" not in row


def _metric_columns(row: dict[str, Any]) -> Iterator[tuple[str, float]]:
    for column, cell in row.items():
        if column and column not in _NO_METRICS and type(cell) in (int, float, str):
            unprefixed = column.removeprefix("metric_")
            with suppress(ValueError):  # a column of text that someone added
                yield unprefixed if unprefixed in _NO_METRICS else column, float(cell)


def _decoded_cells(syntax: str, row: dict[str, Any], names: Iterable[str]) -> dict[str, Any]:
    """In CSV, and in Parquet's columns of the type JSON, these values arrive as text."""
    if syntax == "json" and not _is_flat(row):
        return row
    row = {name: cell for name, cell in row.items() if cell is not None}
    for name, cell in row.items() if syntax == "csv" else ():
        if cell[:1] == "'":
            row[name] = _GUARDED_FORMULA.sub("", cell)
    for name in names:
        if type(cell := row.get(name)) is str:
            try:
                row[name] = from_json(cell.encode())
            except ValueError:
                row[name] = _resaved(name, cell)
    return row


def _resaved(name: str, cell: str) -> Any:
    """A spreadsheet writes `TRUE` and `0,5`."""
    with suppress(values.BadValue):
        if name not in _JSON_CELLS:
            return values.number(cell, None) if name in _NUMBER_CELLS else values.verdict(cell)
    raise RowError(f"`{name}` does not have the form that `evalkit export` writes")
