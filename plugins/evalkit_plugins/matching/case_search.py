"""Finds the case that a user means by some text."""

from collections.abc import Callable, Hashable, Sequence
from typing import TypeVar

_Match = TypeVar("_Match")

_VARS = "map_entries(try_cast({vars}::json as map(varchar, json)))"
_PAIRS = f"list_transform({_VARS}, lambda var: lower(var.key || '=' || (var.value ->> '$')))"
_VALUES = f"list_transform({_VARS}, lambda var: lower(var.value ->> '$'))"
_CLOSENESS = rf"""
    case
        when lower($text) in (lower({{name}}), lower({{producer_id}}), {{key}}, {{id}}) then 0
        when contains(lower({{name}}), lower($text)) or starts_with({{id}}, $text) then 1
        when list_contains({_VALUES} || {_PAIRS}, lower($text))
            or list_has_all({_PAIRS}, regexp_split_to_array(lower($text), ',\s*')) then 2
        when contains(array_to_string({_VALUES}, chr(10)), lower($text))
            or contains(lower({{input}}), lower($text)) then 3
    end
"""


def closeness_sql(**columns: str) -> str:
    """How well a row of `cases` matches `$text`: 0 is best, and null is no match.

    In order: its name or id; a part of its name or the start of its id; a var's value, or vars as
    `NAME=VALUE,...`; a part of a var or of its input. `columns` gives the SQL for any that differ.
    """
    usual = {name: name for name in ("name", "producer_id", "key", "id", "vars", "input")}
    return _CLOSENESS.format(**usual | columns)


def closest(
    matches: Sequence[tuple[int, _Match]], identity: Callable[[_Match], Hashable]
) -> list[_Match]:
    """The closest matches. A var's whole value settles an ambiguous part of a name."""
    levels = [[match for closeness, match in matches if closeness == n] for n in range(4)]
    if len(set(map(identity, levels[1]))) > 1 and len(set(map(identity, levels[2]))) == 1:
        del levels[1]
    return next(filter(None, levels), [])
