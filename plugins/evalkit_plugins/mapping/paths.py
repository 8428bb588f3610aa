"""The paths of a mapping, and the columns that they name in some rows."""

import re
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import suppress
from functools import cached_property, lru_cache, partial, reduce
from itertools import repeat
from types import NoneType
from typing import Any

from evalkit import RowError
from evalkit_plugins.mapping import values

Row = dict[str, Any]
FieldMap = dict[str, tuple[str, ...]]
"""The paths of each field. An empty tuple switches the field off."""

_COMPARISON = re.compile(r"([^=<>!]+?)\s*(==|!=|~=|>=|<=|>|<)\s*(.*)", re.DOTALL)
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
    found = _backwards(pattern).fullmatch(name.strip()[::-1])
    return ".".join(found.groups())[::-1] if found else None


@lru_cache(maxsize=4096)
def _backwards(pattern: str) -> re.Pattern[str]:
    """A regex for the reversed name, so that earlier stars are greedy without backtracking."""
    last, *middle, first = map(re.escape, pattern[::-1].split("*"))
    regex = last + "".join(f"(?>(.+?){piece})" for piece in middle) + f"(.+){first}"
    return re.compile(regex, re.I | re.S)


def is_among(path: str, patterns: Collection[str]) -> bool:
    return any(star_match(pattern, path) is not None for pattern in patterns)


def operands(path: str) -> tuple[str, ...]:
    """A comparison's left side, operator and right side; or else just the path."""
    comparison = _COMPARISON.fullmatch(path)
    return comparison.groups() if comparison else (path,)


def first_steps(path: str, names: Collection[str]) -> Iterator[tuple[str, str, str]]:
    """Each name that a path starts with, what stars stand for in it, and the rest of the path.

    Names may have dots of their own. In a wide table, a name has a star in place of its system.
    """
    for cut in [len(path), *(dot.start() for dot in re.finditer(r"\.", path))]:
        step, rest = path[:cut], path[cut + 1 :]
        if step in names:
            yield step, "", rest
        if "*" not in step:
            spellings = _by_plain_name(tuple(names)).get(plain(step), ())
            yield from ((name, "", rest) for name in spellings if name != step)
        elif "*.*" not in step and step not in names:
            found = ((name, star_match(step, name)) for name in names)
            yield from ((name, stars, rest) for name, stars in found if stars is not None)


@lru_cache(maxsize=16)
def _by_plain_name(names: tuple[str, ...]) -> dict[str, list[str]]:
    found: dict[str, list[str]] = {}
    for name in names:
        found.setdefault(plain(name), []).append(name)
    return found


class Column:
    """Each row's value under one path. `stars` is the text that the path's stars matched."""

    def __init__(self, path: str, cells: list[Any], stars: str = "") -> None:
        self.path, self.cells, self.stars = path, cells, stars

    @cached_property
    def types(self) -> set[type]:
        return set(map(type, self.cells)) - {NoneType}

    @cached_property
    def has_numbers_as_text(self) -> bool:
        """Whether it has nothing but plain numbers, as CSV gives them."""
        filled = filter(None, self.cells)
        return self.types == {str} and all(map(values.PLAIN_NUMBER.fullmatch, filled))

    def parsed(self, parse: Callable[[Any], Any], ready: Collection[type] = ()) -> list[Any]:
        """Apply `parse` to each value, unless all are of the `ready` types already."""
        if self.types.issubset(ready):
            return self.cells
        try:
            if self.types in ({str}, {int}, {bool}):  # each distinct value is parsed once
                parsed = {cell: parse(cell) for cell in set(self.cells) if cell is not None}
                return list(map(parsed.get, self.cells))
            return [None if cell is None else parse(cell) for cell in self.cells]
        except values.BadValue as fault:
            path, hint = self.path, "Correct it, or name another field with `mapping=...`."
            if parse is values.verdict:
                hint += f"\nOr say which value passes: {map_option(passed=f'{path}==VALUE')}."
            raise RowError(f"`{path}` {fault}", field=path.split("."), hint=hint) from None

    def numbers(self, parse: Callable[..., Any], decimals: values.Decimals) -> list[Any]:
        """As `parsed`, but plain numbers skip `parse`."""
        if decimals != "comma" and self.has_numbers_as_text:
            return [float(cell) if cell else None for cell in self.cells]
        with suppress(OverflowError):
            if int in self.types and self.types <= {int, float}:
                sum(filter(None, self.cells), 0.0)  # fails on an integer too large for a float
                return self.cells
        return self.parsed(partial(parse, decimals=decimals), ready=(float,))

    @cached_property
    def labels(self) -> list[str | None]:
        if self.types == {str} and all(self.cells) and "".join(self.cells).isascii():
            return [text or None for text in map(str.strip, self.cells)]
        return self.parsed(values.label)


