"""Normalises the values that users' providers and graders wrote, which Promptfoo never checks."""

from typing import Any

from evalkit_plugins.readers.common import as_number

_MEASURES = ("cost", "latencyMs")
_TOKENS = ("total", "prompt", "completion")


def tidied(row: dict[str, Any]) -> dict[str, Any]:
    """`row` with its details in their usual types. Its indexes, verdict and score stay strict."""
    tidy = _with_numeric_usage(row)
    for name in ("response", "providerResponse"):
        if isinstance(response := row.get(name), dict):
            tidy[name] = _with_numeric_usage(response) | {
                "cached": response.get("cached") in (True, "true")
            }
    if isinstance(provider := row.get("provider"), str):
        tidy["provider"] = {"id": provider}
    elif isinstance(provider, dict) and type(provider.get("label")) in (int, float):
        tidy["provider"] = provider | {"label": str(provider["label"])}
    if isinstance(prompt := row.get("prompt"), str):
        tidy["prompt"] = {"raw": prompt}
    if isinstance(named := row.get("namedScores"), dict):
        tidy["namedScores"] = {name: as_number(value) for name, value in named.items()}
    if isinstance(grade := row.get("gradingResult"), dict):
        tidy["gradingResult"] = _grade(grade)
    return tidy


def _with_numeric_usage(holder: dict[str, Any]) -> dict[str, Any]:
    usage = holder.get("tokenUsage")
    tokens = {n: as_number(usage.get(n)) for n in _TOKENS} if isinstance(usage, dict) else None
    return holder | {n: as_number(holder.get(n)) for n in _MEASURES} | {"tokenUsage": tokens}


def _grade(grade: dict[str, Any]) -> dict[str, Any]:
    assertion, parts = grade.get("assertion"), grade.get("componentResults")
    if isinstance(assertion, str):
        assertion = {"type": assertion}
    if isinstance(parts, list):
        parts = [_grade(part) for part in parts if isinstance(part, dict)]
    return grade | {
        "assertion": assertion if isinstance(assertion, dict) else None,
        "componentResults": parts if isinstance(parts, list) else None,
    }
