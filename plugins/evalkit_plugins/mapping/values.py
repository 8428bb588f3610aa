"""Verdicts, numbers and errors, in the ways that people write them."""

import re
from collections.abc import Iterable, Sequence
from math import nan
from operator import ge, gt, le, lt
from sys import float_info
from typing import Any, Literal
from unicodedata import normalize

from jiter import from_json

from evalkit import as_text, mask

Decimals = Literal["point", "comma"] | None

_PASSES = (
    "pass passed true yes y t 1 1.0 correct right ok success succeeded resolved ✓ ✔ ✅ wahr vrai"
)
_FAILS = (
    "fail failed false no n f 0 0.0 incorrect wrong failure unresolved ✗ ✘ ❌ falsch faux"
    " partial partially_correct"
)
_BLANKS = frozenset({"", "-", "—", "n/a", "na", "#n/a", "nan", "none", "null", "nil"})
ERROR_WORDS = frozenset(
    {"error", "errored", "timeout", "timed_out", "timed out", "exception", "crashed"}
    | {"rate_limited", "judge_failed"}
    | {
        f"{source}{gap}error"
        for source in ("api", "provider", "model", "judge", "grader", "infra", "network", "http")
        for gap in "_- "
    }
)
FLAG_WORDS = frozenset({"true", "false", "yes", "no", "wahr", "falsch", "vrai", "faux"})
"""These say whether something is so, where `pass` and `fail` say whether it is good."""
BITS = frozenset({"0", "1", "0.0", "1.0"})
VERDICT_WORDS: dict[str, bool | None] = {
    **dict.fromkeys(_PASSES.split(), True),
    **dict.fromkeys(_FAILS.split(), False),
    **dict.fromkeys(_BLANKS | ERROR_WORDS | {"skip", "skipped", "unjudged"}),
}

_ORDERS = {">=": ge, "<=": le, ">": gt, "<": lt}
PLAIN_NUMBER = re.compile(r"-?[0-9]+(\.[0-9]+)?")
_FRACTION = re.compile(r"([0-9]+(?:\.[0-9]+)?) ?/ ?([1-9][0-9]*)")
_LIKE_A_NUMBER = re.compile(r"[0-9]|^#")
TIME_UNIT = re.compile(r"(?<=[\d\s])(?:(ms)|s|sec|seconds)\s*$")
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
    if type(value) is str and decimals != "comma" and PLAIN_NUMBER.fullmatch(value):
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
    if isinstance(value, str) and (unit := TIME_UNIT.search(value)):
        value, scale = value[: unit.start()], 1 if unit[1] else 1000
    return (found := number(value, decimals)) and found * scale


def score(value: Any, decimals: Decimals) -> float | None:
    """People also write verdicts where scores go."""
    if isinstance(value, str) and word(value) in VERDICT_WORDS:
        return None if (stated := verdict(value)) is None else float(stated)
    if isinstance(value, str) and (out_of := _FRACTION.fullmatch(value.strip())):
        return float(out_of[1]) / float(out_of[2])
    return number(value, decimals)


def is_literal(text: str) -> bool:
    """Whether the right side of a comparison cannot be a field."""
    return text.startswith('"') or word(text) in ("true", "false") or is_number(text)


def compare(column: Sequence[Any], operator: str, right: Sequence[Any] | str) -> list[bool | None]:
    """Compare a column with another, or with a literal. Where there is no value, give None."""
    if isinstance(right, str):
        literal = right.strip('"')
        if is_blank(literal):
            return [is_blank(value) == (operator == "==") for value in column]
        if right.casefold() in ("true", "false"):
            column = [VERDICT_WORDS.get(word(value), value) for value in column]
        right = [None if value is None or value == "" else literal for value in column]
    pairs = zip(map(_comparable, column), map(_comparable, right), strict=True)
    if order := _ORDERS.get(operator):
        return [order(a, b) if type(a) is type(b) is float else None for a, b in pairs]
    return [None if a is b is None else (a == b) == (operator == "==") for a, b in pairs]


def _comparable(value: Any) -> float | str | None:
    """`4`, `4.0` and `"4"` are equal, and so are `A` and `a`."""
    text = word(label(value) or "")
    if text in ("true", "false"):
        return float(text == "true")
    return text or None if is_blank(text) or not is_number(text) else number(text, "point")


def as_object(value: Any) -> dict[str, Any] | None:
    """An object, which a table's cell holds as JSON."""
    try:
        found = from_json(value.encode()) if isinstance(value, str) and value[:1] == "{" else value
    except ValueError:
        found = value
    if not isinstance(found, dict) and not is_blank(found):
        raise BadValue("is not an object")
    return found if isinstance(found, dict) else None


def members(value: Any) -> dict[str, Any]:
    """Those of an object, of JSON in a cell, or of an array whose items each have a `name`."""
    if type(value) is list:
        return {str(item["name"]): item for item in value if type(item) is dict and "name" in item}
    try:
        return as_object(value) or {}
    except BadValue:
        return {}


def is_grade(value: Any) -> bool:
    return is_number(value) or is_verdict(value) or bool(_FRACTION.fullmatch(word(value)))


def metrics(value: Any, name: str, decimals: Decimals, *, is_strict: bool) -> dict[str, float]:
    """A grade as one metric, or the grades in an object as several. Words are passed over.

    With `is_strict`, a damaged number such as `about 4` or `#DIV/0!` is an error.
    """
    if type(value) is float:
        return {name: value} if value == value else {}
    named = members(value)
    if is_strict and not named and type(value) is str and _LIKE_A_NUMBER.search(value):
        return {name: found} if (found := score(value, decimals)) is not None else {}
    named = named or {name: value}
    named = {n: v.get("score", v.get("value")) if type(v) is dict else v for n, v in named.items()}
    scores = {n: score(v, decimals) for n, v in named.items() if is_grade(v)}
    return {n: number for n, number in scores.items() if number is not None}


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
    return as_text(mask(value))


def label(value: Any) -> str | None:
    """An id or a name. The number 7, the number 7.0 and the text 7 are one label."""
    if value is None:
        return None
    if type(value) is float:
        return None if value != value else repr(value).removesuffix(".0")
    text = value if type(value) is str else as_text(mask(value)) or ""
    return (text if text.isascii() else normalize("NFC", text)).strip() or None
