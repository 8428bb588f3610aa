"""Verdicts, numbers and errors, in the ways that people write them."""

import re
from collections.abc import Iterable, Sequence
from contextlib import suppress
from math import nan
from operator import ge, gt, le, lt
from sys import float_info
from typing import Any, Literal
from unicodedata import normalize

from jiter import from_json

from evalkit import as_text, mask
from evalkit_plugins.grade_names import word_set

Decimals = Literal["point", "comma"] | None

# Spreadsheets write true and false in their own language.
TRUES = word_set("true wahr vrai verdadero verdadeiro vero waar sant prawda истина")
_FALSES = word_set("false falsch faux falso onwaar falskt fałsz ложь")
_PASSES = "pass passed yes y t 1 1.0 correct right ok success succeeded resolved hit"
_FAILS = "fail failed no n f 0 0.0 incorrect wrong failure unresolved partial"
_SKIPS = ("skip", "skipped")
_UNJUDGED = "unjudged not_run running inconclusive"
TICKS, _CROSSES = "✓✔✅", "✗✘❌"
_MARKS = f"{TICKS}{_CROSSES}⚠\ufe0f "
_BLANKS = frozenset({"", "-", "—", "?", "n/a", "na", "#n/a", "nan", "none", "null", "nil"})
_LONGEST_BLANK = max(map(len, _BLANKS))
ERROR_WORDS = frozenset(
    {"error", "errored", "timeout", "timed_out", "timed out", "exception", "crashed"}
    | {"rate_limited", "judge_failed"}
    | {
        f"{source}{gap}error"
        for source in ("api", "provider", "model", "judge", "grader", "infra", "network", "http")
        for gap in "_- "
    }
)
OUTAGE = re.compile(r"\b(429|50[0-4])\b|timed?.?out|rate.?limit|connection|quota", re.IGNORECASE)
"""Found in the error of a call that never reached the model."""
_NO_ERROR = _FALSES | frozenset({"no", "0", "0.0", "[]", "{}", "ok", "no error", "no_error"})
_FLAG_WORDS = TRUES | _FALSES | {"yes", "no"}
BITS = frozenset({"0", "1", "0.0", "1.0"})
VERDICT_WORDS: dict[str, bool | None] = {
    **dict.fromkeys([*TRUES, *_PASSES.split(), *TICKS], True),
    **dict.fromkeys([*_FALSES, *_FAILS.split(), *_CROSSES, "miss"], False),
    **dict.fromkeys(["partially_correct", "partially correct", "not_attempted"], False),
    **dict.fromkeys([*_BLANKS, *ERROR_WORDS, *_SKIPS, *_UNJUDGED.split()]),
}

PLAIN_NUMBER = re.compile(r"-?[0-9]+(\.[0-9]+)?([eE][-+]?[0-9]+)?")
TIME_UNIT = re.compile(r"(?<=[\d\s])(?:(ms)|s|sec|seconds)\s*$")
_ORDERS = {">=": ge, "<=": le, ">": gt, "<": lt}
_FRACTION = re.compile(r"(\d+(?:\.\d+)?) ?[/／] ?([1-9１-９]\d*)")
_TO_ASCII = str.maketrans("０１２３４５６７８９．，％＋－−", "0123456789.,%+--")
_LIKE_A_NUMBER = re.compile(r"\d|^#")
TOTAL_LABEL = re.compile(
    r"\W*((grand|overall)\W?)?(total|sum|average|avg|mean|overall)s?([ _]scores?| ?\(.*\))?\W*|-"
    r"|(gesamt(ergebnis)?|summe|mittelwert|durchschnitt|moyenne|promedio|gemiddelde|totaa?le?)\W*"
    r"|_+(summary|total|overall)_*",
    re.IGNORECASE,
)
"""What a spreadsheet's row of totals has in place of its case or its system."""
_DECORATION = re.compile(r"[\s$'’]|^\+|%\s*$")
# No one groups thousands after a lone zero.
_STYLES: dict[Decimals, re.Pattern[str]] = {
    "point": re.compile(r"-?(?=\.?\d)(\d*|[1-9]\d{0,2}(,\d{3})+)(\.\d*)?([eE][-+]?\d+)?"),
    "comma": re.compile(r"-?(?=,?\d)(\d*|[1-9]\d{0,2}(\.\d{3})+)(,\d*)?([eE][-+]?\d+)?"),
}


