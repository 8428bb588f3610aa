"""Hashes of rows, which identify repeated rows and repeated runs."""

from array import array
from collections.abc import Mapping, Sequence
from math import isfinite
from typing import Any

import msgspec
from xxhash import xxh3_64_intdigest

from evalkit._tables import REAL, column

_USAGE = ("latency_ms", "cost", "input_tokens", "output_tokens", "total_tokens")
_pack = msgspec.msgpack.Encoder().encode


def row_digests(*columns: Sequence[Any]) -> list[int]:
    digests: list[int] = []
    rest = map(xxh3_64_intdigest, map(_pack, zip(*columns, strict=True)))
    while len(digests) < len(columns[0]):
        try:
            digests += rest
        except (OverflowError, UnicodeError):  # a huge integer, or a lone surrogate
            row = tuple(values[len(digests)] for values in columns)
            digests.append(xxh3_64_intdigest(ascii(row).encode()))
    return digests


def floats(numbers: Sequence[float | None]) -> list[float | None]:
    """The numbers as floats, so that 1 and 1.0 get the same digest."""
    return [number if number is None else float(number) for number in numbers]


def id_digests(columns: Mapping[str, Sequence[Any]]) -> "array[int]":
    """A digest of each row's producer id, outcome and score, or 0 if the row has no id."""
    if not any(ids := columns["id"]):
        return array("Q", [0]) * len(ids)
    of_rows = zip(row_digests(ids, columns["outcome"], floats(columns["score"])), ids, strict=True)
    return array("Q", [digest if own_id else 0 for digest, own_id in of_rows])


def number_digests(ids: Sequence[int], columns: Mapping[str, Sequence[Any]]) -> list[int]:
    """A digest of each row's id, metrics and usage: equal across exports, but not after an edit."""
    usage = (list(column(columns[name], REAL).to_pylist()) for name in _USAGE)
    metrics = [
        sorted([(n, float(v)) for n, v in named.items() if v is not None and isfinite(v)])
        if named
        else []
        for named in columns["metrics"]
    ]
    return row_digests(ids, metrics, *usage)
