"""Evalite: what `evalite run --outputPath` writes."""

from collections import defaultdict
from collections.abc import Iterator
from functools import partial
from itertools import chain
from statistics import fmean
from typing import Any, Literal

from msgspec import Struct, field

from evalkit import (
    Case,
    Figure,
    Record,
    Result,
    RowError,
    RunInfo,
    Source,
    System,
    as_time,
    checked,
    located_rows,
)
from evalkit_plugins.grade_names import is_failure_name
from evalkit_plugins.readers.common import error_message, nested


class _Score(Struct):
    name: str
    score: float | None = None


class _Row(Struct, rename="camel"):
    status: Literal["success", "fail", "running"]
    scores: list[_Score]
    average_score: float | None = None
    input: Any = None
    output: Any = None
    expected: Any = None
    duration: float | None = None


class _Eval(Struct, rename="camel"):
    name: str
    results: list[_Row]
    average_score: float | None = None
    variant_name: str | None = None
    variant_group: str | None = None


class _Suite(_Eval):
    """Version 1 calls an eval a suite, and its results evals."""

    results: list[_Row] = field(name="evals")


def read(source: Source) -> Iterator[Record]:
    name, schema = ("suites", _Suite) if "suites" in source.document() else ("evals", _Eval)
    # Each eval's average, once for each row that has scores. Two files may share an eval's name.
    averages = defaultdict[System, dict[str, list[float]]](dict)
    scorers = set[str]()
    for _, entry in located_rows(source.array(name).spans(), partial(checked, schema=schema)):
        if isinstance(entry, RowError):
            yield entry
            continue
        # Without a variant, the column gives figures something to identify the system by.
        system = System(entry.variant_name) if entry.variant_name else System(column=0)
        task, rows = entry.variant_group or entry.name, entry.results
        yield from (_result(row, task, system) for row in rows)
        scorers.update(score.name for row in rows for score in row.scores)
        if entry.average_score is not None and (scored := sum(bool(row.scores) for row in rows)):
            averages[system].setdefault(task, []).extend([entry.average_score] * scored)
    is_lower = bool(scorers) and all(map(is_failure_name, scorers))
    for system, evals in averages.items():
        figure = partial(Figure, system=system, lower_is_better=is_lower)
        overall = fmean(chain(*evals.values()))
        yield figure("averageScore", overall, headline=True, mean_of="score")
        if len(evals) > 1:
            yield from (figure(f"{task}/averageScore", fmean(own)) for task, own in evals.items())
    time = as_time(nested(source.document(), "run", "createdAt"))
    yield RunInfo(time=time, lower_is_better=("score",) if is_lower else ())


def _result(row: _Row, task: str, system: System) -> Result:
    """`success` only means that it ran. A crash has its error as the output, and scores 0."""
    case = Case(input=row.input, task=task, expected=row.expected)
    if row.status != "success":
        error = error_message(row.output) if row.status == "fail" else "it did not finish"
        return Result(case, system, error=error)
    return Result(
        case,
        system,
        score=row.average_score if row.scores else None,
        output=row.output,
        metrics={score.name: score.score for score in row.scores},
        latency_ms=row.duration,
    )
