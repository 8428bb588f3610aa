"""Finds where in a file the results are."""

from collections.abc import Iterator, Sequence
from itertools import islice
from typing import Any, NamedTuple

from evalkit import JsonRows, Notice, Source
from evalkit_plugins.mapping import values
from evalkit_plugins.mapping.paths import FieldMap, Frame, map_option, plain, star_match
from evalkit_plugins.mapping.table import PARENT
from evalkit_plugins.readers.generic import names
from evalkit_plugins.readers.generic.grades import GRADES
from evalkit_plugins.readers.generic.sample import Doubt, Sample

_DEPTH = 4
_GLANCE = 20
_OF_A_RUN = ("system", "variant", "task", "trial")
_OF_A_CASE = ("case", "input", "vars", "prompt", "expected", "description")
_FAILURES = ("errors", "failures", "failed")
_EXCERPTS = ("fail", "wrong", "worst", "best", "error", "miss", "incorrect", "regress")
"""Words in the names of arrays that may repeat some of another's rows."""


class _Holder(NamedTuple):
    """An array of rows, or an object with a row under each key."""

    path: tuple[str, ...]
    sample: Sample
    inherited: frozenset[str]
    has_results: bool
    rows: Any

    @property
    def dotted(self) -> str:
        return ".".join(self.path)

    @property
    def is_usual(self) -> bool:
        return any(plain(key) in names.WRAPPERS for key in self.path)

    @property
    def is_excerpt(self) -> bool:
        return any(plain(key).startswith(_EXCERPTS) for key in self.path)


