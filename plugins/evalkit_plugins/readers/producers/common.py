"""What several of these readers need."""

from collections.abc import Iterable, Mapping
from typing import Any

from evalkit import Check, JsonRows, RowError, System, as_text, as_time


def array(document: Mapping[str, Any], name: str) -> JsonRows:
    rows = document.get(name)
    if not isinstance(rows, JsonRows):
        raise RowError(f"expected an array of objects in `{name}`", field=(name,))
    return rows


def all_passed(checks: Iterable[Check]) -> bool | None:
    """The verdict of the graders that gave one."""
    verdicts = [check.passed for check in checks if check.passed is not None]
    return all(verdicts) if verdicts else None


def first_objection(checks: Iterable[Check]) -> str | None:
    return next((check.reason for check in checks if check.passed is False), None)


def numbers(values: Mapping[str, Any]) -> dict[str, float]:
    """Without NaN, booleans and text."""
    return {n: v for n, v in values.items() if type(v) in (int, float) and v == v}


def error_message(error: Any) -> str:
    """JavaScript's errors arrive as objects, which may be empty."""
    message = error.get("message") if isinstance(error, dict) else error
    return as_text(message or error or "the task failed") or ""


def elapsed_ms(start: str | None, end: str | None) -> float | None:
    first, last = as_time(start), as_time(end)
    return (last - first).total_seconds() * 1000 if first and last else None


def agent_system(agent: str | None, model: str | None) -> System:
    return System(model, variant=agent) if model else System(agent)
