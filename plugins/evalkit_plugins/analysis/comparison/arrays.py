"""Helpers for NumPy arrays, which know nothing of evals."""

from collections.abc import Callable, Mapping
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Ints = NDArray[np.int64]
Flags = NDArray[np.bool_]
Renumbering = Callable[[Ints], Ints]


def first_rows(keys: Ints) -> Ints:
    """Where each group of equal keys starts."""
    return np.flatnonzero(keys != np.concatenate(([-1], keys[:-1])))


def rows_by(numbers: Ints) -> dict[int, Ints]:
    """The rows that have each number, from the lowest number up."""
    order = np.argsort(numbers, kind="stable")
    bounds = pairwise([*first_rows(numbers[order]).tolist(), len(order)])
    return {int(numbers[order[start]]): order[start:end] for start, end in bounds}


def rows_having(ordered: Ints, wanted: Ints) -> Ints:
    """The rows that have any of the `wanted` numbers, found without a pass over all rows."""
    starts, ends = np.searchsorted(ordered, wanted), np.searchsorted(ordered, wanted, "right")
    sizes = ends - starts
    rows: Ints = np.repeat(ends - sizes.cumsum(), sizes) + np.arange(sizes.sum())
    return rows


def distinct(*keys: Ints) -> Ints:
    ordered = np.sort(np.concatenate([np.zeros(0, np.int64), *keys]), kind="stable")
    return ordered[first_rows(ordered)]


def are_among(keys: Ints, ordered: Ints) -> Flags:
    """Like `np.isin`, but quick for a few keys among many."""
    found: Flags = np.searchsorted(ordered, keys) < np.searchsorted(ordered, keys, "right")
    return found


def renumbering(numbers: Mapping[int, int]) -> Renumbering:
    """A mapping that applies to arrays. It gives -1 for a number that it lacks."""
    table = np.full(max(numbers, default=0) + 2, -1)
    table[list(numbers)] = list(numbers.values())
    return lambda old: table.take(old, mode="clip")


def to_digits(values: Floats, digits: int) -> Floats:
    """Round to some significant digits, since the rest depend on the order of summation."""
    magnitude = np.floor(np.log10(abs(values).clip(min=1e-200)))
    scale = 10.0 ** (digits - 1 - magnitude)
    result: Floats = np.rint(values * scale) / scale
    return result


def dot(one: Floats, other: Floats) -> float:
    # `@` would wake a pool of threads, which then spin and slow everything else.
    return float((one * other).sum())


def ratio(top: Any, bottom: Any) -> Floats:
    """`top / bottom`, or 0 where `bottom` is 0."""
    quotient: Floats = np.where(bottom != 0, top / np.where(bottom != 0, bottom, 1), 0.0)
    return quotient


def median(values: Floats) -> float:
    # NumPy's own would import its masked arrays, which takes longer than a small gate.
    ordered = np.sort(values)
    return float(ordered[len(ordered) // 2] + ordered[(len(ordered) - 1) // 2]) / 2
