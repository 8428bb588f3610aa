"""A text reduced to hashes of its words, which are enough to tell an edit from a different text.

A baseline holds this reduction in place of the input, so every matching rule works on it.
"""

import re
import unicodedata
from array import array
from base64 import b64decode, b64encode
from collections import Counter
from collections.abc import Sequence
from functools import lru_cache
from itertools import chain, starmap
from struct import Struct, pack, unpack
from zlib import crc32

import numpy as np
from attrs import field, frozen
from xxhash import xxh3_64_intdigest

_UNSPACED = "\u0e00-\u0e7f\u3040-\u30ff\u3400-\u9fff"  # Thai, kana, Han: each character is a word
_INDIC = "\u0900-\u0963\u0970-\u0dff"  # `\w` leaves out their vowel signs
_PUNCTUATION = re.escape('.,;:!?#"`()[]{}-\\') + "¿¡«»\u0964\u2010-\u2027\u3001-\u3011"
_WORD = re.compile(
    r" ?([a-z]+\b"  # the commonest kind comes first, only for speed
    rf"|[{_INDIC}]+|\d+\.\d+|[^\W{_UNSPACED}]+|-(?= ?\d)|[^\s{_PUNCTUATION}])"
)
_ACCENTS_AND_APOSTROPHES = re.compile("[\u0300-\u036f'\u2019]")
_NUMBER_OR_SYMBOL = re.compile(rf"\d|[^\w{_INDIC}{_UNSPACED}]")
_LETTER_BUCKETS = 32
_HEADER = Struct(f"<Q{_LETTER_BUCKETS}s")


@frozen(cache_hash=True)
class Wording:
    """Equal for texts that differ only in letter case, accents, spacing or punctuation."""

    order: int
    """A digest of the words in their order."""
    words: Sequence[int] = field(eq=False)
    """A code for each word, sorted. The code of a number or a symbol is odd."""
    text: str | None = field(eq=False, default=None)
    letters: bytes = field(eq=False, default=b"")
    """How many of its letters fall into each bucket, modulo 256."""

    @classmethod
    def of(cls, text: str) -> "Wording":
        words = _words(text.casefold())
        order = xxh3_64_intdigest(" ".join(words).encode(errors="replace"))
        codes = chain.from_iterable(starmap(_codes, Counter(words).items()))
        lowest_bytes = "".join(words).encode("utf-32-le", "surrogatepass")[::4]
        buckets = np.frombuffer(lowest_bytes, np.uint8) % _LETTER_BUCKETS
        letters = np.bincount(buckets, minlength=_LETTER_BUCKETS).astype(np.uint8).tobytes()
        return cls(order, array("I", sorted(codes)), text, letters)

    @classmethod
    def from_sketch(cls, sketch: str) -> "Wording":
        data = b64decode(sketch)
        count = (len(data) - _HEADER.size) // 4
        order, letters = _HEADER.unpack_from(data)
        return cls(order, array("I", unpack(f"<{count}I", data[_HEADER.size :])), None, letters)

    def sketch(self) -> str:
        """Everything but the text, in Base64, for a baseline."""
        words = pack(f"<{len(self.words)}I", *self.words)
        return b64encode(_HEADER.pack(self.order, self.letters) + words).decode()

    def spelling(self) -> dict[int, str]:
        """Each word as it is written, by its code, in the order of the text."""
        words = _words(self.text or "")
        counts = Counter(map(str.casefold, words))
        codes = {word: iter(_codes(word, count)) for word, count in counts.items()}
        return {next(codes[word.casefold()]): word for word in words}

    def letters_changed(self, other: "Wording") -> int:
        """How many letters one has and the other lacks. A swap is 0, and a wrong letter 2."""
        counts = zip(self.letters, other.letters, strict=True)
        return sum(min((a - b) % 256, (b - a) % 256) for a, b in counts if a != b)


def is_sketch(text: str) -> bool:
    try:
        size = len(b64decode(text, validate=True))
    except ValueError:
        return False
    return size >= _HEADER.size and size % 4 == 0


def is_number(code: int) -> bool:
    return code % 2 == 1


def _words(text: str) -> list[str]:
    return _WORD.findall(_ACCENTS_AND_APOSTROPHES.sub("", unicodedata.normalize("NFKD", text)))


@lru_cache(maxsize=1 << 16)
def _codes(word: str, count: int) -> tuple[int, ...]:
    """A word that is repeated gets another code each time."""
    is_plain = word.isalpha() or not _NUMBER_OR_SYMBOL.search(word)
    code, codes = 0, []
    for _ in range(count):
        code = crc32(word.encode(errors="replace"), code)
        code = code & ~1 if is_plain else code | 1
        codes.append(code)
    return tuple(codes)
