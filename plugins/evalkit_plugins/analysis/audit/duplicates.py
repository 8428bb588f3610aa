"""Cases whose inputs are nearly the same.

Inputs are compared as sets of pairs of neighbouring words. MinHash proposes a few candidates for
each input, and only those are checked, so the time is linear in the amount of text.
"""

import re
import sys
import unicodedata
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import cache, lru_cache
from itertools import count

import numpy as np
from msgspec import json
from numpy.typing import NDArray

from evalkit import MASK, Run
from evalkit_plugins.analysis.audit.grid import Flags, Indexes
from evalkit_plugins.analysis.workspace import Workspace
from evalkit_plugins.engine.connection import of_runs
from evalkit_plugins.matching.cases import canonical_json

SIMILARITY = 0.8

# Chinese, Japanese and Thai have no spaces, so each character counts as a word. Symbols other than
# the punctuation of prose count as words too, so that 2+3 differs from 2-3.
_UNSPACED = "\u0e00-\u0e7f\u3040-\u30ff\u3400-\u9fff"
_WORDS = re.compile(rf"\d+(?:[.,]\d+)+|[^\W{_UNSPACED}]+|[^\s.,;:!?'\"‘’“”、。]")
_FEWEST_FOR_TEMPLATE = 10
_BANDS, _BAND = 16, 4
_LEAST_ESTIMATE = 0.6
_WORD_BYTES = 4
_INPUTS_PER_BLOCK = 1024
"""So that a block's hashes stay in the processor's cache."""

_INPUTS = """
    select case_no, input, if(input is null, vars::varchar, null), var_digests::varchar
    from audit_cases join cases using (run_id, id) where {runs}
"""

_Input = tuple[tuple[str, bytes], ...]
"""Each var's name, and its words as packed numbers."""


def read_inputs(workspace: Workspace, runs: Sequence[Run]) -> dict[int, dict[str, object]]:
    """Each case's vars, or its input under the name "", by its row in the last grid read."""
    inputs: dict[int, dict[str, object]] = {}
    sql = _INPUTS.format(runs=of_runs([run.id for run in runs]))
    for row, text, variables, digests in workspace.rows(sql):
        if text is not None:
            inputs[row] = {"": text}
        else:  # masked values look alike, and their digests tell them apart
            inputs[row] = json.decode(variables or "{}") | json.decode(digests or "{}")
    return inputs


def near_duplicates(cases: Iterable[Mapping[str, object]]) -> list[list[int]]:
    """Groups of indexes into `cases`, largest first. Each member is like its group's first.

    A case is given as its vars, or as its input under any one name.
    """
    words_of = _word_packer()
    identical: defaultdict[_Input, list[int]] = defaultdict(list)
    for number, case in enumerate(cases):
        packed = ((name, words_of(case[name])) for name in sorted(case))
        if given := tuple((name, words) for name, words in packed if words):
            identical[given].append(number)
    leaders = list(range(len(identical)))
    if len(identical) > 1:
        pairs = _WordPairs(list(identical))
        for later, earlier in _candidates(pairs.signatures()):
            if leaders[later] == later and pairs.are_alike(leaders[earlier], later):
                leaders[later] = leaders[earlier]
    groups: defaultdict[int, list[int]] = defaultdict(list)
    for leader, members in zip(leaders, identical.values(), strict=True):
        groups[leader] += members
    return sorted((group for group in groups.values() if len(group) > 1), key=len, reverse=True)


def _word_packer() -> Callable[[object], bytes]:
    numbers: defaultdict[str, int] = defaultdict(count().__next__)

    @cache  # most chunks between spaces occur many times
    def pack(chunk: str) -> bytes:
        words = _WORDS.findall(unicodedata.normalize("NFKC", chunk).casefold())
        return b"".join([numbers[word].to_bytes(_WORD_BYTES, sys.byteorder) for word in words])

    def words_of(value: object) -> bytes:
        text = value if isinstance(value, str) else canonical_json(value)
        return b"" if text == MASK else b"".join(map(pack, text.split()))

    return words_of


