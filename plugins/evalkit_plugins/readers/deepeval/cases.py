"""From one test case, plain or conversational, to a result."""

import re
from collections.abc import Iterable
from math import isfinite
from typing import Any

from msgspec import Struct
from msgspec.structs import astuple

from evalkit import Case, Check, Result, checked

_DEFAULT_NAME = re.compile(r"(conversational_)?test_case_\d+")


class _Metric(Struct, rename="camel", gc=False):
    name: str | None = None
    metric: str | None = None
    score: float | None = None
    threshold: float | None = None
    success: bool | None = None
    reason: str | None = None
    error: str | None = None
    flaky: bool | None = None

    def __post_init__(self) -> None:
        # DeepEval fails a metric that gave NaN, which it saves as NaN or as no score.
        has_no_score = self.success is False if self.score is None else not isfinite(self.score)
        if has_no_score and not self.error:
            self.error = "the metric gave no number"


class _Span(Struct, rename="camel", gc=False):
    metrics_data: list[_Metric] | None = None


class _Trace(Struct, rename="camel", gc=False):
    """The metrics of the trace as a whole are among the test case's own."""

    agent_spans: list[_Span] | None = None
    tool_spans: list[_Span] | None = None
    retriever_spans: list[_Span] | None = None
    llm_spans: list[_Span] | None = None
    base_spans: list[_Span] | None = None

    def metrics(self) -> list[_Metric]:
        spans = (span for of_kind in astuple(self) for span in of_kind or ())
        return [metric for span in spans for metric in span.metrics_data or ()]


class _TestCase(Struct, rename="camel", gc=False):
    name: str
    success: bool | None = None
    flaky: bool | None = None
    input: Any = None
    actual_output: Any = None
    expected_output: Any = None
    retrieval_context: Any = None
    scenario: str | None = None
    expected_outcome: Any = None
    turns: list[dict[str, Any]] | None = None
    metrics_data: list[_Metric] | None = None
    metrics_metadata: list[_Metric] | None = None
    trace: _Trace | None = None
    tags: list[str] | None = None
    metadata: dict[str, Any] | None = None
    additional_metadata: dict[str, Any] | None = None
    # The system's own usage. `runDuration` and `evaluationCost` are the judge's.
    completion_time: float | None = None
    token_cost: float | None = None
    input_token_count: float | None = None
    output_token_count: float | None = None


def to_result(row: Any) -> Result:
    test = checked(row, _TestCase)
    metrics = test.metrics_data or test.metrics_metadata or []
    if test.trace:
        metrics += test.trace.metrics()
    checks = [
        Check(
            name=metric.name or metric.metric or "metric",
            passed=None if metric.error else metric.success,
            score=None if metric.error else metric.score,
            reason=metric.error or metric.reason,
            expected=metric.threshold,
        )
        for metric in metrics
    ]
    deciding = [pair for pair in zip(metrics, checks, strict=True) if not pair[0].flaky]
    errors = [f"{check.name}: {metric.error}" for metric, check in deciding if metric.error]
    failures = [
        f"{check.name}: {check.reason}" if check.reason else check.name
        for _, check in deciding
        if check.passed is False
    ]
    return Result(
        Case(
            # A name cannot identify the case: many cases may share their pytest function's.
            id=test.name,
            id_is_position=True,
            description=None if _DEFAULT_NAME.fullmatch(test.name) else test.name,
            input=test.input if test.turns is None else test.scenario or _questions(test.turns),
            expected=test.expected_output or test.expected_outcome,
            metadata=(test.metadata or test.additional_metadata or {})
            | ({"tags": test.tags} if test.tags else {})
            | ({"allow_failure": True} if test.flaky else {}),
        ),
        passed=test.success,
        error="; ".join(errors) or None,
        reason="; ".join(failures) or None,
        output=test.turns or test.actual_output,
        latency_ms=None if test.completion_time is None else test.completion_time * 1000,
        cost=test.token_cost,
        input_tokens=test.input_token_count,
        output_tokens=test.output_token_count,
        metrics=_scores(checks),
        checks=checks,
        metadata={"retrieval_context": test.retrieval_context} if test.retrieval_context else None,
    )


def _scores(checks: Iterable[Check]) -> dict[str, float]:
    """Each metric's score. DeepEval averages metrics that share a name."""
    scores: dict[str, list[float]] = {}
    for check in checks:
        if check.score is not None:
            scores.setdefault(check.name, []).append(check.score)
    return {name: sum(values) / len(values) for name, values in scores.items()}


def _questions(turns: Iterable[dict[str, Any]]) -> list[Any]:
    """The user's side of a conversation. The other side differs from system to system."""
    asked = (turn for turn in turns if turn.get("role", "user") == "user")
    return [turn.get("content", turn.get("input")) for turn in asked]


class Directions:
    """Infers from verdicts whether lower is better for each metric, since versions differ."""

    def __init__(self) -> None:
        self._higher: set[str] = set()
        self._lower: set[str] = set()

    def note(self, checks: Iterable[Check]) -> None:
        for check in checks:
            if check.score is None or check.passed is None or check.expected in (None, check.score):
                continue
            is_higher = check.passed == (check.score > check.expected)
            (self._higher if is_higher else self._lower).add(check.name)

    def lower_is_better(self) -> tuple[str, ...]:
        return tuple(self._lower - self._higher)
