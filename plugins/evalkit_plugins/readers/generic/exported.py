"""evalkit's own exports and tables, which keep the identities that were resolved before."""

import re
from collections import defaultdict, deque
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from functools import cache, lru_cache, partial
from math import nan
from typing import Any

import attrs
import msgspec
from jiter import from_json

import evalkit
from evalkit import Case, Record, RowError, Source, Span, System
from evalkit_plugins.mapping import values
from evalkit_plugins.mapping.convert import shared
from evalkit_plugins.mapping.fields import COUNTS
from evalkit_plugins.mapping.paths import Column, Frame, Row
from evalkit_plugins.mapping.table import Loaded, Located

_REQUIRED = ("run_id", "system", "system_fingerprint", "case_key", "case_basis", "outcome")
_OF_A_SYSTEM = ("system", "system_provider", "system_fingerprint", "system_position")
_OF_A_CASE = (
    "case_key", "case_basis", "case_variant",
    "case_producer_id", "input", "vars", "task", "description", "expected", "case_metadata",
)  # fmt: skip
_OF_A_RESULT: dict[str, Any] = {
    **dict.fromkeys(("passed", "cached"), bool),
    **dict.fromkeys(("score", "latency_ms", *COUNTS), float),
    **dict.fromkeys(("error", "reason", "prompt", "output"), str),
    "trial": int,
    "metrics": dict[str, float | None],
    "checks": tuple[evalkit.Check, ...],
    "metadata": Row,
}
_TYPES: dict[str, Any] = {
    **dict.fromkeys((*_REQUIRED, *_OF_A_SYSTEM, *_OF_A_CASE, "suite", "run_time", "row_id"), str),
    **dict.fromkeys(("vars", "case_metadata"), Row),
    **_OF_A_RESULT,
    "expected": Any,
    "run_partial": bool,
    "run_tags": dict[str, str],
    "run_lower_is_better": tuple[str, ...],
    "run_results": int,
    "system_position": float,
    "system_figures": dict[str, evalkit.RunFigure],
}
_NO_METRICS = {*_TYPES, "case_id", "case_name"}
_GUARDED_FORMULA = re.compile(r"^'(?='*[=+\-@\t\r])")


class _Key(msgspec.Struct):
    run_id: str
    system: str


class _Part(msgspec.Struct):
    """One run's rows within a span, and the first row of each system among them."""

    rows: list[Located] = []
    firsts: dict[str, Located] = {}


_decode_key = msgspec.json.Decoder(_Key).decode


def read(source: Source) -> Iterator[Record]:
    """Each run's rows are read together, even if someone has sorted the file."""
    table = source.table(verbatim=True) if source.syntax == "csv" else None
    spans: list[Span] = []
    by_run = lru_cache(maxsize=1)(lambda number: _by_run(spans[number]))
    sizes: defaultdict[str, dict[int, int]] = defaultdict(dict)
    firsts: defaultdict[str, dict[str, Located]] = defaultdict(dict)

    def of_run(run_id: str, number: int) -> Span:
        return spans[number] if len(by_run(number)) == 1 else Loaded(by_run(number)[run_id].rows)

    def scan() -> Iterator[Span]:
        """Yields the first run's spans, which the workers convert while the scan goes on."""
        for number, span in enumerate((table or source.rows()).spans()):
            spans.append(span)
            for run_id, part in by_run(number).items():
                sizes[run_id][number] = len(part.rows)
                firsts[run_id] = part.firsts | firsts[run_id]
                if run_id == next(iter(sizes)):
                    yield of_run(run_id, number)

    convert = partial(_results, source.syntax)
    yield evalkit.Columns(first_run := scan(), convert)
    deque(first_run, maxlen=0)  # the core may have had no use for the rows
    for number, (run_id, in_spans) in enumerate(sizes.items()):
        if number:
            yield evalkit.RunBreak()
            yield evalkit.Columns(map(partial(of_run, run_id), in_spans), convert)
        facts = partial(_facts, source.syntax, sum(in_spans.values()))
        for _, found in evalkit.located_rows([Loaded(list(firsts[run_id].values()))], facts):
            if isinstance(found, RowError):
                raise found
            yield from found


