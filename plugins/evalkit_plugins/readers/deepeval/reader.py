"""From a test run to its results, figures and system."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator
from itertools import chain
from math import isfinite
from typing import Any

from msgspec import Struct

from evalkit import (
    Case,
    Check,
    Figure,
    JsonRows,
    Record,
    Result,
    RowError,
    RunInfo,
    Source,
    System,
    Totals,
    as_time,
    checked,
    digest,
    load_json,
    located_rows,
)
from evalkit_plugins.readers.common import (
    means_by_name,
    milliseconds,
    object_or_empty,
    text_or_none,
)

_STAMPED = re.compile(r"(?:test_run_)?(\d{8})_(\d{6})(?:_\d+)?")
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
        has_no_score = (self.success is False) if self.score is None else not isfinite(self.score)
        if has_no_score and not self.error:
            self.error = "the metric gave no number"


class _Scores(Struct):
    """The scores that DeepEval averages for a metric."""

    metric: str
    scores: list[float | None] = []


class _Span(Struct, rename="camel", gc=False):
    metrics_data: list[_Metric] | None = None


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
    trace: dict[str, Any] | None = None
    tags: list[str] | None = None
    metadata: dict[str, Any] | None = None
    additional_metadata: dict[str, Any] | None = None
    # The system's own usage. `runDuration` and `evaluationCost` are the judge's.
    completion_time: float | None = None
    token_cost: float | None = None
    input_token_count: float | None = None
    output_token_count: float | None = None


def _result(row: Any) -> Result:
    if isinstance(row, dict) and "metrics_data" in row:  # `evaluate` returns Python's spelling
        row = {re.sub("_(.)", lambda m: m[1].upper(), name): value for name, value in row.items()}
    test = checked(row, _TestCase)
    metrics = _metrics_of(test)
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
    errors, failures = [], []
    for metric, check in zip(metrics, checks, strict=True):
        if metric.flaky:  # it does not decide the verdict
            continue
        if metric.error:
            errors.append(f"{check.name}: {metric.error}")
        elif check.passed is False:
            failures.append(f"{check.name}: {check.reason}" if check.reason else check.name)
    return Result(
        _case(test),
        passed=test.success,
        error="; ".join(errors) or None,
        reason="; ".join(failures) or None,
        output=test.turns or test.actual_output,
        latency_ms=milliseconds(test.completion_time),
        cost=test.token_cost,
        input_tokens=test.input_token_count,
        output_tokens=test.output_token_count,
        metrics=means_by_name((check.name, check.score) for check in checks),
        checks=checks,
        metadata={"retrieval_context": test.retrieval_context} if test.retrieval_context else None,
    )


def _metrics_of(test: _TestCase) -> list[_Metric]:
    """The case's own metrics, which include the whole trace's, and then those of its spans."""
    metrics = test.metrics_data or test.metrics_metadata or []
    for name, spans in (test.trace or {}).items():
        if spans and name.endswith("Spans"):
            for span in checked(spans, list[_Span]):
                metrics += span.metrics_data or ()
    return metrics


def _case(test: _TestCase) -> Case:
    metadata = dict(test.metadata or test.additional_metadata or {})
    if test.tags:
        metadata["tags"] = test.tags
    if test.flaky:
        metadata["allow_failure"] = True
    return Case(
        # A name cannot identify the case: many cases may share their pytest function's.
        id=test.name,
        id_is_position=True,
        description=None if _DEFAULT_NAME.fullmatch(test.name) else test.name,
        input=test.input if test.turns is None else (test.scenario or _questions(test.turns)),
        expected=test.expected_output or test.expected_outcome,
        metadata=metadata,
    )


def _questions(turns: Iterable[dict[str, Any]]) -> list[Any]:
    """The user's side of a conversation. The other side differs from system to system."""
    asked = (turn for turn in turns if turn.get("role", "user") == "user")
    return [turn.get("content", turn.get("input")) for turn in asked]


def _directions(checks: Iterable[Check]) -> Iterator[tuple[str, bool]]:
    """Each metric's name, and whether its verdict shows that higher is better.

    This is inferred from the threshold, since a metric's direction differs between versions.
    """
    for check in checks:
        has_verdict = check.passed is not None and check.expected not in (None, check.score)
        if has_verdict and check.score is not None:
            yield check.name, check.passed == (check.score > check.expected)


def read(source: Source) -> Iterator[Record]:
    document = source.document()
    within = ("testRunData",) if "testRunData" in document else ()
    is_from_evaluate = "test_results" in document  # what `evaluate` returns, not a saved run
    spans = source.array(*within, "test_results" if is_from_evaluate else "testCases").spans()
    run = document.get("testRunData", document)
    if isinstance(conversations := run.get("conversationalTestCases"), JsonRows):
        spans = chain(spans, conversations.spans())

    # DeepEval gives a run no id. This digest is the same in each file that it saves the run to.
    system = _system(run)
    stamp = digest([_scalar(run.get("runDuration")), system.name])
    directions: set[tuple[str, bool]] = set()
    scored_cases: Counter[str] = Counter()
    scored_checks: Counter[str] = Counter()
    for number, (_, result) in enumerate(located_rows(spans, _result)):
        if not isinstance(result, RowError):
            if not is_from_evaluate:  # without a duration, a repeated run would get the same ids
                result.id = digest([stamp, number, result.case.input, result.output])
            directions.update(_directions(result.checks))
            scored_cases.update(list(result.metrics or ()))
            scored_checks.update(check.name for check in result.checks if check.score is not None)
        yield result

    lower = tuple(name for name, _ in directions if (name, True) not in directions)
    for entry in checked(load_json(run.get("metricsScores")) or [], list[_Scores]):
        name, values = entry.metric, [s for s in entry.scores if s is not None and isfinite(s)]
        # A case may have a metric on several spans, and DeepEval omits one that has no verdict.
        is_mean = scored_checks[name] == scored_cases[name] == len(values)
        yield Figure(
            name,
            sum(values) / len(values) if values else None,
            lower_is_better=name in lower,
            mean_of=name if is_mean else None,
            weight=len(values),
        )

    passed, failed = run.get("testPassed"), run.get("testFailed")
    stamped = _STAMPED.fullmatch(source.stem)
    suite = text_or_none(run.get("datasetAlias") or run.get("testFile"))
    if not suite and (stamped or source.stem.startswith(".")):  # DeepEval chose the file's name
        suite = "deepeval"
    yield RunInfo(
        suite=suite,
        time=as_time(f"{stamped[1]}T{stamped[2]}") if stamped else None,
        system=system,
        reported=Totals(passed, failed) if type(passed) is type(failed) is int else None,
        tags={"identifier": label} if (label := text_or_none(run.get("identifier"))) else {},
        lower_is_better=lower,
    )


def _system(run: dict[str, Any]) -> System:
    """The model under test is known only if the user logged it. `evaluationModel` is the judge."""
    settings = {n: _scalar(v) for n, v in object_or_empty(run.get("hyperparameters")).items()}
    models = (value for name, value in settings.items() if name.lower() in ("model", "model_name"))
    names = map(text_or_none, (next(models, None), run.get("model"), run.get("identifier")))
    return System(next(filter(None, names), None), config=settings or None)


def _scalar(value: Any) -> Any:
    """A prompt among the hyperparameters is an object with an id."""
    if isinstance(value, dict):
        return _scalar(value.get("id"))
    return None if isinstance(value, JsonRows) else value
