"""The paths of a mapping, and the columns that they name in some rows."""

import re
from collections.abc import Collection, Iterator, Sequence
from functools import lru_cache, reduce
from itertools import repeat
from typing import Any, NamedTuple

from evalkit import RowError
from evalkit_plugins.mapping import values

FieldMap = dict[str, tuple[str, ...]]
"""The paths of each field. None at all means that the field is switched off."""

COMPARISON = re.compile(r"([^=<>!]+?)\s*(==|!=|>=|<=|>|<)\s*(.*)", re.DOTALL)
_DEPTH = 3
_MOST_MEMBERS = 200
"""An object with more distinct members than this holds data, not fields."""
_MOST_CELLS = 20_000_000


@lru_cache(maxsize=4096)
def plain(name: str) -> str:
    """A name without its letter case, padding and punctuation. `_id` is not `id`."""
    name = name.strip().casefold()
    return re.sub(r"[^\w@#+.*]|(?<=.)_", "", name) or name


def map_option(**paths: str) -> str:
    """The `mapping` option as a message gives it, which the command line shows as flags."""
    return f"`mapping={paths}`"


def star_match(pattern: str, name: str) -> str | None:
    """What the stars of a pattern stand for in a name, or None if it does not match."""
    if "*" not in pattern:
        return "" if plain(pattern) == plain(name) else None
    found = re.fullmatch(re.escape(pattern).replace(r"\*", "(.+)"), name.strip(), re.I | re.S)
    return ".".join(found.groups()) if found else None


def first_steps(path: str, names: Collection[str]) -> Iterator[tuple[str, str, str]]:
    """Each name that a path starts with, what stars stand for in it, and the rest of the path.

    Names may have dots of their own. In a wide table, a name has a star in place of its system.
    """
    for cut in [len(path), *(dot.start() for dot in re.finditer(r"\.", path))]:
        step, rest = path[:cut], path[cut + 1 :]
        if step in names:
            yield step, "", rest
        for name in () if "*.*" in step or ("*" in step and step in names) else names:
            if name != step and (stars := star_match(step, name)) is not None:
                yield name, stars, rest


class Match(NamedTuple):
    path: str
    stars: str
    column: list[Any]


class Frame:
    """Some rows, seen as columns."""

    def __init__(self, rows: Sequence[dict[str, Any]]) -> None:
        self.rows = rows
        first = rows[0] if rows else {}
        self.names = dict.fromkeys([*first, *sorted(set[str]().union(*rows).difference(first))])
        self.used: set[str] = set()
        """The names that some path has led through."""
        self._members: dict[str, list[Any]] = {}
        self._inner: dict[tuple[str, bool], Frame] = {}

    def member(self, name: str) -> list[Any]:
        if name not in self._members:
            if len(self.names) * len(self.rows) > _MOST_CELLS:
                raise RowError(f"the rows have {len(self.names):,} fields, which is too many")
            self._members[name] = list(map(dict.get, self.rows, repeat(name)))
        return self._members[name]

    def matches(self, path: str) -> list[Match]:
        """The columns that a path names, in any spelling. A star stands for any text."""
        found = []
        for name, stars, rest in first_steps(path, self.names):
            if rest:
                inner = self._inside(name, rest.partition(".")[0].isdecimal()).matches(rest)
                found += [
                    Match(f"{name}.{m.path}", ".".join(filter(None, (stars, m.stars))), m.column)
                    for m in inner
                ]
            else:
                found.append(Match(name, stars, self.member(name)))
        return found

    def has(self, path: str) -> bool:
        return bool(self.matches(self.operands(path)[0]))

    def operands(self, path: str) -> tuple[str, ...]:
        """A comparison's left side, operator and right side, or else just the path."""
        comparison = None if path in self.names else COMPARISON.fullmatch(path)
        return comparison.groups() if comparison else (path,)

    def column(self, *paths: str) -> list[Any]:
        """For each row, its value under the first of `paths` that it fills."""
        columns = []
        for path in paths:
            left, *test = self.operands(path)
            found = [match for match in self.matches(left) if not match.stars]
            self.used.update(match.path for match in found if not test)
            if test:
                operator, right = test
                others = None if values.is_literal(right) else self.column(right)
                columns.append(values.compare(self.column(left), operator, others or right))
            else:
                columns += [match.column for match in found]
        return reduce(_first_filled, columns) if columns else [None] * len(self.rows)

    def leaves(self, depth: int = _DEPTH) -> dict[str, list[Any]]:
        """Every column by its path, objects and their members alike."""
        found = {}
        for name in self.names:
            column = found[name] = self.member(name)
            if depth and dict in set(map(type, column)):
                inner = Frame([value if type(value) is dict else {} for value in column])
                if len(inner.names) <= _MOST_MEMBERS:
                    found |= {f"{name}.{path}": c for path, c in inner.leaves(depth - 1).items()}
        return found

    def _inside(self, name: str, by_index: bool) -> "Frame":
        if (name, by_index) not in self._inner:
            members = _by_index if by_index else values.members
            self._inner[name, by_index] = Frame(list(map(members, self.member(name))))
        return self._inner[name, by_index]


def _first_filled(first: list[Any], other: list[Any]) -> list[Any]:
    return [b if a is None or (a == "" and b) else a for a, b in zip(first, other, strict=True)]


def _by_index(value: Any) -> dict[str, Any]:
    if type(value) is list:
        return {str(index): item for index, item in enumerate(value)}
    return values.members(value)
