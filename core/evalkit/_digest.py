"""Short, stable hashes of JSON values."""

from typing import Any

import msgspec
from xxhash import xxh3_64_hexdigest

_encode_sorted = msgspec.json.Encoder(order="sorted").encode


def digest(value: Any) -> str:
    """Sixteen hex digits that stand for a JSON value, whatever the order of its members."""
    return xxh3_64_hexdigest(_encode_sorted(value))
