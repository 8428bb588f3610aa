"""Verdicts, numbers and errors, in the ways that people write them."""

import re
from collections.abc import Iterable
from math import nan
from sys import float_info
from typing import Any, Literal
from unicodedata import normalize

from jiter import from_json

from evalkit import as_text, mask

Decimals = Literal["point", "comma"] | None

_PASSES = (
    "pass passed true yes y t 1 1.0 correct right ok success succeeded resolved ✓ ✔ ✅ wahr vrai"
)
_FAILS = "fail failed false no n f 0 0.0 incorrect wrong failure unresolved ✗ ✘ ❌ falsch faux"
_BLANKS = frozenset({"", "-", "—", "n/a", "na", "#n/a", "nan", "none", "null", "nil"})
_ERRORS = frozenset({"error", "errored", "timeout", "timed_out", "exception", "crashed"})
ERROR_WORDS = (
    _ERRORS
    | {"timed out", "rate_limited"}
    | {
        f"{source}{gap}error"
        for source in ("api", "provider", "model", "judge", "grader", "infra", "network", "http")
        for gap in "_- "
    }
)
BITS = frozenset({"0", "1", "0.0", "1.0"})
ANSWERS = frozenset({"yes", "no", "y", "n", "t", "f"})
ENDING_WORDS = frozenset({"completed", "complete", "done", "finished"})
GRADING_WORDS = frozenset({"pass", "passed", "correct", "incorrect", "wrong", "resolved"})
VERDICT_WORDS: dict[str, bool | None] = {
    **dict.fromkeys(_PASSES.split(), True),
    **dict.fromkeys(_FAILS.split(), False),
    **dict.fromkeys(_BLANKS | ERROR_WORDS | {"skip", "skipped", "unjudged", "partial"}),
}

_PLAIN_NUMBER = re.compile(r"-?[0-9]+(\.[0-9]+)?")
_TIME_UNIT = re.compile(r"(?<=[\d\s])(?:(ms)|s|sec|seconds)\s*$")
_DECORATION = re.compile(r"[\s$'’]|^\+")
_STYLES: dict[Decimals, re.Pattern[str]] = {
    "point": re.compile(r"-?(\d*|\d{1,3}(,\d{3})+)(\.\d*)?([eE][-+]?\d+)?"),
    "comma": re.compile(r"-?(\d*|\d{1,3}(\.\d{3})+)(,\d*)?([eE][-+]?\d+)?"),
}


class BadValue(Exception):
    """A value is not of its field's kind. The message ends a sentence about the field."""


def word(value: Any) -> str:
    return str(value).strip().casefold()


def is_blank(value: Any) -> bool:
    return value is None or (isinstance(value, str | float) and word(value) in _BLANKS)


def verdict(value: Any) -> bool | None:
    try:
        return VERDICT_WORDS[word(value)]
    except KeyError:
        raise BadValue("is not a verdict such as true, false, pass or fail") from None


def is_verdict(value: Any) -> bool:
    return word(value) in VERDICT_WORDS


def number(value: Any, decimals: Decimals) -> float | None:
    if type(value) in (int, float, bool):
        return float(value) if abs(value) <= float_info.max else nan
    if type(value) is str and decimals != "comma" and _PLAIN_NUMBER.fullmatch(value):
        return float(value)
    if is_blank(value) or word(value).lstrip("+-") in ("inf", "infinity"):
        return None
    if isinstance(value, str):
        text = _bare(value)
        styles = _styles_of(text)
        if len(styles) > 1 and decimals is None and "," in text:
            raise BadValue("has a comma that may mark decimals or thousands")
        if styles:
            style = decimals if decimals in styles else styles[0]
            text = text.replace(".", "").replace(",", ".") if style == "comma" else text
            return float(text.replace(",", "")) / (100 if value.rstrip().endswith("%") else 1)
    raise BadValue("is not a number")


def is_number(value: Any) -> bool:
    try:
        number(value, "point")
    except BadValue:
        return False
    return True


def milliseconds(value: Any, decimals: Decimals, scale: int) -> float | None:
    """A duration, of which `scale` is the unit unless the value has its own."""
    if isinstance(value, str) and (unit := _TIME_UNIT.search(value)):
        value, scale = value[: unit.start()], 1 if unit[1] else 1000
    return (found := number(value, decimals)) and found * scale


def has_time_unit(value: Any) -> bool:
    unit = _TIME_UNIT.search(value) if isinstance(value, str) else None
    return unit is not None and is_number(value[: unit.start()])


def is_above_zero(value: Any) -> bool | None:
    """Whether a verdict or a score gives any credit, or None if it is neither."""
    try:
        found = score(value, "point")
    except BadValue:
        return None
    return None if found is None else found > 0


def is_distance(value: Any) -> bool:
    """Whether an `error` measures how far off an answer was: it is no flag or HTTP status."""
    found = number(value, "point") if is_number(value) else None
    return found is not None and found not in (0, 1) and found not in range(400, 600)


def score(value: Any, decimals: Decimals) -> float | None:
    """People also write verdicts where scores go."""
    if isinstance(value, str) and word(value) in VERDICT_WORDS:
        return None if (stated := verdict(value)) is None else float(stated)
    return number(value, decimals)


def is_object(value: Any) -> bool:
    try:
        return as_object(value) is not None
    except BadValue:
        return False


def as_object(value: Any) -> dict[str, Any] | None:
    """An object, which a table's cell holds as JSON."""
    try:
        found = from_json(value.encode()) if isinstance(value, str) and value[:1] == "{" else value
    except ValueError:
        found = value
    if not isinstance(found, dict) and not is_blank(found):
        raise BadValue("is not an object")
    return found if isinstance(found, dict) else None


def metrics(value: Any, name: str, decimals: Decimals) -> dict[str, float]:
    """A number as one metric, or the numbers in an object as several."""
    named = {name: value}
    if is_object(value):
        members = (as_object(value) or {}).items()
        named = {n: v.get("score", v.get("value")) if type(v) is dict else v for n, v in members}
        named = {n: v for n, v in named.items() if is_number(v)}
    return {n: found for n, v in named.items() if (found := number(v, decimals)) is not None}


def decimal_style(values: Iterable[Any]) -> Decimals:
    """How a file writes decimals, if any of its numbers gives that away."""
    styles = [_styles_of(_bare(text)) for text in {v for v in values if isinstance(v, str)}]
    telling = {found[0] for found in styles if len(found) == 1}
    return telling.pop() if len(telling) == 1 else None


def _bare(text: str) -> str:
    return _DECORATION.sub("", text).replace("−", "-").removesuffix("%")


def _styles_of(text: str) -> list[Decimals]:
    if not any(map(str.isdigit, text.lower().partition("e")[0])):
        return []
    if re.fullmatch(r"-?0[.,]\d{3}", text):  # no one groups thousands after a lone zero
        return ["point" if "." in text else "comma"]
    return [style for style, pattern in _STYLES.items() if pattern.fullmatch(text)]


def error_text(value: Any) -> str | None:
    if not value or is_blank(value) or word(value) in ("false", "no", "0", "0.0", "[]", "{}", "ok"):
        return None
    if isinstance(value, dict) and isinstance(message := value.get("message"), str):
        return message or "error"
    return "error" if value is True else as_text(mask(value))


def label(value: Any) -> str | None:
    """An id or a name. The number 7, the number 7.0 and the text 7 are one label."""
    if value is None:
        return None
    if type(value) is float:
        return None if value != value else repr(value).removesuffix(".0")
    text = value if type(value) is str else as_text(mask(value)) or ""
    return (text if text.isascii() else normalize("NFC", text)).strip() or None
