"""Whether one text is an edit of another, or a different question in similar words.

"Capital of France" and "Capital of Spain" differ as little as a text and its correction do. So
the words that a text shares with its siblings (the same var in the run's other cases) are ignored,
and an edit must keep most of the words that are the text's own.
"""

import re
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable
from functools import cached_property
from typing import NamedTuple

from evalkit_plugins.matching.wording import Wording, is_number

_LEAST_OVERLAP, _LEAST_OVERLAP_IF_ALL_KEPT = 0.65, 0.5
_MOST_WORDS_IN_TYPOS = 5
_KEPT_PER_WORD = 5
"""For each word that is replaced, a text must keep this many of its own."""
_KEPT_PER_VALUE = 10
"""The same for each number or name that is replaced, and for a reordering of the words."""
_LIGHT_WORDS = re.compile(
    r"(?i)[^\W\d]{2}|a|i|the|and|for|are|was|can|could|should|would|will|does|did|has|you|your"
    r"|our|its|this|that|these|those|with|from|about|how|what|which|please|like|some|any|have"
)
"""Words that say little: English ones, and the shortest of any language."""
_LIGHT_WEIGHT = 0.25
_SIBLINGS_EXAMINED, _SIBLINGS_PER_WORD = 12, 4


class Index:
    """Finds the items that share the rarest keys with another, however many items there are."""

    def __init__(self, items: Iterable[Iterable[int]]) -> None:
        self._holders: defaultdict[int, list[int]] = defaultdict(list)
        for number, keys in enumerate(items):
            for key in keys:
                self._holders[key].append(number)

    def holders(self, keys: Iterable[int]) -> list[list[int]]:
        """The numbers of the items that have each key, for the rarest key first."""
        return sorted(filter(None, map(self._holders.get, keys)), key=len)


class Template(NamedTuple):
    """The words of a text that its siblings have too."""

    fixed: set[int]
    """Those in all of the closest siblings."""
    shared: set[int]
    """Those in the single closest sibling."""


class Siblings:
    """The values that one var, or the input, has in a run. They are loaded on first use."""

    def __init__(self, load: Callable[[], Iterable[Wording]]) -> None:
        self._load = load

    @cached_property
    def values(self) -> dict[Wording, None]:
        return dict.fromkeys(self._load())

    @cached_property
    def _indexed(self) -> tuple[list[Wording], Index]:
        return list(self.values), Index(value.words for value in self.values)

    def template(self, text: Wording, partner: Wording) -> Template:
        values, index = self._indexed
        words = set(text.words)
        near: set[int] = set()
        for holders in index.holders(words):
            near.update(holders[:_SIBLINGS_PER_WORD])
            if len(near) >= _SIBLINGS_EXAMINED:
                break
        siblings = (values[n] for n in sorted(near))
        overlaps = [
            words.intersection(other.words)
            for other in siblings
            if other.order not in (text.order, partner.order)
        ]
        closest = max(overlaps, key=len, default=set[int]())
        if len(closest) * 2 < len(words):
            return Template(set(), set())
        close = (o for o in overlaps if len(o) >= max(len(closest) - 1, len(words) / 2))
        return Template(closest.intersection(*close), closest)


def edit_size(old: Wording, new: Wording, before: Siblings, after: Siblings) -> float | None:
    """Roughly how many words were edited, or None if `new` is a different text.

    Only `old` may come from a sketch, since the spelling of `new` is needed.
    """
    if not old.words or not new.words:
        return None
    if old == new:
        return 0
    kept = set(old.words).intersection(new.words)
    removed, added = set(old.words) - kept, set(new.words) - kept
    overlap = 2 * len(kept) / (len(old.words) + len(new.words))
    least = _LEAST_OVERLAP if removed else _LEAST_OVERLAP_IF_ALL_KEPT
    is_near = overlap >= least and len(kept) > 1
    if not is_near and len(removed) + len(added) > _MOST_WORDS_IN_TYPOS:
        return None
    is_typo = _is_typo(old, new, removed, added)
    if not (is_typo or is_near):
        return None
    if old in after.values and new in before.values:  # both runs have both: two questions
        return None
    if is_typo:
        return 0.5
    only_adds_words = added and not removed and not _extends_numbers(old, new, added)
    if only_adds_words or _keeps_own_words(
        old, new, before.template(old, new), after.template(new, old)
    ):
        return max(len(removed) + len(added), 1)
    return None


def _extends_numbers(old: Wording, new: Wording, added: set[int]) -> bool:
    """Whether numbers or symbols were added to a text that had some: `2+3+4` is not `2+3`."""
    if not any(map(is_number, old.words)):
        return False
    return any(not word[0].isalpha() for word, _ in _written(new, set(filter(is_number, added))))


def _is_typo(old: Wording, new: Wording, removed: set[int], added: set[int]) -> bool:
    if not (removed and added) or any(map(is_number, removed | added)):
        return False
    written = _written(new, added)
    allowed = sum(2 if len(word) > 4 and not is_name else 1 for word, is_name in written)
    shortest = 3 if len(new.words) > len(added) else 4  # stricter if every word has changed
    is_long_enough = sum(len(word) for word, _ in written) >= shortest * len(written)
    return is_long_enough and old.letters_changed(new) <= min(allowed, 2 + len(written) // 2)


def _keeps_own_words(old: Wording, new: Wording, was: Template, now: Template) -> bool:
    removed, added = set(old.words).difference(new.words), set(new.words).difference(old.words)
    lost, gained = removed - was.fixed, added - now.fixed
    values = max(sum(map(is_number, lost)), sum(map(is_number, gained)))
    if removed and added:
        values = max(values, sum(is_name for _, is_name in _written(new, gained)))
    elif not removed and not added:
        values = 1
    if not lost and not values:
        return True
    own = _weight(new, set(old.words) - removed - was.shared)
    replaced = 0.0
    if lost and gained:
        replaced = _weight(new, gained) + max(len(lost) - len(gained), 0) / 2
    return own > 0 and own >= max(values * _KEPT_PER_VALUE, replaced * _KEPT_PER_WORD)


def _written(text: Wording, codes: Collection[int]) -> list[tuple[str, bool]]:
    """The words with these codes, each with whether it is a name: capitalised, and not first."""
    if not codes:
        return []
    return [
        (word, place > 0 and word[0].isupper() and word != "I")
        for place, (code, word) in enumerate(text.spelling().items())
        if code in codes
    ]


def _weight(text: Wording, codes: Collection[int]) -> float:
    return sum(_LIGHT_WEIGHT if _LIGHT_WORDS.fullmatch(w) else 1 for w, _ in _written(text, codes))
