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
    `NAME=VALUE,...`; a part of a var or of its input. `columns` replaces a column with other SQL.
    """
    usual = {name: name for name in ("name", "producer_id", "key", "id", "vars", "input")}
    return _CLOSENESS.format(**usual | columns)


def closest(
    matches: Sequence[tuple[int, _Match]], identity: Callable[[_Match], Hashable]
) -> list[_Match]:
    """The matches with the best closeness, as `closeness_sql` gives it.

    If a part of a name matches several cases but a var's value matches just one, that one wins.
    """
    exact, by_name, by_var, by_content = (
        [match for closeness, match in matches if closeness == level] for level in range(4)
    )
    if len(set(map(identity, by_name))) > 1 and len(set(map(identity, by_var))) == 1:
        by_name = []
    return exact or by_name or by_var or by_content
