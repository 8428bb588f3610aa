"""Finds where in a file the results are."""

from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import islice
from string import digits
from typing import NamedTuple

from evalkit import JsonRows, Notice, RowError, Source
from evalkit_plugins.mapping import values
from evalkit_plugins.mapping.fields import GRADES, NAMING_A_CASE, PARENT, paths_of
from evalkit_plugins.mapping.paths import FieldMap, Frame, Row, map_option, plain, star_match
from evalkit_plugins.readers.generic import names
from evalkit_plugins.readers.generic.field import Field
from evalkit_plugins.readers.generic.sample import Doubt, Sample, preferred

_DEPTH = 4
_GLANCE = 20
_MOST_EXAMPLES = 3
_MOST_OF_A_KIND = 250
_ALWAYS_KEPT = names.KNOWN.union(names.WRAPPERS)
_OF_A_RUN = ("system", "variant", "task", "trial", "run")
_OF_A_CASE = (*NAMING_A_CASE, "expected", "description")


class _Holder(NamedTuple):
    """An array of rows, or an object with a row under each key."""

    keys: tuple[str, ...]
    sample: Sample
    has_results: bool
    inherited: frozenset[str] = frozenset()
    rows: JsonRows | None = None

    @property
    def path(self) -> str:
        return ".".join(self.keys)

    def may_add_to(self, main: "_Holder") -> bool:
        """Whether it may hold more results, going by its name, its fields or its grades."""
        own, of_main = self.sample.frame.names, main.sample.frame.names
        is_namesake = bool(own) and self.keys[-1] == main.keys[-1] != "*"
        is_graded = self.sample.names_cases() and any(map(Field.may_be_a_grade, self.sample.fields))
        is_twin = 2 * len(own.keys() & of_main) > len(of_main)
        has_failures = self.is_excerpt() and self.sample.has("case", "input")
        return self.has_results or is_namesake or is_graded or is_twin or has_failures

    def is_usual(self) -> bool:
        return any(plain(key) in names.WRAPPERS for key in self.keys)

    def is_excerpt(self) -> bool:
        return any(plain(key).startswith(names.EXCERPTS) for key in self.keys)

    def is_of_groups(self) -> bool:
        """Whether it has totals, as `per_run_accuracy` does."""
        is_per_group = bool(names.OF_A_GROUP.search(names.words(self.path)))
        return is_per_group and not self.sample.names_cases()

    def is_like(self, other: "_Holder") -> bool:
        """Whether the two share a grade, and differ only in keys such as those of models."""
        if len(self.keys) != len(other.keys) or self.is_excerpt() != other.is_excerpt():
            return False
        grades, others = ({field.name for field in h.sample.grades} for h in (self, other))
        if grades and others and grades.isdisjoint(others):
            return False
        forks = [pair for pair in zip(self.keys, other.keys, strict=True) if pair[0] != pair[1]]
        return not any(plain(key) in (*names.WRAPPERS, "*") for pair in forks for key in pair)

    def completes(self, main: "_Holder") -> bool:
        """Whether it is an array such as `failures`, with only cases that the main one lacks."""
        own = [f for role in ("case", "input", "prompt") for f in self.sample.filled(role)]
        cases = [f for f in own + self.sample.case_names if f in main.sample.frame.names]
        is_beside = self.has_results and self.is_excerpt() and self.keys[:-1] == main.keys[:-1]
        if not (is_beside and cases and self.rows and main.rows):
            return False
        identity = [cases[0], *(f for f in self.sample.filled("system") if f in main.sample.all)]
        known, more = (
            {str([row.get(path) for path in identity]) for row in rows if isinstance(row, dict)}
            for rows in (main.rows, self.rows)
        )
        return known.isdisjoint(more)


