"""Azure AI Evaluation: what `evaluate(output_path=...)` writes."""

import re
from collections.abc import Iterator
from typing import Any

from msgspec import Struct

from evalkit import (
    Case,
    Check,
    Figure,
    Record,
    Result,
    RowError,
    RunInfo,
    Source,
    as_text,
    checked,
    located_rows,
)
from evalkit_plugins.grade_names import is_failure_name
from evalkit_plugins.readers.common import all_passed, first_failure_reason, numbers

_NOT_A_SCORE = re.compile(r".*_(threshold|tokens|passed)|.*\.passed")
_DEFECT = re.compile(
    r".*\.((protected_material|eci|code_vulnerability|ungrounded_attributes)_label|xpia_\w+)"
)
_HARM = re.compile(
    _DEFECT.pattern + r"|.*(defect_rate|\.(violence|sexual|self_harm|hate_unfairness)_score)"
)
_NOT_OF_THE_CASE = ("response", "answer", "context", "tool_calls", "line_number")
_VERDICTS = {"pass": True, "fail": False}


class _Summary(Struct):
    metrics: dict[str, Any] = {}


def read(source: Source) -> Iterator[Record]:
    metrics: set[str] = set()
    for _, result in located_rows(source.array("rows").spans(), _result):
        if not isinstance(result, RowError):
            metrics.update(result.metrics)
        yield result
    yield RunInfo(lower_is_better=tuple(sorted(filter(_is_harm, metrics))))
    for name, value in _scores(source.document_as(_Summary).metrics).items():
        mean_of = name if name in metrics else None
        yield Figure(name, value, lower_is_better=_is_harm(name), mean_of=mean_of)


def _is_harm(name: str) -> bool:
    return bool(_HARM.fullmatch(name)) or is_failure_name(name)


def _result(given: Any) -> Result:
    row = checked(given, dict[str, Any])
    inputs, outputs = _columns_under("inputs.", row), _columns_under("outputs.", row)
    graded = {name: value for name, value in outputs.items() if "." in name}
    checks = list(_checks(graded))
    answers = (outputs.get("response"), inputs.get("response"), inputs.get("answer"))
    return Result(
        _case(inputs),
        passed=all_passed(checks),
        error=None if graded else "no evaluator gave a result",
        reason=first_failure_reason(checks),
        output=next((answer for answer in answers if answer is not None), None),
        metrics=_scores(graded),
        checks=checks,
    )


def _columns_under(prefix: str, row: dict[str, Any]) -> dict[str, Any]:
    """The filled columns with this prefix, without it. A broken evaluator's columns hold NaN."""
    filled = {n: v for n, v in row.items() if v is not None and v == v}  # NaN differs from itself
    return {n.removeprefix(prefix): v for n, v in filled.items() if n.startswith(prefix)}


def _scores(values: dict[str, Any]) -> dict[str, float]:
    """Numbers and flags, without `NAME_score` and `gpt_NAME`, which repeat `NAME`."""
    found = {n: float(v) for n, v in values.items() if type(v) is bool} | numbers(values)
    repeats = {f"{name}_score" for name in found}
    repeats |= {name.replace(".", ".gpt_", 1) for name in found if "." in name}
    return {n: v for n, v in found.items() if n not in repeats and not _NOT_A_SCORE.fullmatch(n)}


def _checks(graded: dict[str, Any]) -> Iterator[Check]:
    for name, value in graded.items():
        stem = name.rpartition("_")[0]
        reason = as_text(graded.get(f"{stem}_reason"))
        if name.endswith("_result") and str(value) in _VERDICTS:
            yield Check(stem, _VERDICTS[value], reason=reason)
        elif isinstance(value, bool) and _DEFECT.fullmatch(name):
            yield Check(stem, not value, reason=reason)


def _case(inputs: dict[str, Any]) -> Case:
    """The data may hold the system's answer too, which must stay out of the case."""
    case = Case(as_text(inputs.get("id")), inputs.get("query", inputs.get("question")))
    case.expected = inputs.get("ground_truth")
    if case.id is None and case.input is None:
        match inputs.get("conversation"):
            case {"messages": list(messages)}:
                case.input = [m for m in messages if type(m) is dict and m.get("role") == "user"]
            case _:
                case.vars = {n: v for n, v in inputs.items() if n not in _NOT_OF_THE_CASE} or inputs
    return case
