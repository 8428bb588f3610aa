"""Long vars as a large baseline keeps them: three short pieces, and a digest of the whole."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import Any

from evalkit import MASK, as_text, digest
from evalkit_plugins.matching.file_vars import FILE_PREFIX

_LONG, _PIECE, _GAP = 200, 24, " … "
_STRIDE = _PIECE + len(_GAP)
_MOST_KEPT_WHOLE = 1_000_000
"""Characters, in all the long vars together."""


def excerpts(cases: Sequence[Mapping[str, Any]]) -> dict[int, dict[str, str]]:
    """For the places of some cases, the excerpts of those vars that need not be kept whole.

    An excerpt must tell its text from the others, so texts that share a template stay whole.
    """
    long = [
        (place, name, text)
        for place, variables in enumerate(cases)
        for name, value in variables.items()
        if len(text := as_text(value) or "") >= _LONG
    ]
    if sum(len(text) for _, _, text in long) <= _MOST_KEPT_WHOLE:
        return {}
    # Masked values and files are identified in ways of their own, which need them whole.
    pieces = {t: _pieces(t) for _, _, t in long if MASK not in t and FILE_PREFIX not in t}
    uses = Counter(piece for three in pieces.values() for piece in three)
    found: defaultdict[int, dict[str, str]] = defaultdict(dict)
    for place, name, text in long:
        if text in pieces and sum(uses[piece] == 1 for piece in pieces[text]) >= 2:
            found[place][name] = _GAP.join(pieces[text])
    return found


def _pieces(text: str) -> tuple[str, str, str]:
    middle = (len(text) - _PIECE) // 2
    return text[:_PIECE], text[middle : middle + _PIECE], text[-_PIECE:]


def is_excerpt(value: object) -> bool:
    return (
        isinstance(value, str)
        and len(value) == 2 * _STRIDE + _PIECE
        and value.startswith(_GAP, _PIECE)
        and value.startswith(_GAP, _STRIDE + _PIECE)
    )


def by_digest(cases: Iterable[Mapping[str, Any]]) -> dict[str, Any]:
    """The values that a baseline may hold excerpts of."""
    values = (value for variables in cases for value in variables.values())
    return {digest(value): value for value in values if len(as_text(value) or "") >= _LONG}


def later_versions(old: Iterable[str], new: Collection[str]) -> dict[str, str]:
    """For each excerpt among `old`, the one text of `new` that still has two of its pieces."""
    if not (wanted := list(filter(is_excerpt, old))):
        return {}
    by_end = defaultdict(list)
    for text in new:
        for end in {text[:_PIECE], text[-_PIECE:]}:
            by_end[end].append(text)
    found = {}
    for excerpt in wanted:
        head, _, tail = pieces = _pieces(excerpt)
        texts = {by_end[end][0] for end in (head, tail) if len(by_end[end]) == 1}
        texts = {text for text in texts if sum(piece in text for piece in pieces) >= 2}
        if len(texts) == 1:
            found[excerpt] = texts.pop()
    return found
