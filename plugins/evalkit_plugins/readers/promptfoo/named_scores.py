"""A row's named scores, normalised so that every version of Promptfoo gives the same."""

from collections.abc import Mapping, Sequence
from math import isclose
from typing import Any

from evalkit import Check
from evalkit_plugins.readers.promptfoo.schema import Grade, Row


def named_scores(
    row: Row, checks: Sequence[Check], broken: Sequence[Check]
) -> Mapping[str, float | None] | None:
    """Each named score as the mean of its assertions, without the zeros of broken graders."""
    named, grade = row.named_scores, row.grading_result
    if not (named and grade):
        return named
    # Versions that write no weights add up the assertions that share a name.
    may_be_sums = grade.named_score_weights is None and len(checks) > 1
    if not (broken or may_be_sums):
        return named
    names = [check.metric for check in checks]
    metrics = dict(named)
    for name, value in named.items():
        has_broken = bool(broken) and any(check.metric == name for check in broken)
        if has_broken or names.count(name) > 1:
            graded = _graded(name, grade, checks)
            if not graded:
                del metrics[name]
            elif has_broken or isclose(value or 0, sum(score for score, _ in graded)):
                total = sum(score * weight for score, weight in graded)
                metrics[name] = total / sum(weight for _, weight in graded)
    return metrics


def _graded(name: str, grade: Grade, checks: Sequence[Check]) -> list[tuple[float, float]]:
    """The score and the weight of each assertion of a metric."""
    parts = [part for part in grade.component_results or [grade] if part is not None]
    return [
        (check.score, _weight(part.assertion or {}))
        for part, check in zip(parts, checks, strict=True)
        if check.metric == name and check.score is not None
    ]


def _weight(assertion: dict[str, Any]) -> float:
    """A weight of 0 keeps an assertion out of the row's score, but not out of its metric."""
    weight = assertion.get("weight")
    return weight if isinstance(weight, int | float) and 0 < weight < 1e100 else 1