class BadValue(Exception):
    """A value is not of its field's kind. The message ends a sentence about the field."""


def word(value: Any) -> str:
    """A value as stripped, lower-case text: `✅ Pass` is `pass`, but a lone mark is kept."""
    text = str(value).strip().casefold()
    return text if text.isascii() else text.strip(_MARKS) or text[0]


def label(value: Any) -> str | None:
    """An id or a name. The number 7, the number 7.0 and the text 7 are one label."""
    if type(value) is float:
        return None if value != value else repr(value).removesuffix(".0")
    text = value if type(value) is str else as_text(mask(value)) or ""
    return (text if text.isascii() else normalize("NFC", text)).strip() or None


def is_blank(value: Any) -> bool:
    return value is None or (isinstance(value, str | float) and word(value) in _BLANKS)


def blank_rows(cells: Iterable[Any]) -> list[int]:
    return [
        row
        for row, cell in enumerate(cells)
        if cell is None
        or ((type(cell) is not str or len(cell.strip()) <= _LONGEST_BLANK) and is_blank(cell))
    ]


def is_verdict(value: Any) -> bool:
    return word(value) in VERDICT_WORDS


def stated_verdict(value: Any) -> bool | None:
    """As `verdict`, but None for a value that is no verdict."""
    return VERDICT_WORDS.get(word(value))


def is_skip_word(value: Any) -> bool:
    return word(value) in _SKIPS


def is_skip(value: Any) -> bool:
    """Whether a field such as `skipped` says so, perhaps by giving the reason."""
    is_reason = type(value) is str and " " in value.strip() and not value.lower().startswith("not ")
    return is_reason or is_skip_word(value) or bool(stated_verdict(value))


def is_number(value: Any) -> bool:
    if type(value) is str:
        return bool(_styles_of(value)) or _is_no_number(value)
    return value is None or type(value) in (int, float, bool)


def is_grade(value: Any) -> bool:
    return is_number(value) or is_verdict(value) or bool(_FRACTION.fullmatch(word(value)))


def verdict(value: Any) -> bool | None:
    if not is_verdict(value):
        raise BadValue("is not a verdict such as true, false, pass or fail")
    return VERDICT_WORDS[word(value)]


def check(value: Any, is_inverted: bool) -> bool | None:
    """A verdict, but None for 0 and 1. Only words such as `true` and `yes` are inverted."""
    stated = None if word(value) in BITS else stated_verdict(value)
    return not stated if is_inverted and word(value) in _FLAG_WORDS else stated


def number(value: Any, decimals: Decimals) -> float | None:
    if type(value) in (int, float, bool):
        return float(value) if abs(value) <= float_info.max else nan
    if _is_no_number(value):
        return None
    if type(value) is not str or not (styles := _styles_of(value)):
        raise BadValue("is not a number")
    text = _bare(value)
    if len(styles) > 1 and decimals is None and "," in text:
        raise BadValue("has a comma that may mark decimals or thousands")
    if (decimals if decimals in styles else styles[0]) == "comma":
        text = text.replace(".", "").replace(",", ".")
    return float(text.replace(",", "")) / (100 if "%" in value.translate(_TO_ASCII) else 1)


def score(value: Any, decimals: Decimals) -> float | None:
    """A number, a fraction such as `4/5`, or a verdict as 1 or 0."""
    if isinstance(value, str) and is_verdict(value):
        return None if (stated := verdict(value)) is None else float(stated)
    if isinstance(value, str) and (out_of := _FRACTION.fullmatch(value.strip())):
        return float(out_of[1]) / float(out_of[2])
    return number(value, decimals)


