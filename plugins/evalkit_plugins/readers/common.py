"""What several readers need."""

from collections import defaultdict
from collections.abc import Collection, Iterable
from math import isfinite
from typing import Any

from evalkit import Check, Notice, RunInfo, System, as_text, as_time
from evalkit_plugins.grade_names import is_failure_name

HUGE = 1e300
"""Numbers this large are left out, since their sum could overflow."""


def warning(code: str, message: str, *, partial: bool = False) -> RunInfo:
    return RunInfo(notices=(Notice(code, message),), partial=partial)


def scored_by(metrics: Iterable[str | None]) -> RunInfo:
    """Says which metrics the score copies, so that a run with one more is still comparable."""
    names = ",".join(sorted(set(filter(None, metrics))))
    return RunInfo(fields={"score": names} if names else {"metrics": "*"})


def only(names: Collection[str]) -> str | None:
    """The name, if there is exactly one."""
    return min(names) if len(names) == 1 else None


def all_passed(checks: Iterable[Check]) -> bool | None:
    """The verdict of the graders that gave one."""
    verdicts = [check.passed for check in checks if check.passed is not None]
    return all(verdicts) if verdicts else None


def first_failure_reason(checks: Iterable[Check]) -> str | None:
    return next((check.reason for check in checks if check.passed is False), None)


def pass_metric(grader: str) -> str:
    """A name for the metric that is 1 where the grader passed: `toxicity` gets `_passed` added."""
    return f"{grader}_passed" if is_failure_name(grader) else grader


def numbers(values: Any) -> dict[str, float]:
    """The members of an object that are numbers. Booleans, NaN and `HUGE` ones are left out."""
    members = object_or_empty(values).items()
    return {n: v for n, v in members if type(v) in (int, float) and abs(v) < HUGE}


def as_number(value: Any) -> float | None:
    """A finite number, which may arrive as text."""
    try:
        return number if isfinite(number := float(value)) else None
    except (TypeError, ValueError, OverflowError):
        return None


def means_by_name(values: Iterable[tuple[str, Any]]) -> dict[str, float]:
    """The mean of each name's values, ignoring those that are not numbers or booleans."""
    grouped: defaultdict[str, list[float]] = defaultdict(list)
    for name, value in values:
        if isinstance(value, int | float):
            grouped[name].append(value)
    return {name: sum(own) / len(own) for name, own in grouped.items()}


def total(amounts: Iterable[float | None]) -> float | None:
    known = [amount for amount in amounts if amount is not None]
    return sum(known) if known else None


def unwrapped(value: Any) -> Any:
    """A list's only item, or None for an empty list. Anything else stays as it is."""
    if isinstance(value, list) and len(value) < 2:
        return value[0] if value else None
    return value


def text_or_none(value: Any) -> str | None:
    return (value.strip() or None) if isinstance(value, str) else None


def object_or_empty(value: Any) -> dict[str, Any]:
    return value if isinstance(value, dict) else {}


def nested(value: Any, *names: str) -> Any:
    """What these names lead to in objects within objects, or None."""
    for name in names:
        value = object_or_empty(value).get(name)
    return value


def error_message(error: Any) -> str:
    """The text of an error. JavaScript's errors arrive as objects, which may be empty."""
    message = error.get("message") if isinstance(error, dict) else error
    return as_text(message or error or "the task failed") or ""


def milliseconds(seconds: float | None) -> float | None:
    return seconds and seconds * 1000


def elapsed_ms(start: str | None, end: str | None) -> float | None:
    first, last = as_time(start), as_time(end)
    return milliseconds((last - first).total_seconds()) if first and last else None


def agent_system(agent: str | None, model: str | None) -> System:
    return System(model, variant=agent) if model else System(agent)