class Frame:
    """Some rows, seen as columns."""

    def __init__(self, rows: Sequence[Row]) -> None:
        self.rows = rows
        first = rows[0] if rows else {}
        self.names = dict.fromkeys([*first, *sorted(set[str]().union(*rows).difference(first))])
        self.empty = Column("", [None] * len(rows))
        self.empty.types = set()
        self._members: dict[str, Column] = {}
        self._inner: dict[tuple[str, bool], Frame] = {}

    def member(self, name: str) -> Column:
        if name not in self._members:
            if len(self.names) * len(self.rows) > _MOST_CELLS:
                raise RowError(f"the rows have {len(self.names):,} fields, which is too many")
            self._members[name] = Column(name, list(map(dict.get, self.rows, repeat(name))))
        return self._members[name]

    def matches(self, path: str) -> Iterator[Column]:
        """The columns that a path names, in any spelling. A star stands for any text."""
        for name, stars, rest in first_steps(path, self.names):
            if rest:
                for inner in self._inside(name, rest.partition(".")[0].isdecimal()).matches(rest):
                    all_stars = ".".join(filter(None, (stars, inner.stars)))
                    yield Column(f"{name}.{inner.path}", inner.cells, all_stars)
            else:
                yield Column(name, self.member(name).cells, stars) if stars else self.member(name)

    def operands(self, path: str) -> tuple[str, ...]:
        """As `operands`, but a column may have a name such as `score>=3`."""
        parts = operands(path)
        is_name = len(parts) > 1 and any(column.path == path for column in self.matches(path))
        return (path,) if is_name else parts

    def has(self, path: str) -> bool:
        return any(self.matches(self.operands(path)[0]))

    def column(self, *paths: str) -> Column:
        """For each row, its value under the first of `paths` that it fills."""
        found = []
        for path in paths:
            left, *test = self.operands(path)
            if test:
                operator, right = test
                other = right if values.is_literal(right) else self.column(right).cells
                found.append(Column(path, values.compare(self.column(left).cells, operator, other)))
            else:
                found += [column for column in self.matches(left) if not column.stars]
        return reduce(_first_filled, found) if found else self.empty

    def leaves(self, depth: int = 3) -> dict[str, Column]:
        """Every column by its path, objects and their members alike."""
        found = {}
        for name in self.names:
            found[name] = self.member(name)
            if depth and dict in found[name].types:
                inner = self._inside(name, False)
                if len(inner.names) <= _MOST_MEMBERS:
                    found |= {f"{name}.{path}": c for path, c in inner.leaves(depth - 1).items()}
        return found

    def _inside(self, name: str, by_index: bool) -> "Frame":
        if (name, by_index) not in self._inner:
            members = _by_index if by_index else _by_name
            self._inner[name, by_index] = Frame(list(map(members, self.member(name).cells)))
        return self._inner[name, by_index]


def _first_filled(first: Column, other: Column) -> Column:
    pairs = zip(first.cells, other.cells, strict=True)
    return Column(first.path, [b if a is None or (a == "" and b) else a for a, b in pairs])


def _by_name(value: Any) -> Row:
    return values.members(value) or _by_index(value)


def _by_index(value: Any) -> Row:
    items = values.from_cell(value)
    if type(items) is list:
        return {str(n): item for n, item in enumerate(items)}
    return values.members(items)
