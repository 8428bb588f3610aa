"""Finds the rows that a mapping names, and reshapes them to one for each result."""

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from functools import cache, cached_property, partial
from itertools import islice
from typing import Any, NamedTuple

from attrs import evolve, field, frozen

from evalkit import JsonRows, Place, RowError, Source, Span, load_json, located_rows
from evalkit_plugins.mapping import fields
from evalkit_plugins.mapping.fields import METRICS, PARENT, ROW_NUMBER, SYSTEM
from evalkit_plugins.mapping.paths import FieldMap, Frame, Row, first_steps, is_among, plain
from evalkit_plugins.mapping.values import ERROR_WORDS, stated_verdict, word

Located = tuple[Place, Any]

SMALL_FILE = 4 << 20
"""Up to this size, the sample has every row."""
_JOINED_BYTES = 1 << 20
"""Spans are joined up to this size, since an object's keys may each hold only a few rows."""
_SAMPLED_SPANS = 40
SAMPLED_ROWS_OF_A_SPAN = 50


@frozen
class Table:
    """Rows on disk, with the object around them."""

    spans: list[Span]
    wrapper: Row = field(factory=dict)
    is_small: bool = False

    @classmethod
    def find(cls, source: Source, rows: JsonRows | None, finder: "Finder") -> "Table":
        wrapper = source.document() if finder.patterns and source.outline else {}
        spans = list(finder.spans(wrapper or rows or source.rows()))
        size = source.path.stat().st_size  # for Parquet, this says little about the row count
        if wrapper and (step := len(spans) * _JOINED_BYTES // size) > 1:
            spans = [_Joined(spans[at : at + step]) for at in range(0, len(spans), step)]
        is_small = len(spans) <= 1 or (size <= SMALL_FILE and source.syntax != "parquet")
        return cls(spans, wrapper, is_small)

    @cached_property
    def sample(self) -> Frame:
        """Every row, or some from all over the file, since files are often sorted by system."""
        spans, count = self.spans, None
        if not self.is_small:
            spans = [*spans[: -1 : len(spans) // _SAMPLED_SPANS + 1], *spans[-1:]]
            count = SAMPLED_ROWS_OF_A_SPAN
        return Frame([row for span in spans for row in objects(span, count)])

    def without_stars(self, mapping: FieldMap) -> tuple["Table", FieldMap]:
        """`Score*` and `**Score**` become `Score`, so that they are not taken for wildcards.

        Where that name is taken, each star becomes a look-alike.
        """
        bare = {name: name.replace("*", "") for name in self.sample.names}
        uses = Counter(bare.values())
        renamed = {
            old: new if new and uses[new] == 1 else old.replace("*", "\N{ASTERISK OPERATOR}")
            for old, new in bare.items()
            if old != new
        }

        def respelled(path: str) -> str:
            return "".join(renamed.get(part, part) for part in self.sample.operands(path))

        if not renamed:
            return self, mapping
        respelled_mapping = {role: tuple(map(respelled, own)) for role, own in mapping.items()}
        if fields.wide_pattern(respelled_mapping):  # a system's name may have a star
            return self, mapping
        spans: list[Span] = [_Reshaped(span, partial(_renamed, renamed)) for span in self.spans]
        return evolve(self, spans=spans), respelled_mapping

    def reshaped(self, mapping: FieldMap) -> "Table":
        """Number the rows if the case is `@row`, and give a wide table a row for each system."""
        spans, start = list(self.spans), 1
        if ROW_NUMBER in mapping.get("case", ()):
            for index, span in enumerate(self.spans):
                spans[index] = _Numbered(span, start)
                start += sum(1 for _ in span.rows())
        if pattern := fields.wide_pattern(mapping):
            shared = [*mapping.get("exclude", ()), *fields.exact_paths(mapping)]
            known = _systems(self.sample, pattern, shared)
            spans = [_Wide(span, pattern, shared, known) for span in spans]
        return self if spans == self.spans else evolve(self, spans=spans)

    def by_run(self, mapping: FieldMap) -> dict[str | None, "Table"]:
        """The rows of each run, by its name."""
        if not mapping.get("run"):
            return {None: self}
        spans: defaultdict[str | None, list[Span]] = defaultdict(list)
        for span in self.spans:
            numbers = defaultdict(list)
            for number, run in enumerate(_framed(span)[1].column(*mapping["run"]).labels):
                numbers[run].append(number)
            for run, own in numbers.items():
                spans[run].append(span if len(numbers) == 1 else _Picked(span, own))
        return {run: evolve(self, spans=own) for run, own in spans.items()}

    def by_result(self, mapping: FieldMap) -> "Table":
        """Join the rows that each hold one metric of a result.

        The result's other fields come from its first row with the worst verdict.
        """
        if not mapping.get("metric_name"):
            return self
        joined: list[Located] = []
        latest: dict[tuple[Any, ...], Row] = {}
        worst: dict[tuple[Any, ...], int] = {}
        for span in self.spans:
            located, frame = _framed(span)
            identity = map(frame.column, fields.paths_of(mapping, fields.IDENTITY))
            columns = [c.labels for c in (frame.column(*mapping["metric_name"]), *identity)]
            grades = frame.column(*mapping["metric_value"]).cells
            severities = map(_severity, frame.column(*mapping.get("passed", ())).cells)
            rows = zip(located, grades, severities, *columns, strict=True)
            for (place, row), grade, severity, name, *parts in rows:
                if not isinstance(row, dict):  # the core reports it
                    joined.append((place, row))
                    continue
                name, key = name or "score", tuple(parts)
                result = latest.get(key)
                if result is None or name in result[METRICS]:  # then it is another trial
                    result = latest[key] = {METRICS: {}}
                    worst[key] = 0
                    joined.append((place, result))
                filled = {n: v for n, v in row.items() if v is not None}
                result |= filled if severity > worst[key] else filled | result
                worst[key] = max(severity, worst[key])
                result[METRICS][name] = grade
        return evolve(self, spans=[Loaded(joined)])


def objects(span: Span, count: int | None = None) -> list[Row]:
    return [row for _, row in islice(located_rows([span]), count) if isinstance(row, dict)]


def _severity(verdict: Any) -> int:
    """Ranks verdicts, from none through a pass and a failure to an error."""
    return 3 if word(verdict) in ERROR_WORDS else [None, True, False].index(stated_verdict(verdict))


def _renamed(new_names: dict[str, str], row: Row) -> list[Row]:
    return [{new_names.get(name, name): value for name, value in row.items()}]


def _framed(span: Span) -> tuple[list[Located], Frame]:
    located = list(located_rows([span]))
    return located, Frame([row if isinstance(row, dict) else {} for _, row in located])


class Finder:
    """Follows a mapping's `rows` through objects and arrays."""

    def __init__(self, mapping: FieldMap, inherited: Collection[str] = ()) -> None:
        """Rows take the `inherited` names from their parents, and any that name their case."""
        self.patterns = [pattern.strip(".") for pattern in mapping.get("rows", ())]
        mapped = (p.partition(".")[0] for p in fields.paths_of(mapping, fields.OF_A_PARENT))
        self._inherited = {*map(plain, inherited), *map(plain, mapped)}
        self._excluded = mapping.get("exclude", ())

    def spans(self, root: Any) -> Iterator[Span]:
        """The rows under each pattern. With several, `@1` is the steps that tell them apart."""
        common = [pattern.split(".") for pattern in self.patterns]
        for pattern in self.patterns or [""]:
            own = [step for step in pattern.split(".") if not all(step in c for c in common)]
            keys = {"@1": ".".join(own)} if own and "*" not in pattern else {}
            yield from self._follow(root, pattern, keys, ())

    def _follow(self, node: Any, path: str, given: Row, keys: tuple[str, ...]) -> Iterator[Span]:
        """`given` has what the rows take from their parents, and `keys` is the way to `node`."""
        place = ".".join(keys)
        if isinstance(node, JsonRows | list):
            spans = [Loaded([(place, r) for r in node])] if isinstance(node, list) else node.spans()
            inside = partial(self._inside, path, given)
            yield from (_Reshaped(span, inside) if path or given else span for span in spans)
            return
        given = given | self._facts(node) if keys else given
        if not path and keys and not (node and all(type(v) is dict for v in node.values())):
            yield Loaded([(place, given | load_json(node))])
            return
        steps = [
            (name, stars, rest)
            for name, stars, rest in _steps(path or "*", node)
            if isinstance(node[name], JsonRows | list | dict)
            and not (stars and ".".join((*keys, name, rest)).strip(".") in self._excluded)
        ]
        has_arrays = any(not rest and type(node[name]) is not dict for name, _, rest in steps)
        next_key = f"@{1 + sum(re.fullmatch('@[1-9]', name) is not None for name in given)}"
        for name, stars, rest in steps:
            own = given | {next_key: stars} if stars else given
            if rest or not stars or type(node[name]) is not dict:
                yield from self._follow(node[name], rest, own, (*keys, name))
            elif not has_arrays:
                yield Loaded([(".".join((*keys, name)), own | load_json(node[name]))])

    def _inside(self, path: str, given: Row, row: Row) -> list[Any]:
        if not path:
            return [given | row]
        if spans := list(self._follow(row, path, given, ("",))):
            return [found for span in spans for _, found in span.rows()]
        return [RowError(f"the row has no results under `{path}`")]

    def _facts(self, parent: Row) -> Row:
        facts = {name: load_json(v) for name, v in parent.items() if plain(name) in self._inherited}
        labels = [v for name, v in parent.items() if plain(name) in ("name", "label", "id")]
        return facts | {PARENT: labels[0]} if labels and PARENT in self._inherited else facts


def _steps(path: str, node: Row) -> Iterable[tuple[str, str, str]]:
    """As `first_steps`, but a lone star takes every key, even if one is blank or is a star."""
    step, _, rest = path.partition(".")
    if step == "*":
        return [(name, name.strip() or "(blank)", rest) for name in node]
    return first_steps(path, node)


class Loaded(NamedTuple):
    """Rows that are in memory already."""

    located: list[Located]

    def rows(self) -> list[Located]:
        return self.located


class _Joined(NamedTuple):
    spans: list[Span]

    def rows(self) -> Iterator[Located]:
        return (row for span in self.spans for row in span.rows())


class _Reshaped(NamedTuple):
    span: Span
    reshape: Callable[[Row], Iterable[Any]]

    def rows(self) -> Iterator[Located]:
        for place, row in located_rows([self.span]):
            for found in self.reshape(row) if isinstance(row, dict) else [row]:
                yield place, found


class _Picked(NamedTuple):
    span: Span
    numbers: list[int]

    def rows(self) -> Iterator[Located]:
        return map(list(self.span.rows()).__getitem__, self.numbers)


class _Numbered(NamedTuple):
    span: Span
    start: int

    def rows(self) -> Iterator[Located]:
        for number, (place, row) in enumerate(located_rows([self.span]), self.start):
            yield place, row | {ROW_NUMBER: number} if isinstance(row, dict) else row


class _Wide(NamedTuple):
    """Each row once for each system, with a star in place of that system's name."""

    span: Span
    pattern: str
    shared: Sequence[str]
    known: set[str]

    def rows(self) -> Iterator[Located]:
        loaded = Loaded(list(located_rows([self.span])))
        systems = self.known | _systems(Frame(objects(loaded)), self.pattern, self.shared)
        names = "|".join(map(re.escape, sorted(systems, key=len, reverse=True))) or "(?!)"
        own_name = re.compile(rf"(?<![^\W_])({names})(?![^\W_])")

        @cache
        def owner(name: str) -> tuple[str | None, str]:
            found = name not in self.shared and own_name.search(name)
            return (found[1], own_name.sub("*", name, 1)) if found else (None, name)

        def by_system(row: Row, pattern: str) -> dict[Any, Row]:
            parts: dict[str | None, Row] = {}
            holder, _, rest = pattern.partition(".")
            for name, value in row.items():
                if type(value) is dict and "*" not in holder and plain(name) == plain(holder):
                    for system, inner in by_system(value, rest).items():
                        parts.setdefault(system, {})[name] = inner
                else:
                    system, starred = owner(name)
                    parts.setdefault(system, {})[starred] = value
            common = parts.pop(None, {})
            return {system: common | own for system, own in parts.items()}

        def reshape(row: Row) -> list[Any]:
            found = [own | {SYSTEM: name} for name, own in by_system(row, self.pattern).items()]
            return found or [RowError(f"the row has no field that matches `{self.pattern}`")]

        return _Reshaped(loaded, reshape).rows()


def _systems(frame: Frame, pattern: str, shared: Sequence[str]) -> set[str]:
    found = list(frame.matches(pattern))
    holder, star, _ = pattern.partition("*.")
    if holder.endswith(".") and star:  # a system whose calls all failed has no grade
        found += (member for member in frame.matches(f"{holder}*") if dict in member.types)
    elif star:
        found += frame.matches(f"{holder}*.error")
    return {match.stars for match in found if match.stars and not is_among(match.path, shared)}
