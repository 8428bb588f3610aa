"""Excerpts: a few short pieces that stand for a long value, if its var has very many such values.

A baseline stores only the excerpts. Matching uses them even when it has the whole texts, so that
a baseline gives the same pairs as the runs that it was made from.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import Any

from evalkit import MASK, as_text, digest
from evalkit_plugins.matching.file_vars import FILE_PREFIX

_LONG = 200
_MOST_KEPT_WHOLE = 1_000_000
"""A var's values are kept whole if its distinct long ones have at most this many characters.

The limit is per var, so that ignoring one var does not affect the others.
"""
_END, _PIECE, _INNER_PIECES = 24, 8, 5
_EXCERPT = re.compile(
    "…".join(f"(.{{{width}}})" for width in (_END, *[_PIECE] * _INNER_PIECES, _END)), re.DOTALL
)

Excerpts = dict[tuple[str, str], str]
"""The text that stands for a value, by the var's name and the value as text."""


def excerpts(cases: Iterable[Mapping[str, Any]]) -> Excerpts:
    """The excerpt of each value that needs one. Values that already are excerpts stay the same."""
    long = defaultdict(set)
    for variables in cases:
        for name, value in variables.items():
            if len(text := as_text(value) or "") >= _LONG or is_excerpt(text):
                long[name].add(text)
    found: Excerpts = {}
    for name, texts in long.items():
        reduced = {text for text in texts if len(text) < _LONG}
        if reduced or sum(map(len, texts)) > _MOST_KEPT_WHOLE:
            found |= {(name, text): _excerpt(text) for text in _distinctive(texts)}
            found |= {(name, text): text for text in reduced}
    return found


def _distinctive(texts: Collection[str]) -> list[str]:
    """The texts that an excerpt identifies: with a unique start and end, and no mask or file."""
    starts, ends = [text[:_END] for text in texts], [text[-_END:] for text in texts]
    starting, ending = Counter(starts), Counter(ends)
    return [
        text
        for text, start, end in zip(texts, starts, ends, strict=True)
        if starting[start] == ending[end] == 1 and MASK not in text and FILE_PREFIX not in text
    ]


def _excerpt(text: str) -> str:
    step = len(text) // (_INNER_PIECES + 1)
    inner = [text[at : at + _PIECE] for at in range(step, step * _INNER_PIECES + 1, step)]
    return "…".join([text[:_END], *inner, text[-_END:]])


def is_excerpt(value: object) -> bool:
    return isinstance(value, str) and _EXCERPT.fullmatch(value) is not None


def by_digest(cases: Iterable[Mapping[str, Any]]) -> dict[str, Any]:
    """The long values, of which a baseline may hold excerpts, by their digests."""
    values = (value for variables in cases for value in variables.values())
    return {digest(value): value for value in values if len(as_text(value) or "") >= _LONG}


def stand_ins(old: Iterable[Mapping[str, Any]], new: Iterable[Mapping[str, Any]]) -> Excerpts:
    """The text to match by, for each excerpted value of `old` that `new` lacks.

    That is the value's edited version in `new`, if there is one, and otherwise its excerpt.
    """
    if not (reduced := excerpts(old)):
        return {}
    texts = {as_text(value) or "" for variables in new for value in variables.values()}
    by_end = defaultdict(list)
    for text in texts:
        for end in {text[:_END], text[-_END:]}:
            by_end[end].append(text)
    return {
        (name, text): _edited_version(excerpt, by_end) or excerpt
        for (name, text), excerpt in reduced.items()
        if text not in texts
    }


def _edited_version(excerpt: str, by_end: Mapping[str, Sequence[str]]) -> str | None:
    """The only text that starts or ends as the excerpt does and lacks at most one of its pieces."""
    [pieces] = _EXCERPT.findall(excerpt)
    holders = (by_end.get(end, ()) for end in (pieces[0], pieces[-1]))
    found = {
        texts[0]
        for texts in holders
        if len(texts) == 1 and sum(piece not in texts[0] for piece in pieces) <= 1
    }
    return found.pop() if len(found) == 1 else None
