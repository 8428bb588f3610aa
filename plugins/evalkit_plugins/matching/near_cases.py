"""Pairs cases whose inputs are nearly the same, without comparing every two."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from functools import cache, partial

from evalkit import as_text, digest
from evalkit_plugins.matching.cases import CaseFacts
from evalkit_plugins.matching.file_vars import FILE_PREFIX, FileNames
from evalkit_plugins.matching.near_text import Siblings, edit_size
from evalkit_plugins.matching.wording import Index, Wording

_Fields = dict[str | None, Wording]
"""A case's vars by name, or its input under None."""
_Distance = tuple[float, bool, bool]

_COMPARE_ALL_UP_TO = 2500
_CANDIDATES = 4


class _Run:
    """The wording of a run's cases, worked out when it is needed."""

    def __init__(self, cases: Sequence[CaseFacts], ignored: Collection[str]) -> None:
        self._cases, self._ignored = cases, ignored
        self._files = FileNames()
        for case in cases:
            if FILE_PREFIX in (case.vars or ""):
                self._files.add(case.variables(ignored))
        self._wording = cache(Wording.of)
        self._fields: dict[int, _Fields] = {}
        self.siblings = cache(lambda name: Siblings(partial(self._values, name)))

    def fields(self, case: CaseFacts) -> _Fields:
        if case.number not in self._fields:
            self._fields[case.number] = dict(self._read(case))
        return self._fields[case.number]

    def _read(self, case: CaseFacts) -> Iterator[tuple[str | None, Wording]]:
        variables = case.variables(self._ignored)
        for name, value in sorted(variables.items()):
            text = as_text(value) or ""
            if FILE_PREFIX in text:  # similar paths say nothing about the files
                text = digest(self._files.shortened(value))
            yield name, self._wording(text)
        if not variables and case.input is not None:
            yield None, self._wording(case.input)
        elif not variables and case.sketch:
            yield None, Wording.from_sketch(case.sketch)

    def _values(self, name: str | None) -> Iterator[Wording]:
        return (fields[name] for fields in map(self.fields, self._cases) if name in fields)


def near_pairs(
    old: Sequence[CaseFacts],
    new: Sequence[CaseFacts],
    whole_old: Sequence[CaseFacts],
    whole_new: Sequence[CaseFacts],
    ignored_vars: Collection[str],
) -> list[tuple[CaseFacts, CaseFacts]]:
    """The pairs among `old` and `new` in which each is clearly the other's nearest."""
    if not old or not new:
        return []
    before, after = _Run(whole_old, ignored_vars), _Run(whole_new, ignored_vars)
    old_fields, new_fields = list(map(before.fields, old)), list(map(after.fields, new))

    def size(one: _Fields, other: _Fields) -> float | None:
        """Every var that changed must be an edit by itself, however long the others are."""
        gone, come = ([n for n in a if n not in b] for a, b in ((one, other), (other, one)))
        names = [(name, name) for name in one if name in other]
        if len(gone) == len(come):  # renamed
            names += zip(sorted(gone, key=lambda n: one[n].order),
                         sorted(come, key=lambda n: other[n].order), strict=True)  # fmt: skip
        elif gone and come:
            return None
        total: float = len(gone) + len(come)
        for was, now in names:
            if one[was] != other[now]:
                edited = edit_size(one[was], other[now], before.siblings(was), after.siblings(now))
                if edited is None:
                    return None
                total += edited
        return total if any(one[was].words for was, _ in names) else None

    by_old: defaultdict[int, list[tuple[_Distance, int]]] = defaultdict(list)
    by_new: defaultdict[int, list[tuple[_Distance, int]]] = defaultdict(list)
    for i, j in _candidates(old_fields, new_fields):
        a, b = old[i], new[j]
        if a.task != b.task or a.key == b.key:
            continue
        edited = size(old_fields[i], new_fields[j])
        if edited is None or (edited == 0 and _differ_unseen(a, b, ignored_vars)):
            continue
        distance = (edited, a.name != b.name, a.expected != b.expected)
        by_old[i].append((distance, j))
        by_new[j].append((distance, i))
    nearest = ((_nearest(options), j) for j, options in by_new.items())
    return [(old[i], new[j]) for i, j in nearest if i is not None and _nearest(by_old[i]) == j]


def _differ_unseen(old: CaseFacts, new: CaseFacts, ignored: Collection[str]) -> bool:
    """Cases with equal vars and other keys differ in a masked value, by who knows how much."""
    return bool(old.vars) and old.variables(ignored) == new.variables(ignored)


def _nearest(options: list[tuple[_Distance, int]]) -> int | None:
    (distance, number), *others = sorted(options)
    return None if others and others[0][0] == distance else number


def _candidates(old: Sequence[_Fields], new: Sequence[_Fields]) -> Iterator[tuple[int, int]]:
    """The pairs worth comparing: those that share rare words, or all that both runs still use."""
    if len(old) * len(new) <= _COMPARE_ALL_UP_TO:
        yield from ((i, j) for i in range(len(old)) for j in range(len(new)))
        return
    old_values, new_values = ({v for case in side for v in case.values()} for side in (old, new))
    unchanged = old_values & new_values
    old_words, new_words = (
        set[int]().union(*(value.words for value in side - unchanged))
        for side in (old_values, new_values)
    )
    common = old_words & new_words

    def keys(case: _Fields) -> list[int]:
        found: list[int] = []
        for value in case.values():
            if value in unchanged:
                found.append(value.order)
            else:
                found += filter(common.__contains__, value.words)
        return [hash(frozenset(found)), *found]

    index = Index(map(keys, old))
    for j, case in enumerate(new):
        yield from ((i, j) for i in index.near(keys(case), _CANDIDATES))