def _by_run(span: Span) -> dict[str, _Part]:
    """Group a span's rows by run. An unreadable row joins the run of the row before it."""
    parts: defaultdict[str, _Part] = defaultdict(_Part)
    run_id, unreadable = "", suppress(ValueError, RecursionError)
    for place, row in span.rows():
        with unreadable:
            key = _decode_key(row) if type(row) is bytes else msgspec.convert(row, _Key)
            parts[run_id := key.run_id].firsts.setdefault(key.system, (place, row))
        parts[run_id].rows.append((place, row))
    return parts


def _facts(syntax: str, size: int, row: Row) -> list[Record]:
    """What a row repeats about its run and its system."""
    frame = Frame([row])

    def cell(name: str) -> Any:
        return _column(syntax, frame, name)[0]

    info = evalkit.RunInfo(
        suite=cell("suite"),
        time=evalkit.as_time(cell("run_time")),
        producer_id=cell("run_id"),  # keeps apart two runs that only their tags told apart
        partial=bool(cell("run_partial")),
        tags=cell("run_tags") or {},
        lower_is_better=cell("run_lower_is_better") or (),
    )
    figures = cell("system_figures") if cell("run_results") == size else {}  # or rows were cut
    figure = partial(evalkit.Figure, system=_system(*map(cell, _OF_A_SYSTEM)))
    return [info, *(figure(name, **attrs.asdict(f)) for name, f in (figures or {}).items())]


def _results(syntax: str, rows: Sequence[Row]) -> dict[str, list[Any]]:
    frame = Frame(rows)
    column = partial(_column, syntax, frame)
    made = {name: column(name) for name in _OF_A_RESULT}
    if "score" in frame.names:  # or the verdict would stand in for one that is missing
        made["score"] = [nan if score is None else score for score in made["score"]]
    made["cached"] = list(map(bool, made["cached"]))
    made["checks"] = [checks or () for checks in made["checks"]]
    # pandas turns ids of digits into numbers.
    made["id"] = column("row_id") if syntax == "csv" else frame.member("row_id").labels
    made["system"] = list(map(cache(_system), *map(column, _OF_A_SYSTEM)))
    made["case"] = shared(_case, column("case_key"), *map(column, _OF_A_CASE))
    if _is_flat(frame):
        made["metrics"] = [dict(_metric_columns(row)) for row in rows]
    return made


def _system(name: str, provider: str | None, fingerprint: str, position: float | None) -> System:
    return System(name, provider, column=int(position or 0), fingerprint=fingerprint)


def _case(key: str, basis: str, variant: str | None, *facts: Any) -> Case:
    known_id = evalkit.CaseId(key, basis, variant or "")
    return Case(*facts, id_is_position=basis != "id", known_id=known_id)  # type: ignore[misc]


def _is_flat(frame: Frame) -> bool:
    """Whether the rows are from `table()`, with JSON as text and a column for each metric."""
    return frame.names.keys().isdisjoint(("run_tags", "metrics"))


def _metric_columns(row: Row) -> Iterable[tuple[str, float]]:
    for column, cell in row.items():
        if column and column not in _NO_METRICS and type(cell) in (int, float, bool, str):
            unprefixed = column.removeprefix("metric_")
            with suppress(ValueError):  # a column of text that someone added
                yield unprefixed if unprefixed in _NO_METRICS else column, float(cell)


def _column(syntax: str, frame: Frame, name: str) -> list[Any]:
    """A column in its proper type. CSV and Parquet's JSON columns give every value as text."""
    kind, cells = _TYPES[name], frame.member(name).cells
    if syntax == "csv":
        cells = [_GUARDED_FORMULA.sub("", c) if c and c[0] == "'" else c for c in cells]
    try:
        if kind is not str and (syntax != "json" or _is_flat(frame)):
            cells = Column(name, cells).parsed(partial(_decoded, kind))
        kind = kind if name in _REQUIRED else kind | None
        return msgspec.convert(cells, list[kind])  # type: ignore[valid-type]
    except (msgspec.ValidationError, RowError):
        message = f"`{name}` does not have the form that `evalkit export` writes"
        raise RowError(message, field=[name]) from None


def _decoded(kind: Any, cell: Any) -> Any:
    try:
        return from_json(cell.encode()) if type(cell) is str else cell
    except ValueError:  # a spreadsheet writes `TRUE` and `0,5`
        return values.verdict(cell) if kind is bool else values.number(cell, None)
