"""Pairs cases whose inputs are nearly the same, without comparing every case with every other."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from functools import cache, lru_cache, partial

from evalkit import as_text, digest
from evalkit_plugins.matching.cases import CaseFacts
from evalkit_plugins.matching.excerpts import Excerpts, stand_ins
from evalkit_plugins.matching.file_vars import FILE_PREFIX, FileNames
from evalkit_plugins.matching.near_text import Index, Siblings, edit_size
from evalkit_plugins.matching.wording import Wording

_Fields = dict[str | None, Wording]
"""A case's vars by name, or its input under None."""
_Distance = tuple[float, bool, bool]

_COMPARE_ALL_UP_TO = 10_000
_RAREST_KEYS = 3
_MOST_HOLDERS = 8
"""A key that more cases than this have is too common to suggest a pair."""


class _Run:
    """The wording of a run's cases, computed on first use."""

    def __init__(
        self, cases: Sequence[CaseFacts], ignored: Collection[str], replaced: Excerpts
    ) -> None:
        self._cases, self._ignored, self._replaced = cases, ignored, replaced
        self._files = FileNames([c.variables(ignored) for c in cases if FILE_PREFIX in str(c.vars)])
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
            yield name, self._wording(self._replaced.get((name, text), text))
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
    replaced = stand_ins(
        (case.variables() for case in whole_old), (case.variables() for case in whole_new)
    )
    before, after = _Run(whole_old, ignored_vars, replaced), _Run(whole_new, ignored_vars, {})
    old_fields, new_fields = list(map(before.fields, old)), list(map(after.fields, new))

    @lru_cache(maxsize=256)  # many cases may share an edited document, or a date
    def value_edit(was: str | None, now: str | None, one: Wording, other: Wording) -> float | None:
        return edit_size(one, other, before.siblings(was), after.siblings(now))

    def size(one: _Fields, other: _Fields) -> float | None:
        """The size of the edit, or None if any changed var is a different text altogether."""
        removed = [name for name in one if name not in other]
        added = [name for name in other if name not in one]
        names = [(name, name) for name in one if name in other]
        if removed and len(removed) == len(added):  # renamed
            removed.sort(key=lambda name: one[name].order)
            added.sort(key=lambda name: other[name].order)
            names += zip(removed, added, strict=True)
        elif removed and added:
            return None
        total: float = len(removed) + len(added)
        for was, now in names:
            if one[was] != other[now]:
                edited = value_edit(was, now, one[was], other[now])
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
        if edited is None or (edited == 0 and _differ_only_in_masked_values(a, b, ignored_vars)):
            continue
        distance = (edited, a.name != b.name, a.expected != b.expected)
        by_old[i].append((distance, j))
        by_new[j].append((distance, i))
    nearest = ((_nearest(options), j) for j, options in by_new.items())
    return [(old[i], new[j]) for i, j in nearest if i is not None and _nearest(by_old[i]) == j]


def _differ_only_in_masked_values(old: CaseFacts, new: CaseFacts, ignored: Collection[str]) -> bool:
    """Whether two cases with different keys have equal vars, and so differ by an unknown amount."""
    return bool(old.vars) and old.variables(ignored) == new.variables(ignored)


def _nearest(options: list[tuple[_Distance, int]]) -> int | None:
    """The index with the smallest distance, or None if there is a tie."""
    (distance, number), *others = sorted(options)
    return None if others and others[0][0] == distance else number


def _candidates(old: Sequence[_Fields], new: Sequence[_Fields]) -> Iterator[tuple[int, int]]:
    """The pairs worth comparing: those with the same keys, or else with a rare key in common.

    A case's keys are its values that both runs have and, of its other values, the words that
    both runs use.
    """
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
        return found

    old_keys = list(map(keys, old))
    by_all_keys, by_any_key = Index([hash(frozenset(k))] for k in old_keys), Index(old_keys)
    for j, own in enumerate(map(keys, new)):
        for index, wanted in (by_all_keys, [hash(frozenset(own))]), (by_any_key, own):
            rarest = index.holders(wanted)[:_RAREST_KEYS]
            if found := {i for holders in rarest if len(holders) <= _MOST_HOLDERS for i in holders}:
                yield from ((i, j) for i in found)
                break
