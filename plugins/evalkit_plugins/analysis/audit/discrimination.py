"""Whether a case agrees with the rest of the set about which systems are better."""

from collections import defaultdict
from collections.abc import Callable
from functools import cache
from itertools import combinations, groupby
from math import factorial, isnan, prod

import numpy as np

from evalkit_plugins.analysis.audit.grid import Floats, Indexes
from evalkit_plugins.analysis.audit.model import ROUNDING, Model, centred

SIGNIFICANCE = 0.05

_MOST_EXACT = 10_000
_FIRST_DRAWS, _DRAWS = 999, 9_999
_CLEARLY_CHANCE = 0.1
"""If the first draws give a p-value above this, no more are drawn."""
_BLOCK = 256


def discriminate(values: Floats, model: Model) -> tuple[Floats, Floats]:
    """Each case's correlation with the total of the other cases, and its p-value.

    The correlation is NaN if either side does not vary. Only a negative one has a p-value.
    """
    graded = np.isfinite(values)
    own = centred(values)
    rest = centred(np.where(graded, model.deviations.sum(axis=0) - model.deviations, np.nan))
    own_size, rest_size = np.linalg.norm(own, axis=1), np.linalg.norm(rest, axis=1)
    is_defined = (own_size > 0) & (rest_size > 1e3 * ROUNDING * np.linalg.norm(own))
    sizes = np.where(is_defined, own_size * rest_size, np.nan)
    correlations = ((own * rest).sum(axis=1) / sizes).round(12) + 0.0

    # Cases with the same values, in any order, have the same permutations and are tested together.
    alike: defaultdict[tuple[float, ...], list[int]] = defaultdict(list)
    negative = np.flatnonzero(correlations < 0)
    for case, row in zip(negative.tolist(), np.sort(values[negative]).tolist(), strict=True):
        alike[tuple(value for value in row if not isnan(value))].append(case)
    p_values = np.full(len(values), np.nan)
    test = _permutation_test()
    for held, cases in alike.items():
        for start in range(0, len(cases), _BLOCK):
            block = cases[start : start + _BLOCK]
            rests = rest[block][graded[block]].reshape(len(block), -1) / sizes[block, None]
            p_values[block] = test(held, rests, correlations[block])
    return correlations, p_values


def _permutation_test() -> Callable[[tuple[float, ...], Floats, Floats], Floats]:
    """A function that gives p-values, and caches the permutations between its calls.

    A p-value is the share of the permutations of the sorted values `held` whose correlation with a
    row of `rests` is at most the `observed` one.
    """
    arrangements, shuffles = cache(_arrangements), cache(_shuffles)

    def test(held: tuple[float, ...], rests: Floats, observed: Floats) -> Floats:
        spread = np.array(held) - sum(held) / len(held)

        def count_as_low(orders: Indexes) -> Floats:
            lower = rests @ spread[orders].T <= observed[:, None] + 1e-9
            return np.asarray(lower.sum(axis=1), float)

        ties = tuple(len(list(equal)) for _, equal in groupby(held))
        if (ways := factorial(len(held)) // prod(map(factorial, ties))) <= _MOST_EXACT:
            return count_as_low(arrangements(ties)) / ways
        rough = (count_as_low(shuffles(len(held), _FIRST_DRAWS)) + 1) / (_FIRST_DRAWS + 1)
        if (rough > _CLEARLY_CHANCE).all():
            return rough
        precise = (count_as_low(shuffles(len(held), _DRAWS)) + 1) / (_DRAWS + 1)
        return np.where(rough > _CLEARLY_CHANCE, rough, precise)

    return test


def _arrangements(ties: tuple[int, ...]) -> Indexes:
    """Every distinct permutation of a sorted list. `ties` counts the copies of each value."""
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
