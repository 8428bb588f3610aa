"""Whether a case agrees with the rest of the set about which systems are better."""

from collections import defaultdict
from collections.abc import Callable
from functools import cache
from itertools import combinations, groupby
from math import factorial, prod

import numpy as np

from evalkit_plugins.analysis.audit.grid import Floats, Indexes
from evalkit_plugins.analysis.audit.model import ROUNDING, Model, centred

SIGNIFICANCE = 0.05

_MOST_EXACT = 10_000
_FIRST_DRAWS, _DRAWS = 999, 9_999
_CLEARLY_CHANCE = 0.1
"""A p that is above this after the first draws needs no more."""
_BLOCK = 256


def discriminate(values: Floats, model: Model) -> tuple[Floats, Floats]:
    """Each case's correlation with the total of the others, and where that is negative its p.

    Either is NaN where there is none.
    """
    graded = np.isfinite(values)
    own = centred(values)
    rest = centred(np.where(graded, model.deviations.sum(axis=0) - model.deviations, np.nan))
    own_size, rest_size = np.linalg.norm(own, axis=1), np.linalg.norm(rest, axis=1)
    is_defined = (own_size > 0) & (rest_size > 1e3 * ROUNDING * np.linalg.norm(own))
    sizes = np.where(is_defined, own_size * rest_size, np.nan)
    correlations = ((own * rest).sum(axis=1) / sizes).round(12) + 0.0

    # Cases that hold the same values, in whatever order, share their arrangements.
    alike: defaultdict[tuple[float, ...], list[int]] = defaultdict(list)
    negative = np.flatnonzero(correlations < 0)
    for case, row in zip(negative.tolist(), np.sort(values[negative]).tolist(), strict=True):
        alike[tuple(value for value in row if value == value)].append(case)
    p_values = np.full(len(values), np.nan)
    test = _permutation_test()
    for held, cases in alike.items():
        for start in range(0, len(cases), _BLOCK):
            block = cases[start : start + _BLOCK]
            rests = rest[block][graded[block]].reshape(len(block), -1) / sizes[block, None]
            p_values[block] = test(held, rests, correlations[block])
    return correlations, p_values


def _permutation_test() -> Callable[[tuple[float, ...], Floats, Floats], Floats]:
    """How often the sorted values, when shuffled, correlate as low with each of `rests`."""
    arrangements, shuffles = cache(_arrangements), cache(_shuffles)

    def test(held: tuple[float, ...], rests: Floats, observed: Floats) -> Floats:
        spread = np.array(held) - sum(held) / len(held)

        def as_low(orders: Indexes) -> Floats:
            lower = rests @ spread[orders].T <= observed[:, None] + 1e-9
            return np.asarray(lower.sum(axis=1), float)

        ties = tuple(len(list(equal)) for _, equal in groupby(held))
        if (ways := factorial(len(held)) // prod(map(factorial, ties))) <= _MOST_EXACT:
            return as_low(arrangements(ties)) / ways
        rough = (as_low(shuffles(len(held), _FIRST_DRAWS)) + 1) / (_FIRST_DRAWS + 1)
        if (rough > _CLEARLY_CHANCE).all():
            return rough
        precise = (as_low(shuffles(len(held), _DRAWS)) + 1) / (_DRAWS + 1)
        return np.where(rough > _CLEARLY_CHANCE, rough, precise)

    return test


def _arrangements(ties: tuple[int, ...]) -> Indexes:
    """Every distinct order of sorted values, whose runs of equal ones have these lengths."""
    orders = np.zeros((1, 0), np.intp)
    for length in ties:
        placed = orders.shape[1]
        grown = []
        for places in combinations(range(placed + length), length):
            grown.append(np.insert(orders, np.subtract(places, range(length)), placed, axis=1))
        orders = np.concatenate(grown)
    return orders


def _shuffles(size: int, draws: int) -> Indexes:
    return np.random.default_rng(0).random((draws, size)).argsort(axis=1)
