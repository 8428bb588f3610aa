"""Cases whose inputs are nearly the same.

An input is the set of its pairs of neighbouring words. MinHash proposes a few candidates for
each, so that the time grows with the text and not with its square, and each is then checked.
"""

import json
import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Sequence
from itertools import chain, count, pairwise

import numpy as np
from numpy.typing import NDArray

from evalkit import MASK
from evalkit_plugins.analysis.audit.grid import CaseFacts
from evalkit_plugins.matching.cases import canonical_json

SIMILARITY = 0.8

# Chinese, Japanese and Thai have no spaces, so there a character stands for a word. Symbols are
# words too, or 2+3 would be 2-3; only the punctuation of prose is not.
_UNSPACED = "\u0e00-\u0e7f\u3040-\u30ff\u3400-\u9fff"
_WORDS = re.compile(rf"\d+(?:[.,]\d+)+|[^\W{_UNSPACED}]+|[^\s.,;:!?'\"‘’“”、。]")
_FEWEST_FOR_TEMPLATE = 10
_BANDS, _BAND = 16, 4
_LEAST_ESTIMATE = 0.6

_Input = dict[str, frozenset[int]]
"""The word pairs of each var, as numbers."""


def near_duplicates(cases: Sequence[CaseFacts]) -> list[list[int]]:
    """Groups of indexes, the largest first. Each member is like the first of its group."""
    identical = defaultdict(list)
    for number, case in enumerate(cases):
        if words := _words(case):
            identical[words].append(number)
    inputs = _without_template(_word_pairs(list(identical)))
    leaders = list(range(len(inputs)))
    for later, earlier in _candidates(inputs):
        if leaders[later] == later and _are_alike(inputs[leaders[earlier]], inputs[later]):
            leaders[later] = leaders[earlier]
    groups: defaultdict[int, list[int]] = defaultdict(list)
    for leader, members in zip(leaders, identical.values(), strict=True):
        groups[leader] += members
    return sorted((group for group in groups.values() if len(group) > 1), key=len, reverse=True)


def _words(case: CaseFacts) -> tuple[tuple[str, str], ...]:
    """Each var's words, with spaces between them."""
    given = {"": case.input} if case.input is not None else json.loads(case.vars or "{}")
    if case.input is None:  # masked values look alike, and their digests tell them apart
        given |= json.loads(case.var_digests or "{}")
    fields = []
    for name, value in sorted(given.items()):
        text = value if isinstance(value, str) else canonical_json(value)
        if text != MASK and (
            words := _WORDS.findall(unicodedata.normalize("NFKC", text).casefold())
        ):
            fields.append((name, " ".join(words)))
    return tuple(fields)


def _word_pairs(texts: Sequence[tuple[tuple[str, str], ...]]) -> list[_Input]:
    numbers: defaultdict[tuple[str, ...], int] = defaultdict(count().__next__)

    def pairs(text: str) -> frozenset[int]:
        words = text.split(" ")
        return frozenset(map(numbers.__getitem__, pairwise(words * 2 if len(words) < 2 else words)))

    return [{name: pairs(text) for name, text in fields} for fields in texts]


def _without_template(inputs: list[_Input]) -> list[_Input]:
    """Wording that most cases share makes no two of them alike."""
    uses = Counter(chain.from_iterable(frozenset().union(*given.values()) for given in inputs))
    most = max(_FEWEST_FOR_TEMPLATE, len(inputs) / 2)
    template = {pair for pair, cases in uses.items() if cases > most}
    if not template:
        return inputs
    return [{name: pairs - template or pairs for name, pairs in given.items()} for given in inputs]


def _are_alike(one: _Input, other: _Input) -> bool:
    """Var by var, so that two questions about one long document are not."""
    return one.keys() == other.keys() and all(
        len(pairs & other[name]) >= SIMILARITY * len(pairs | other[name])
        for name, pairs in one.items()
    )


def _candidates(inputs: Sequence[_Input]) -> list[tuple[int, int]]:
    """Pairs of a later and an earlier input that are probably alike, in order."""
    if len(inputs) < 2:
        return []
    signatures = _signatures(inputs)
    weights = _odd_numbers(_BAND)
    bands = (signatures.reshape(-1, _BANDS, _BAND) * weights).sum(axis=2).T
    found: list[tuple[int, int]] = []
    for band, next_band in zip(bands, np.roll(bands, 1, axis=0), strict=True):
        # In a crowded bucket, each input meets only the first and its likeliest neighbour.
        order = np.lexsort((next_band, band))
        _, starts, sizes = np.unique(band[order], return_index=True, return_counts=True)
        for others in (np.roll(order, 1), np.repeat(np.minimum.reduceat(order, starts), sizes)):
            pairs = np.stack([order, others])[:, (band[order] == band[others]) & (order != others)]
            estimates = (signatures[pairs[0]] == signatures[pairs[1]]).mean(axis=1)
            likely = pairs[:, estimates >= _LEAST_ESTIMATE]
            found += zip(likely.max(axis=0).tolist(), likely.min(axis=0).tolist(), strict=True)
    return sorted(set(found))


def _signatures(inputs: Sequence[_Input]) -> NDArray[np.uint64]:
    """For each input, the least of its word pairs under each of many hashes."""
    sizes = [sum(map(len, given.values())) for given in inputs]
    pairs = chain.from_iterable(chain.from_iterable(given.values() for given in inputs))
    numbers = np.fromiter(pairs, np.intp, sum(sizes))
    hashes = _odd_numbers(int(numbers.max()) + 1)[numbers]
    starts = np.cumsum(sizes) - sizes
    least = [np.minimum.reduceat(hashes * odd, starts) for odd in _odd_numbers(_BANDS * _BAND)]
    return np.stack(least, axis=1)


def _odd_numbers(size: int) -> NDArray[np.uint64]:
    return np.random.default_rng(0).integers(2**64, size=size, dtype=np.uint64) | np.uint64(1)
