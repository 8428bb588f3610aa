"""Turns values into text for the page, and takes as many of them as fit."""

import base64
import zlib
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from itertools import chain

import msgspec

MOST_UNPACKED_BYTES = 30_000_000
"""More than this would make the page slow to open, however small it packs."""
_THREADS, _GROUP = 4, 100
_LEVEL = 4
"""Nearly twice as quick as zlib's default, and only a few percent larger."""


def inert_json(value: object) -> bytes:
    """JSON with `<` escaped, so that it cannot close the script element that holds it."""
    return msgspec.json.encode(value).replace(b"<", rb"\u003c")


def first_that_fit(items: Iterable[object], room: int) -> list[msgspec.Raw]:
    """The first items, as JSON of at most `room` bytes in all."""
    return list(map(msgspec.Raw, _while_they_fit(map(inert_json, items), room)))


def packed(items: Iterable[object], room: int) -> tuple[str, int]:
    """Pack the first items into about `room` bytes, as JSON lines, deflated and in Base64.

    Returns the text and the number of items in it.
    """
    lines = list(_while_they_fit(map(msgspec.json.encode, items), MOST_UNPACKED_BYTES))
    groups = (lines[start : start + _GROUP] for start in range(0, len(lines), _GROUP))
    with ThreadPoolExecutor(_THREADS) as threads:
        deflated = chain.from_iterable(threads.map(_deflate, groups))
        pieces = list(_while_they_fit(deflated, room * 3 // 4))
    last_block = zlib.compress(b"", wbits=-zlib.MAX_WBITS)
    return base64.b64encode(b"".join(pieces) + last_block).decode(), len(pieces)


def _deflate(lines: list[bytes]) -> list[bytes]:
    """Compress each line, flushing after it so that the stream can be cut or continued there."""
    packer = zlib.compressobj(_LEVEL, wbits=-zlib.MAX_WBITS)
    return [packer.compress(line + b"\n") + packer.flush(zlib.Z_SYNC_FLUSH) for line in lines]


def _while_they_fit(pieces: Iterable[bytes], room: int) -> Iterator[bytes]:
    """The first pieces that fit in `room` bytes, counting a separator after each."""
    for piece in pieces:
        if (room := room - len(piece) - 1) < 0:
            return
        yield piece