class Layout:
    def __init__(self, source: Source, document: dict[str, Any]) -> None:
        self._own = Sample([document] if document else source.sample)
        if document:
            self._holders = list(_in_object(document, ()))
        else:
            self._holders = [h for h in [_in_array(self._own, (), frozenset(), None)] if h.path]
        self.found = [holder for holder in self._holders if holder.has_results]
        self.inherited = frozenset[str]().union(*(h.inherited for h in self._holders))
        """The fields that rows take from their parents."""
        self.errors: tuple[str, ...] = ()
        """Paths that mark the rows of an array such as `errors`, which say no more themselves."""
        self._document = document
        self.notices: list[Notice] = []

    def glance(self, given: FieldMap) -> Sample:
        """A few of the rows that most likely are the results."""
        holders = self._candidates(given)
        return holders[0].sample if holders else self._own

    def choose(self, given: FieldMap) -> FieldMap:
        """The mapping's `rows`, and the arrays that its stars must not match."""
        found = self._named(given) if "rows" in given else self._likeliest(given)
        parts = (path.rpartition(".")[0] for path in found.get("rows", ()))
        for parent in (m for part in parts for m in Frame([self._document]).matches(part)):
            if parent.stars:  # it is one of several, so it may name a system
                self.inherited |= _members_for(
                    Sample(list(map(values.members, parent.column))), _OF_A_RUN
                )
        return found

    def _named(self, given: FieldMap) -> FieldMap:
        """The user's rows, or the results inside them if no grade of their own is named."""
        inside = [h for h in self.found for p in given["rows"] if h.dotted.startswith(f"{p}.")]
        is_outer = len(inside) == len(given["rows"]) == 1 and given.keys() <= {"rows", *_OF_A_RUN}
        return {"rows": (inside[0].dotted,) if is_outer else given["rows"]}

    def _likeliest(self, given: FieldMap) -> FieldMap:
        chosen = self._candidates(given)
        if not chosen:
            return {}
        first = chosen[0]
        if rival := next((h for h in chosen if not _are_alike(first, h)), None):
            cause = f"cannot tell whether `{first.dotted}` or `{rival.dotted}` holds the results"
            raise Doubt(first.sample, cause, *({"rows": holder.dotted} for holder in chosen))
        chosen += [
            h
            for h in self.found
            if h not in chosen and _are_alike(first, h) and (h.is_usual or not first.is_usual)
        ]
        steps = zip(*(holder.path for holder in chosen), strict=True)
        pattern = ".".join(keys[0] if len(set(keys)) == 1 else "*" for keys in steps)
        others = [holder for holder in self._holders if holder not in chosen]
        rest = [h for h in others if "*" not in pattern and _completes(first, h)]
        for holder in [h for h in others if h.has_results and h not in rest][:_DEPTH]:
            rows = [holder.dotted] if holder.is_excerpt else [pattern, holder.dotted]
            advice = f"{map_option(rows=','.join(rows))} would read it"
            self.notices.append(Notice("unread-rows", f"`{holder.dotted}` was not read; {advice}"))
        ungraded = [h for h in rest if not (h.sample.is_graded() or h.sample.has("error"))]
        self.errors = tuple(f'@1=="{holder.path[-1]}"' for holder in ungraded)
        beside = [h.dotted for h in others if len(h.path) == len(first.path)]
        return {
            "rows": (pattern, *(holder.dotted for holder in rest)),
            "exclude": (*given.get("exclude", ()), *(p for p in beside if star_match(pattern, p))),
        }

    def paths(self) -> list[str]:
        return [holder.dotted for holder in self._holders if holder.sample.frame.rows]

    def _candidates(self, given: FieldMap) -> list[_Holder]:
        if self._document and self._is_a_result(given):
            return []
        graded = [h for h in self.found if h.sample.is_graded() or h.sample.has("error")]
        whole = [holder for holder in graded if not holder.is_excerpt] or graded
        usual = [holder for holder in whole if holder.is_usual]
        main = [holder for holder in usual if "results" in map(plain, holder.path)]
        arrays = [h for h in self._holders if h.path[-1] != "*"]
        named = [h for h in arrays if plain(h.path[-1]) in names.WRAPPERS]
        filled = [h for h in arrays if h.sample.names_cases()] or [
            h for h in arrays if h.sample.frame.rows
        ]
        return main or usual or whole or named or filled

    def _is_a_result(self, given: FieldMap) -> bool:
        """Whether the object is a file's only row, whose arrays are its checks or its steps."""
        own, grades = self._own, [path for field in GRADES for path in given.get(field, ())]
        if any(h.is_usual or h.sample.has("case", "input") for h in self.found):
            return own.is_graded() and any("." not in path for path in own.find("output"))
        if grades:
            return any(map(own.frame.has, grades)) and not any(h.is_usual for h in self._holders)
        return own.is_graded() and own.has("case", "input")


def _are_alike(first: _Holder, other: _Holder) -> bool:
    """Whether two holders differ only in keys such as those of models or topics."""
    if len(first.path) != len(other.path) or first.is_excerpt != other.is_excerpt:
        return False
    forks = [keys for keys in zip(first.path, other.path, strict=True) if keys[0] != keys[1]]
    return not any(plain(key) in (*names.WRAPPERS, "*") for keys in forks for key in keys)


def _completes(main: _Holder, other: _Holder) -> bool:
    """Whether an array such as `failures` holds only cases that the main one lacks."""
    if not (other.has_results and other.is_excerpt and other.path[:-1] == main.path[:-1]):
        return False
    paths = [p for field in ("case", "input", "prompt") for p in other.sample.filled(field)]
    shared = [p for p in paths + other.sample.case_names if p in main.sample.frame.names]
    if not shared or main.rows is None or other.rows is None:
        return False
    identity = [shared[0], *(p for p in other.sample.filled("system") if p in main.sample.paths)]
    known, more = (
        {str([row.get(p) for p in identity]) for row in holder.rows if isinstance(row, dict)}
        for holder in (main, other)
    )
    return known.isdisjoint(more)


