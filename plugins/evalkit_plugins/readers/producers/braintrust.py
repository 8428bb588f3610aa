"""Braintrust: what `Eval` returns, in Python or TypeScript, as JSON."""

import re
from collections.abc import Iterator
from functools import partial
from typing import Any

from msgspec import Struct, field

from evalkit import Case, Check, Figure, Record, Result, Rows, RunInfo, Source, System, checked
from evalkit_plugins.grade_names import is_failure_name
from evalkit_plugins.readers.common import error_message, only, scored_by


class _Mean(Struct):
    score: float | None = None


class _Comparison(Struct):
    scores: dict[str, _Mean] | None = None


class _Summary(_Comparison):
    comparison: _Comparison | None = None
    project_name: str | None = None
    experiment_name: str | None = None
    project_name_in_js: str | None = field(default=None, name="projectName")
    experiment_name_in_js: str | None = field(default=None, name="experimentName")


class _Export(Struct):
    summary: _Summary


class _Scored(Struct):
    scores: dict[str, bool | float | None]


class _Row(_Scored):
    input: Any
    output: Any = None
    expected: Any = None
    metadata: dict[str, Any] | None = None
    error: Any = None


def read(source: Source) -> Iterator[Record]:
    summary = source.document_as(_Export).summary
    experiment = summary.experiment_name or summary.experiment_name_in_js
    if named := re.search(r"\[experiment_?[nN]ame=(.+)\]$", experiment or ""):
        experiment = named[1]
    project = summary.project_name or summary.project_name_in_js
    yield RunInfo(suite=project, system=System(experiment))
    rows, means = source.array("results"), (summary.comparison or summary).scores or {}
    # The summary has no means if the server could not give them.
    scorers = set(means) or {name for _, row in rows.index(_Scored) if row for name in row.scores}
    only_scorer = only(scorers)
    yield scored_by([only_scorer])
    if only_scorer and is_failure_name(only_scorer):
        yield RunInfo(lower_is_better=("score",))
    yield Rows(rows.spans(), partial(_result, only_scorer))
    for name, mean in means.items():
        yield Figure(name, mean.score, lower_is_better=is_failure_name(name), mean_of=name)


def _result(only_scorer: str | None, given: dict[str, Any]) -> Result:
    row = checked(given, _Row)
    metadata = dict(row.metadata or {})
    broken = checked(metadata.pop("scorer_errors", None) or {}, dict[str, Any])
    # A scorer's error is a traceback, whose last line says what went wrong.
    checks = [
        Check(name, reason=error_message(fault).strip().rpartition("\n")[2])
        for name, fault in broken.items()
    ]
    scores = {name: float(score) for name, score in row.scores.items() if score is not None}
    error = None if row.error is None else error_message(row.error)
    if checks and not scores:
        error = error or checks[0].reason
    return Result(
        Case(input=row.input, expected=row.expected, metadata=metadata),
        score=scores.get(only_scorer or ""),
        error=error,
        output=row.output,
        metrics=scores,
        checks=checks,
    )
