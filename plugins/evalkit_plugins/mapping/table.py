"""Finds the rows that a mapping names, and reshapes them to one for each result."""

import re
from collections.abc import Collection, Iterable, Iterator, Sequence
from functools import cached_property
from itertools import islice
from typing import Any, NamedTuple

from evalkit import JsonRows, Place, RowError, Source, Span, load_json, located_rows
from evalkit_plugins.mapping import values
from evalkit_plugins.mapping.paths import FieldMap, Frame, first_steps, plain, star_match

Row = dict[str, Any]
Located = tuple[Place, Any]

PARENT, SYSTEM, ROW_NUMBER, METRICS = "@0", "@system", "@row", "@metrics"
"""Fields that reshaping adds, as are `@1`, `@2` for the keys that stars in `rows` stand for."""
IDENTITY = ("case", "task", "input", "vars", "system", "variant", "trial")

SMALL_FILE = 4 << 20
"""Up to this size, the sample has every row."""
_SAMPLED_SPANS = 40
SAMPLED_ROWS_OF_A_SPAN = 50


class Table:
    """Rows on disk, with the object around them."""

    def __init__(self, spans: Iterable[Span], wrapper: Row, is_small: bool) -> None:
        self.spans, self.wrapper, self.is_small = list(spans), wrapper, is_small

    @classmethod
    def find(
        cls, source: Source, rows: JsonRows | None, mapping: FieldMap, inherited: Collection[str]
    ) -> "Table":
        """`inherited` has the fields that rows take from their parents, in any spelling."""
        patterns = [pattern.strip(".") for pattern in mapping.get("rows", ())]
        wrapper = source.document() if patterns and source.outline else {}
        finder = _Finder(frozenset(map(plain, inherited)), mapping.get("exclude", ()))
        source_rows = source.rows() if rows is None else rows
        spans: list[Span] = []
        for pattern in patterns:
            steps = [s for s in pattern.split(".") if not all(s in p.split(".") for p in patterns)]
            keys = {"@1": ".".join(steps)} if steps and "*" not in pattern else {}
            spans += finder.spans(wrapper or source_rows, pattern, keys, ())
        if not patterns:
            spans += source_rows.spans()
        size = source.path.stat().st_size  # which says little about the rows of Parquet
        is_small = len(spans) <= 1 or (size <= SMALL_FILE and source.syntax != "parquet")
        return cls(spans, wrapper, is_small)

    @staticmethod
    def glance(around: list[Row], path: str, inherited: Collection[str]) -> list[Row]:
        """The first few rows that a `rows` path leads to from some objects."""
        finder = _Finder(frozenset(map(plain, inherited)), ())
        spans = finder.spans(around, path.strip(".") or "*", {}, ())
        return [row for span in spans for row in objects(span, SAMPLED_ROWS_OF_A_SPAN)]

    @cached_property
    def sample(self) -> Frame:
        """Every row, or some from all over the file, since files are often sorted by system."""
        spans, count = self.spans, None
        if not self.is_small:
            spans = [*spans[: -1 : len(spans) // _SAMPLED_SPANS + 1], *spans[-1:]]
            count = SAMPLED_ROWS_OF_A_SPAN
        return Frame([row for span in spans for row in objects(span, count)])

    def with_spans(self, spans: Iterable[Span]) -> "Table":
        return Table(spans, self.wrapper, self.is_small)

    def numbered(self) -> "Table":
        spans, start = [], 1
        for span in self.spans:
            spans.append(_Numbered(span, start))
            start += sum(1 for _ in span.rows())
        return self.with_spans(spans)

    def by_system(self, pattern: str, shared: Sequence[str]) -> "Table":
        """A row for each system of a wide table. The `shared` paths belong to none."""
        wide = _Wide(Loaded([]), pattern, shared, ())
        known = tuple(wide.systems(self.sample))
        return self.with_spans(wide._replace(span=span, known=known) for span in self.spans)

    def by_result(self, mapping: FieldMap) -> "Table":
        """Join the rows that each hold one metric of a result. Only the first is kept in memory."""
        joined: list[Located] = []
        latest: dict[tuple[Any, ...], Row] = {}
        identity = [path for field in (*IDENTITY, "prompt") for path in mapping.get(field, ())]
        for span in self.spans:
            located = _objects_apart(span, joined)
            frame = Frame([row for _, row in located])
            columns = [frame.column(*mapping[field]) for field in ("metric_name", "metric_value")]
            columns += [list(map(values.label, frame.column(path))) for path in identity]
            for (place, row), name, value, *key in zip(located, *columns, strict=True):
                name, result = values.label(name) or "score", latest.get(tuple(key))
                if result is None or name in result[METRICS]:  # then it is another trial
                    result = latest[tuple(key)] = {METRICS: {}}
                    joined.append((place, result))
                result |= {n: v for n, v in row.items() if v is not None and n not in result}
                result[METRICS][name] = value
        return self.with_spans([Loaded(joined)])


def objects(span: Span, count: int | None = None) -> list[Row]:
    return [row for _, row in islice(located_rows([span]), count) if isinstance(row, dict)]


def _objects_apart(span: Span, others: list[Located]) -> list[Located]:
    """The rows that are objects. The rest join `others`, for the core to report."""
    located = list(located_rows([span]))
    others += [item for item in located if not isinstance(item[1], dict)]
    return [item for item in located if isinstance(item[1], dict)]


class Loaded(NamedTuple):
    """Rows that are in memory already."""

    located: list[Located]

    def rows(self) -> list[Located]:
        return self.located


class _Numbered(NamedTuple):
    span: Span
    start: int

    def rows(self) -> Iterator[Located]:
        for number, (place, row) in enumerate(located_rows([self.span]), self.start):
            yield place, row | {ROW_NUMBER: number} if isinstance(row, dict) else row


class _Finder(NamedTuple):
    """Follows a `rows` path through objects and arrays."""

    inherited: frozenset[str]
    excluded: Sequence[str]

    def spans(self, node: Any, path: str, given: Row, keys: tuple[str, ...]) -> Iterator[Span]:
        """`given` has what the rows take from their parents, and `keys` is the way to `node`."""
        if isinstance(node, JsonRows | list):
            place = ".".join(keys)
            in_memory = [Loaded([(place, row) for row in node])] if isinstance(node, list) else []
            for span in node.spans() if isinstance(node, JsonRows) else in_memory:
                yield _Nested(span, self, path, given) if path or given else span
            return
        if keys:
            given = given | self.facts(node)
        if not path and keys and not (node and all(type(v) is dict for v in node.values())):
            yield Loaded([(".".join(keys), given | load_json(node))])
            return
        steps = [
            (name, stars, rest)
            for name, stars, rest in first_steps(path or "*", node)
            if isinstance(node[name], JsonRows | list | dict)
            and not (stars and ".".join((*keys, name, rest)).strip(".") in self.excluded)
        ]
        has_arrays = any(not rest and type(node[name]) is not dict for name, _, rest in steps)
        keyed = []
        for name, stars, rest in steps:
            number = 1 + sum(re.fullmatch(r"@[1-9]", field) is not None for field in given)
            own = given | {f"@{number}": stars} if stars else given
            if rest or not stars or type(node[name]) is not dict:
                yield from self.spans(node[name], rest, own, (*keys, name))
            elif not has_arrays:
                keyed.append((".".join((*keys, name)), own | load_json(node[name])))
        if keyed:
            yield Loaded(list(keyed))

    def facts(self, parent: Row) -> Row:
        facts = {name: load_json(v) for name, v in parent.items() if plain(name) in self.inherited}
        labels = [v for name, v in parent.items() if plain(name) in ("name", "label", "id")]
        return facts | {PARENT: labels[0]} if labels and PARENT in self.inherited else facts


class _Nested(NamedTuple):
    """The rows that lie further along `path` in each row of a span."""

    span: Span
    finder: _Finder
    path: str
    given: Row

    def rows(self) -> Iterator[Located]:
        for place, row in located_rows([self.span]):
            if not isinstance(row, dict):
                yield place, row
            elif not self.path:
                yield place, self.given | row
            elif inner := list(self.finder.spans(row, self.path, self.given, ("",))):
                yield from ((place, found) for span in inner for _, found in span.rows())
            else:
                yield place, RowError(f"the row has no results under `{self.path}`")


class _Wide(NamedTuple):
    """Each row once for each system, with a star in place of that system's name."""

    span: Span
    pattern: str
    shared: Sequence[str]
    known: Sequence[str]

    def systems(self, frame: Frame) -> list[str]:
        found = frame.matches(self.pattern)
        if "*." in self.pattern:  # a system whose calls all failed has no grade
            found += frame.matches(self.pattern.partition("*.")[0] + "*.error")
        own = [m.stars for m in found if all(star_match(p, m.path) is None for p in self.shared)]
        return list(dict.fromkeys([*self.known, *filter(None, own)]))

    def rows(self) -> Iterator[Located]:
        others: list[Located] = []
        located = _objects_apart(self.span, others)
        yield from others
        systems = sorted(self.systems(Frame([row for _, row in located])), key=len, reverse=True)
        names = "|".join(map(re.escape, systems)) or "(?!)"
        own_name = re.compile(rf"(?<![^\W_])({names})(?![^\W_])")
        for place, row in located:
            shared, own = self._split(row, self.pattern, own_name)
            for system, fields in own.items():
                yield place, shared | fields | {SYSTEM: system}
            if not own:
                yield place, RowError(f"the row has no field that matches `{self.pattern}`")

    def _split(self, row: Row, pattern: str, own_name: re.Pattern[str]) -> tuple[Row, Row]:
        shared: Row = {}
        own: dict[str, Row] = {}
        holder, _, rest = pattern.partition(".")
        for name, value in row.items():
            if "*" not in holder and plain(name) == plain(holder) and type(value) is dict:
                inner_shared, inner = self._split(value, rest, own_name)
                for system, fields in inner.items():
                    own.setdefault(system, {})[name] = inner_shared | fields
            elif name not in self.shared and (found := own_name.search(name)):
                own.setdefault(found[1], {})[own_name.sub("*", name, 1)] = value
            else:
                shared[name] = value
        return shared, own