class Layout:
    def __init__(self, source: Source, document: Row) -> None:
        self._document = document = _abridged(document)
        self.own = Sample([document] if document else source.sample)
        """The file's one object, or its first rows."""
        holders = _in_object(document, ()) if document else [_in_array(self.own, ())]
        self.holders = [holder for holder in holders if holder.keys]
        self._results = [holder for holder in self.holders if holder.has_results]
        self.errors: tuple[str, ...] = ()
        """Tests that mark the rows of an array such as `errors`, which have no error field."""
        self.notices: list[Notice] = []

    def glance(self, given: FieldMap) -> Sample:
        """A few of the rows that most likely are the results."""
        return next((holder.sample for holder in self._candidates(given)), self.own)

    def inherited(self, patterns: Sequence[str]) -> set[str]:
        """The names of the fields that rows inherit from their parents, such as the system."""
        parents = [] if self._document else [self.own]
        for pattern in patterns:
            parents += [h.sample for h in self.holders if pattern.startswith(f"{h.path}.")]
            around = Frame([self._document]).matches(pattern.rpartition(".")[0])
            parents += [Sample([values.members(m.cells[0])]) for m in around if m.stars]
        of_runs = (_members_for(parent, _OF_A_RUN) for parent in parents)
        return set[str]().union(*of_runs, *(holder.inherited for holder in self.holders))

    def choose(self, given: FieldMap) -> FieldMap:
        """The mapping's `rows`, and the arrays that its stars must not match."""
        if "rows" in given or not (chosen := self._candidates(given)):
            return {}
        first = chosen[0]
        if rival := next((holder for holder in chosen if not holder.is_like(first)), None):
            cause = f"cannot tell whether `{first.path}` or `{rival.path}` holds the results"
            raise Doubt(first.sample, cause, *({"rows": holder.path} for holder in chosen))
        self._refuse_lone_results(first)
        alike = [holder for holder in self._results if holder.is_like(first)]
        chosen += [holder for holder in alike if holder.is_usual() or not first.is_usual()]
        pattern = _pattern(chosen)
        others = [holder for holder in self.holders if holder not in chosen]
        rest = [holder for holder in others if "*" not in pattern and holder.completes(first)]
        for holder in [h for h in others if h.may_add_to(first) and h not in rest][:_DEPTH]:
            is_keyed_alike = (holder.keys[-1] == "*") == (first.keys[-1] == "*")
            is_more = holder.has_results and is_keyed_alike and not holder.is_excerpt()
            rows = f"{pattern},{holder.path}" if is_more else holder.path
            message = f"`{holder.path}` was not read; {map_option(rows=rows)} would read it"
            code = "unread-rows" if holder.has_results else "unread-grades"
            self.notices.append(Notice(code, message))
        if first.is_excerpt() and not rest:
            message = f"`{first.path}` was read, but by its name it holds only some of the results"
            self.notices.append(Notice("unread-rows", message))
        self.errors = tuple(f'@1=="{h.keys[-1]}"' for h in rest if not h.sample.has_outcomes())
        beside = [h.path for h in others if len(h.keys) == len(first.keys)]
        return {
            "rows": (pattern, *(holder.path for holder in rest)),
            "exclude": (*given.get("exclude", ()), *(p for p in beside if star_match(pattern, p))),
        }

    def _refuse_lone_results(self, main: _Holder) -> None:
        """Refuse single results beside arrays of results, since they would be left out."""
        if not main.rows or plain(main.keys[-1]) in names.WRAPPERS:
            return
        parents = Frame([self._document]).column(".".join(main.keys[:-1])).cells
        around = values.members(parents[0]) if main.keys[1:] else self._document
        fields, array = main.sample.frame.names.keys(), main.keys[-1]
        objects = {name: row for name, row in around.items() if type(row) is dict}
        alike = [name for name, row in objects.items() if 2 * len(fields & row) > len(fields | row)]
        # A few such objects may be totals or examples such as `worst`, unless named like the array.
        stem, *stems = (name.rstrip(digits) for name in (array, *alike))
        judged = [name for name in alike if bool in map(type, objects[name].values())]
        if len(judged) > _MOST_EXAMPLES or stem in stems:
            cause = f"`{alike[0]}` is one result, but `{array}` is an array of them"
            raise RowError(cause, hint="Put every result in an array, even a single one.")

    def keyed_by_case(self) -> list[dict[str, str]]:
        """The option that takes objects of metrics for cases, unless their keys are models."""
        keyed = [h for h in self.holders if h.keys[-1] == "*" and h.sample.is_graded()]
        if not keyed or any(names.MODEL_NAME.search(f.words) for f in self.own.fields):
            return []
        rows = _pattern([holder for holder in keyed if holder.is_like(keyed[0])])
        return [{"rows": rows, "case": f"@{rows.count('*')}"}]

    def _candidates(self, given: FieldMap) -> list[_Holder]:
        if self._document and self._is_a_result(given):
            return []
        graded = [holder for holder in self._results if holder.sample.has_outcomes()]
        arrays = [h for h in self.holders if h.keys[-1] != "*" or h.sample.has("input", "output")]
        arrays = [holder for holder in arrays if not holder.is_of_groups()]
        named = [holder for holder in arrays if plain(holder.keys[-1]) in names.WRAPPERS]
        return preferred(
            graded or named or [holder for holder in arrays if holder.sample.frame.rows],
            lambda holder: not holder.is_excerpt(),
            _Holder.is_usual,
            lambda holder: "results" in map(plain, holder.keys),
            lambda holder: holder.sample.has("case", "input", "prompt", "output"),
            lambda holder: holder.sample.names_cases(),
            lambda holder: holder.sample.has_outcomes(),
        )

    def _is_a_result(self, given: FieldMap) -> bool:
        """Whether the object is a file's only row, whose arrays are its checks or its steps."""
        own = self.own
        if any(h.is_usual() or h.sample.has("case", "input") for h in self._results):
            outputs = (field for field in own.find("output") if "." not in field)
            return own.is_graded() and any(dict not in map(type, f.cells) for f in outputs)
        if grades := paths_of(given, GRADES):
            return any(map(own.frame.has, grades)) and not any(map(_Holder.is_usual, self.holders))
        return own.is_graded() and own.has("case", "input")