def metric(value: Any, decimals: Decimals, is_strict: bool) -> float | dict[str, float] | None:
    """A grade, or an object of grades. With `is_strict`, `about 4` or `#DIV/0!` is an error."""
    if not (named := members(value)):
        is_damaged = is_strict and type(value) is str and _LIKE_A_NUMBER.search(value)
        return score(value, decimals) if is_damaged or is_grade(value) else None
    if set(map(type, named.values())) == {float}:
        return named
    named = {n: v.get("score", v.get("value")) if type(v) is dict else v for n, v in named.items()}
    scores = {n: score(v, decimals) for n, v in named.items() if is_grade(v)}
    return {name: found for name, found in scores.items() if found is not None}


def other_metric(value: Any, decimals: Decimals) -> float | None:
    """As `score`, but None for a bad value: a field not named as a grade cannot spoil a row."""
    with suppress(BadValue):
        return score(value, decimals)
    return None


def whole_number(value: Any) -> int | None:
    found = number(value, "point")
    return int(found) if found is not None and found.is_integer() else None


def duration(value: Any, decimals: Decimals, unit_ms: int) -> float | None:
    """A duration in units of `unit_ms` milliseconds, converted if the value names its own unit."""
    unit = TIME_UNIT.search(value) if type(value) is str else None
    found = number(value[: unit.start()] if unit else value, decimals)
    return found * (1 if unit[1] else 1000) / unit_ms if found and unit else found


def decimal_style(cells: Iterable[Any]) -> Decimals:
    """How a file writes decimals, if any of its numbers gives that away."""
    styles = map(_styles_of, {cell for cell in cells if isinstance(cell, str)})
    telling = {found[0] for found in styles if len(found) == 1}
    return telling.pop() if len(telling) == 1 else None


def _is_no_number(value: Any) -> bool:
    return is_blank(value) or word(value).lstrip("+-") in ("inf", "infinity")


def _bare(text: str) -> str:
    return _DECORATION.sub("", text.translate(_TO_ASCII))


def _styles_of(text: str) -> list[Decimals]:
    bare = _bare(text)
    return [style for style, pattern in _STYLES.items() if pattern.fullmatch(bare)]


def error_text(value: Any) -> str | None:
    if not value or is_blank(value) or word(value) in _NO_ERROR:
        return None
    if isinstance(value, dict) and isinstance(message := value.get("message"), str):
        return message or "error"
    return as_text(mask(value))


def members(value: Any) -> dict[str, Any]:
    """The members of an object, of JSON in a cell, or of an array whose items have a `name`."""
    if type(value) is not list:
        return found if type(found := from_cell(value)) is dict else {}
    items = [item for item in value if type(item) is dict]
    if not any("name" in item for item in items):
        return {}
    named: dict[str, Any] = {}
    for number, item in enumerate(items, 1):
        name = str(item.get("name", number))
        named[f"{name} #{number}" if name in named else name] = item
    return named


def from_cell(value: Any) -> Any:
    """The object or array that a text holds as JSON, or else the value itself."""
    if type(value) is str and value.startswith(("{", "[")):
        with suppress(ValueError):
            return from_json(value.encode())
    return value


def as_object(value: Any, name: str | None = None) -> dict[str, Any] | None:
    """A value as an object. With a `name`, any other value becomes `{name: value}`."""
    if is_blank(value):
        return None
    if type(value) is list or not ((found := members(value)) or word(value) == "{}"):
        if not name:
            raise BadValue("is not an object")
        return {name: value}
    return found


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
    if operator == "~=":
        texts = zip(column, right, strict=True)
        return [None if is_blank(a) or is_blank(b) else word(b) in word(a) for a, b in texts]
    pairs = zip(map(_comparable, column), map(_comparable, right), strict=True)
    if order := _ORDERS.get(operator):
        return [order(a, b) if type(a) is type(b) is float else None for a, b in pairs]
    return [None if a is b is None else (a == b) == (operator == "==") for a, b in pairs]


def _comparable(value: Any) -> float | str | None:
    """A value in a form in which `4`, `4.0` and `"4"` are equal, and so are `A` and `a`."""
    text = word(label(value) or "")
    if text in TRUES or text in _FALSES:
        return float(text in TRUES)
    return number(text, "point") if _styles_of(text) else text or None