class _WordPairs:
    """The word pairs of every var of every input, one after another in one array."""

    def __init__(self, inputs: Sequence[_Input]) -> None:
        texts = [text for given in inputs for _, text in given]
        # A lone word is paired with itself.
        texts = [text * 2 if len(text) == _WORD_BYTES else text for text in texts]
        words = np.frombuffer(b"".join(texts), np.uint32)
        sizes = np.array([len(text) // _WORD_BYTES for text in texts])
        pairs = np.delete(words[:-1].astype(np.uint64) << 32 | words[1:], sizes.cumsum()[:-1] - 1)
        var_of_pair = np.repeat(np.arange(len(texts)), sizes - 1)
        var_counts = list(map(len, inputs))
        input_of_var = np.repeat(np.arange(len(inputs)), var_counts)

        is_kept = ~_in_template(pairs, input_of_var[var_of_pair], len(inputs))
        is_all_template = np.bincount(var_of_pair, is_kept) == 0
        is_kept |= is_all_template[var_of_pair]
        self._inputs = inputs
        self._pairs = pairs[is_kept]
        self._first_pair = np.searchsorted(var_of_pair[is_kept], np.arange(len(texts) + 1))
        self._first_var = np.cumsum([0, *var_counts])
        self._sets = lru_cache(maxsize=4096)(self._as_sets)

    def _as_sets(self, number: int) -> dict[str, set[int]]:
        bounds = self._first_pair[self._first_var[number] :]
        return {
            name: set(self._pairs[bounds[n] : bounds[n + 1]].tolist())
            for n, (name, _) in enumerate(self._inputs[number])
        }

    def are_alike(self, first: int, second: int) -> bool:
        """Whether every var is alike. Two questions about one long document then differ."""
        one, other = self._sets(first), self._sets(second)
        return one.keys() == other.keys() and all(
            len(pairs & other[name]) >= SIMILARITY * len(pairs | other[name])
            for name, pairs in one.items()
        )

    def signatures(self) -> NDArray[np.uint32]:
        """Each input's MinHash signature: its smallest word pair under each of many hashes."""
        mixer, *odd_numbers = _odd_numbers(1 + _BANDS * _BAND)
        hashes = (self._pairs + 1) * mixer
        hashes = (((hashes ^ hashes >> 32) * mixer) >> 32).astype(np.uint32)
        multipliers = np.array(odd_numbers).astype(np.uint32)
        bounds, blocks = self._first_pair[self._first_var], []
        for first in range(0, len(self._inputs), _INPUTS_PER_BLOCK):
            starts = bounds[first : first + _INPUTS_PER_BLOCK + 1]
            block, offsets = hashes[starts[0] : starts[-1]], starts[:-1] - starts[0]
            least = [np.minimum.reduceat(block * odd, offsets) for odd in multipliers]
            blocks.append(np.stack(least, axis=1))
        return np.concatenate(blocks)


def _in_template(pairs: NDArray[np.uint64], input_of_pair: Indexes, inputs: int) -> Flags:
    """Flag the word pairs that most inputs have, which say nothing about any two being alike."""
    most = max(_FEWEST_FOR_TEMPLATE, inputs / 2)
    distinct, uses = np.unique(pairs, return_counts=True)
    is_common = np.isin(pairs, frequent := distinct[uses > most])
    numbers = np.searchsorted(frequent, pairs[is_common])
    holders = np.bincount(np.unique(numbers * inputs + input_of_pair[is_common]) // inputs)
    is_common[is_common.nonzero()] = holders[numbers] > most
    return is_common


def _candidates(signatures: NDArray[np.uint32]) -> list[tuple[int, int]]:
    """Pairs of a later and an earlier input that are probably alike, in order."""
    bands = (signatures.reshape(-1, _BANDS, _BAND) @ _odd_numbers(_BAND)).T
    found: list[tuple[int, int]] = []
    for band, next_band in zip(bands, np.roll(bands, 1, axis=0), strict=True):
        # To stay linear, an input is compared only with its bucket's first and with one neighbour.
        order = np.lexsort((next_band, band))
        _, starts, sizes = np.unique(band[order], return_index=True, return_counts=True)
        for others in (np.roll(order, 1), np.repeat(np.minimum.reduceat(order, starts), sizes)):
            pairs = np.stack([order, others])[:, (band[order] == band[others]) & (order != others)]
            estimates = (signatures[pairs[0]] == signatures[pairs[1]]).mean(axis=1)
            likely = pairs[:, estimates >= _LEAST_ESTIMATE]
            found += zip(likely.max(axis=0).tolist(), likely.min(axis=0).tolist(), strict=True)
    return sorted(set(found))


def _odd_numbers(size: int) -> NDArray[np.uint64]:
    return np.random.default_rng(0).integers(2**64, size=size, dtype=np.uint64) | np.uint64(1)
