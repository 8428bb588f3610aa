"""Turns values into text for the page, and takes as many of them as fit."""

import base64
import zlib
from collections.abc import Iterable

import msgspec

MOST_UNPACKED_BYTES = 30_000_000
"""More than this would make the page slow to open, however small it packs."""
_LEVEL = 4
"""Nearly twice as quick as zlib's default, and only a few percent larger."""


def inert_json(value: object) -> bytes:
    """Without `<`, nothing in it can end the element that holds it."""
    return msgspec.json.encode(value).replace(b"<", rb"\u003c")


def first_that_fit(items: Iterable[object], room: int) -> list[msgspec.Raw]:
    """The first items, as JSON of at most `room` bytes in all."""
    kept = []
    for encoded in map(inert_json, items):
        room -= len(encoded) + len(",")
        if room < 0:
            break
        kept.append(msgspec.Raw(encoded))
    return kept


def packed(items: Iterable[object], room: int) -> tuple[str, int]:
    """The first items as JSON lines, deflated, in about `room` bytes of Base64; and how many."""
    compressor = zlib.compressobj(_LEVEL, wbits=-zlib.MAX_WBITS)
    pieces, unpacked = [], 0
    for item in items:
        line = msgspec.json.encode(item) + b"\n"
        # Each piece ends a block, so that the stream may stop after any of them.
        piece = compressor.compress(line) + compressor.flush(zlib.Z_SYNC_FLUSH)
        room -= len(piece) * 4 // 3 + 1
        unpacked += len(line)
        if room < 0 or unpacked > MOST_UNPACKED_BYTES:
            break
        pieces.append(piece)
    last_block = zlib.compress(b"", wbits=-zlib.MAX_WBITS)
    return base64.b64encode(b"".join(pieces) + last_block).decode(), len(pieces)