def _abridged(members: Row, depth: int = _DEPTH) -> Row:
    """Drop all but the first members of each shape, as an object may have one for each case."""
    kept, seen = {}, Counter[object]()
    for name, value in members.items():
        seen[kind := _kind(value)] += 1
        if seen[kind] <= _MOST_OF_A_KIND or plain(name) in _ALWAYS_KEPT:
            kept[name] = _abridged(value, depth - 1) if depth and type(value) is dict else value
    return kept


def _kind(value: object) -> object:
    """A value's shape. An empty array, such as `failures`, differs from an array with rows."""
    if type(value) is dict:
        return tuple((name, type(v) is dict or _kind(v)) for name, v in value.items())
    return isinstance(value, JsonRows | list) and (bool(value), "array")


def _pattern(holders: list[_Holder]) -> str:
    steps = zip(*(holder.keys for holder in holders), strict=True)
    return ".".join(keys[0] if len(set(keys)) == 1 else "*" for keys in steps)


def _in_object(members: Row, keys: tuple[str, ...]) -> Iterator[_Holder]:
    rows = list(islice(members.values(), _GLANCE))
    if all(isinstance(row, dict) for row in members.values()) and _are_rows(rows):
        sample = Sample(rows)  # an object of models with their totals has the same shape
        flags = [*sample.find("passed"), *(f for f in sample.grades if f.is_flag and not f.parent)]
        is_judged = any(type(value) in (bool, str) for field in flags for value in field.values)
        is_by_case = bool(names.PER_CASE.search(names.words(".".join(keys))))
        is_by_case = is_by_case or all(map(names.CASE_KEY.search, members))
        has_results = is_judged or is_by_case or sample.has("case", "input", "prompt", "output")
        yield _Holder((*keys, "*"), sample, has_results and sample.is_graded())
        return
    for name, value in members.items():
        if isinstance(value, JsonRows):
            yield _in_array(Sample(value.sample(_GLANCE)), (*keys, name), value)
        elif isinstance(value, dict) and len(keys) < _DEPTH:
            yield from _in_object(value, (*keys, name))


def _are_rows(objects: list[Row]) -> bool:
    """Whether most of the objects are results, rather than more wrappers."""
    for name, value in (member for row in objects for member in row.items()):
        inner = Sample(value.sample(3) if isinstance(value, JsonRows) else [])
        if inner.is_graded() and (plain(name) in names.WRAPPERS or inner.has("case", "input")):
            return False
    flat = [Sample([{n: v for n, v in row.items() if type(v) is not dict}]) for row in objects]
    return 2 * sum(row.has_outcomes() or row.has("input", "output") for row in flat) > len(flat)


def _in_array(outer: Sample, keys: tuple[str, ...], rows: JsonRows | None = None) -> _Holder:
    """The holder of an array's results: the array itself, or an array inside each of its rows."""
    members = outer.frame.names if len(keys) <= _DEPTH else ()
    for member in members:
        arrays = [cell[:_GLANCE] for cell in outer.all[member].cells if isinstance(cell, list)]
        inner = Sample([row for array in arrays for row in array if type(row) is dict])
        if inner.frame.rows and _holds_results(outer, member, inner):
            own = [f for f in inner.case_names if f.name not in ("index", "idx") and not f.parent]
            inherited = {PARENT}
            if outer.has("input", "prompt") or not (own or inner.has(*NAMING_A_CASE)):
                inherited = _members_for(outer, _OF_A_CASE).union(outer.case_names)
            found = _in_array(inner, (*keys, member))
            all_inherited = found.inherited | inherited | _members_for(outer, _OF_A_RUN)
            return found._replace(has_results=True, inherited=all_inherited)
    is_graded = outer.has_outcomes() or plain("".join(keys[-1:])) in names.FAILURE_ARRAYS
    is_a_trial = len(keys) > 1 and outer.has("passed", "score") and not outer.has("system")
    return _Holder(keys, outer, is_graded and (outer.names_cases() or is_a_trial), rows=rows)


def _holds_results(outer: Sample, member: str, inner: Sample) -> bool:
    """Whether an inner array holds results, and not one result's checks, steps or votes."""
    if outer.has("output") or member in outer.find("metrics") or not inner.is_graded():
        return False
    if outer.has("input", "prompt") or (outer.names_cases() and not inner.has("case", "input")):
        if inner.has("trial") or plain(member) in names.TRIAL_ARRAYS:
            return not outer.has("passed")
        is_judged, are_judged = (any(map(Field.is_verdict_flag, s.grades)) for s in (outer, inner))
        if is_judged and not are_judged and outer.has("system") and not inner.has("system"):
            return False  # the outer row is a result, and the inner rows are its turns
        if outer.has("input", "prompt", "case") or not inner.names_cases():
            return not outer.has("passed", "score", "metrics") and inner.has("system", "output")
    return inner.names_cases() and (plain(member) in names.WRAPPERS or not outer.is_graded())


def _members_for(parent: Sample, roles: Sequence[str]) -> set[str]:
    return {field.partition(".")[0] for role in roles for field in parent.find(role)}
