"""pydantic-evals: an `EvaluationReport` as JSON."""

import re
from collections import defaultdict
from collections.abc import Iterator
from statistics import fmean
from typing import Any

from msgspec import Struct

from evalkit import (
    Case,
    Check,
    Figure,
    JsonRows,
    Record,
    Result,
    Rows,
    RunInfo,
    Source,
    System,
    checked,
)
from evalkit_plugins.readers.common import (
    all_passed,
    first_failure_reason,
    milliseconds,
    numbers,
    pass_metric,
)

_GRADING_LABELS = {
    **dict.fromkeys(["pass", "passed", "correct"], 1.0),
    **dict.fromkeys(["fail", "failed", "incorrect"], 0.0),
}
"""The labels that count as a score. Others, even `yes`, do not say which is better."""


class _Score(Struct):
    value: float | None


class _Label(Struct):
    value: str


class _Assertion(Struct):
    value: bool
    reason: str | None = None


class _BrokenEvaluator(Struct):
    name: str
    error_message: str


class _Asserted(Struct, kw_only=True):
    source_case_name: str | None = None
    assertions: dict[str, _Assertion] = {}


class _Row(_Asserted, kw_only=True):
    name: str
    inputs: Any
    expected_output: Any = None
    metadata: Any = None
    output: Any = None
    scores: dict[str, _Score] = {}
    labels: dict[str, _Label] = {}
    metrics: dict[str, float | None] = {}
    task_duration: float | None = None
    evaluator_failures: list[_BrokenEvaluator] = []
    error_message: str | None = None


class _Report(Struct):
    name: str | None = None
    dataset_name: str | None = None
    experiment_metadata: dict[str, Any] | None = None
    analyses: list[dict[str, Any]] = []


def read(source: Source) -> Iterator[Record]:
    report = source.document_as(_Report)
    model = (report.experiment_metadata or {}).get("model")
    name = model if isinstance(model, str) else report.name
    yield RunInfo(suite=report.dataset_name, system=System(name))
    yield Rows(source.array("cases").spans(), _result)
    if "failures" in source.document():
        yield Rows(source.array("failures").spans(), _result)
    yield from _assertions_figure(source.array("cases"))
    for analysis in report.analyses:
        if analysis.get("type") == "scalar" and "value" in numbers(analysis):
            yield Figure(str(analysis.get("title")), analysis["value"], lower_is_better=None)


def _result(given: dict[str, Any]) -> Result:
    row = checked(given, _Row)
    name = row.source_case_name or row.name
    case = Case(name, row.inputs, expected=row.expected_output)
    case.id_is_position = bool(re.fullmatch(r"Case \d+", name))
    case.metadata = row.metadata if isinstance(row.metadata, dict) else None
    # True is a pass in the report, whatever the assertion is called.
    checks = [Check(n, grade.value, reason=grade.reason) for n, grade in row.assertions.items()]
    scores = numbers({n: grade.value for n, grade in row.scores.items()})
    for grader, label in row.labels.items():
        if (grade := _GRADING_LABELS.get(label.value.lower())) is not None:
            scores[pass_metric(grader)] = grade
    broken = [Check(fault.name, reason=fault.error_message) for fault in row.evaluator_failures]
    error = row.error_message
    if broken and not (checks or scores):
        error = broken[0].reason
    counters = dict(row.metrics)
    return Result(
        case,
        passed=all_passed(checks),
        error=error,
        reason=first_failure_reason(checks),
        output=row.output,
        metrics={pass_metric(n): float(g.value) for n, g in row.assertions.items()} | scores,
        checks=checks + broken,
        latency_ms=milliseconds(row.task_duration),
        cost=counters.pop("cost", None),
        input_tokens=counters.pop("input_tokens", None),
        output_tokens=counters.pop("output_tokens", None),
        metadata={**counters, **{n: grade.value for n, grade in row.labels.items()}},
    )


def _assertions_figure(cases: JsonRows) -> Iterator[Figure]:
    """The share of assertions that passed, as the report has it: with repeats, by case first."""
    verdicts: defaultdict[str | None, list[bool]] = defaultdict(list)
    for _, row in cases.index(_Asserted):
        if row and row.assertions:
            verdicts[row.source_case_name] += [grade.value for grade in row.assertions.values()]
    if verdicts:
        weight = len(verdicts[None]) if None in verdicts else len(verdicts)
        yield Figure("assertions", fmean(map(fmean, verdicts.values())), weight=weight)