def _in_object(members: dict[str, Any], path: tuple[str, ...]) -> Iterator[_Holder]:
    rows = list(islice(members.values(), _GLANCE))
    if _is_keyed(members):
        sample = Sample(rows)  # an object of models with their totals has the same shape
        verdicts = [value for p in sample.find("passed") for value in sample.values(p)]
        is_judged = any(type(value) in (bool, str) for value in verdicts)
        has_results = is_judged or sample.has("case", "input", "prompt", "output")
        yield _Holder((*path, "*"), sample, frozenset(), has_results and sample.is_graded(), None)
        return
    for name, value in members.items():
        if isinstance(value, JsonRows):
            yield _in_array(Sample(value.sample(_GLANCE)), (*path, name), frozenset(), value)
        elif isinstance(value, dict) and len(path) < _DEPTH:
            yield from _in_object(value, (*path, name))


def _is_keyed(members: dict[str, Any]) -> bool:
    """Whether an object has a graded row under each key, rather than more wrappers."""
    if not members or not all(isinstance(row, dict) for row in members.values()):
        return False
    graded = 0
    for row in islice(members.values(), _GLANCE):
        for name, value in row.items():
            inner = Sample(value.sample(3) if isinstance(value, JsonRows) else [])
            if inner.is_graded() and (plain(name) in names.WRAPPERS or inner.has("case", "input")):
                return False
        flat = Sample([{name: v for name, v in row.items() if not isinstance(v, dict)}])
        graded += flat.is_graded() or flat.has("error")
    return 2 * graded > min(len(members), _GLANCE)


def _in_array(
    outer: Sample, path: tuple[str, ...], inherited: frozenset[str], rows: Any
) -> _Holder:
    """The array's own rows; or theirs, as in a row for each model with its results."""
    for member in outer.frame.names if len(path) <= _DEPTH else ():
        arrays = [value for value in outer.columns[member] if isinstance(value, list)]
        inner = Sample([row for array in arrays for row in array[:_GLANCE] if type(row) is dict])
        if inner.frame.rows and _holds_results(outer, member, inner):
            inherited |= _members_for(outer, _OF_A_RUN)
            if outer.has("input", "prompt") or not _names_cases_by_itself(inner):
                inherited |= _members_for(outer, _OF_A_CASE) | set(outer.case_names)
            else:
                inherited |= {PARENT}
            return _in_array(inner, (*path, member), inherited, None)._replace(has_results=True)
    is_graded = (
        outer.is_graded() or outer.has("error") or plain(path[-1] if path else "") in _FAILURES
    )
    is_a_trial = len(path) > 1 and outer.has("passed", "score") and not outer.has("system")
    return _Holder(path, outer, inherited, is_graded and (outer.names_cases() or is_a_trial), rows)


def _names_cases_by_itself(inner: Sample) -> bool:
    named = [path for path in inner.case_names if plain(path) not in ("index", "idx")]
    return bool(named) or inner.has("case", "input", "prompt", "vars")


def _holds_results(outer: Sample, member: str, inner: Sample) -> bool:
    """Whether an array is more than a result's own checks, steps or votes."""
    if outer.has("output") or member in outer.find("metrics"):
        return False
    if not inner.is_graded():
        arrays = [p for p in inner.frame.names if plain(p) in names.WRAPPERS and inner.values(p)]
        return bool(arrays) and not outer.is_graded()
    is_usual = plain(member) in names.WRAPPERS
    if outer.has("input", "prompt") or (outer.names_cases() and not inner.has("case", "input")):
        is_repeated = plain(member) in ("runs", "trials", "attempts", "samples", "repeats")
        if inner.has("trial") or is_repeated:
            return not outer.has("passed")
        if outer.has("input", "prompt", "case") or not inner.names_cases():
            return not outer.is_graded() and inner.has("system", "output")
    return inner.names_cases() and (is_usual or not outer.is_graded())


def _members_for(parent: Sample, fields: Sequence[str]) -> frozenset[str]:
    return frozenset(path.partition(".")[0] for field in fields for path in parent.find(field))
