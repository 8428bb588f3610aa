"""Intervals and one-sided tests. Every interval is at 95%."""

import random
from collections.abc import Iterable, Mapping, Sequence
from math import atan, comb, cos, erfc, fsum, pi, sin, sqrt
from operator import getitem
from typing import NamedTuple

Z = 1.959963984540054
ALPHA = 0.025

_LARGEST_EXACT_VARIANCE = 100
_NEGLIGIBLE = 1e-15
_MOST_EXACT_FLIPS = 16
_MOST_SAMPLED_FLIPS = 1000
_DRAWS = 10_000


def wilson(rate: float, count: int) -> tuple[float, float]:
    """Wilson's score interval for a share of `count` cases."""
    shift = Z * Z / count
    centre = (rate + shift / 2) / (1 + shift)
    reach = Z * sqrt(rate * (1 - rate) / count + shift / (4 * count)) / (1 + shift)
    return (0.0 if rate == 0 else centre - reach), (1.0 if rate == 1 else centre + reach)


def mean_interval(mean: float, deviation: float, count: int) -> tuple[float, float]:
    """Student's interval for the mean of at least two values."""
    reach = _student(count - 1) * deviation / sqrt(count)
    return mean - reach, mean + reach


def unseen_interval(change: float, count: int) -> tuple[float, float]:
    """For a pass rate whose cases all changed alike: some share could still differ, unseen."""
    unseen = 1 - ALPHA ** (1 / count)
    return change - unseen * (1 + change), change + unseen * (1 - change)


def _student(freedom: int) -> float:
    if freedom > 200:
        first, second = (Z**3 + Z) / 4, (5 * Z**5 + 16 * Z**3 + 3 * Z) / 96
        return Z + first / freedom + second / freedom**2
    low, high = Z, 13.0
    for _ in range(40):
        middle = (low + high) / 2
        low, high = (middle, high) if _student_mass(middle, freedom) < 0.95 else (low, middle)
    return high


def _student_mass(t: float, freedom: int) -> float:
    """The share of Student's distribution between -t and t, by its finite series."""
    angle, is_odd = atan(t / sqrt(freedom)), freedom % 2
    series, term = 0.0, cos(angle) if is_odd else 1.0
    for power in range(is_odd, freedom - 1, 2):
        series += term
        term *= cos(angle) ** 2 * (power + 1) / (power + 2)
    return 2 / pi * (angle + sin(angle) * series) if is_odd else sin(angle) * series


class Trials(NamedTuple):
    """One cell's verdicts on both sides."""

    base_passes: int
    base_trials: int
    passes: int
    trials: int

    def mirrored(self) -> "Trials":
        """With passes and failures swapped, so that a test of a drop tests a rise."""
        base_failures, failures = self.base_trials - self.base_passes, self.trials - self.passes
        return Trials(base_failures, self.base_trials, failures, self.trials)

    def chances(self) -> tuple[int, list[float]]:
        """If the sides are alike: the candidate's fewest passes, and the odds from there up."""
        total, good = self.base_trials + self.trials, self.base_passes + self.passes
        fewest, ways = max(0, good - self.base_trials), comb(total, self.trials)
        return fewest, [
            comb(good, k) * comb(total - good, self.trials - k) / ways
            for k in range(fewest, min(good, self.trials) + 1)
        ]


def fisher(cell: Trials) -> float:
    """The p-value that the candidate passes less often."""
    fewest, chances = cell.chances()
    return min(1.0, fsum(chances[: cell.passes - fewest + 1]))


def broken(cells: Mapping[Trials, int]) -> set[Trials]:
    """The cells that always passed and now never do, or that dropped beyond chance.

    `cells` says how many there are of each kind. Tarone's correction counts only those that
    could reach significance at all, which most cells of few trials cannot.
    """
    reachable = [(cell.chances()[1][0], count) for cell, count in cells.items()]
    low, high = 1, max(1, sum(cells.values()))
    while low < high:
        middle = (low + high) // 2
        able = sum(count for best, count in reachable if best <= ALPHA / middle)
        low, high = (low, middle) if able <= middle else (middle + 1, high)
    return {
        cell
        for cell in cells
        if (cell.base_passes == cell.base_trials and not cell.passes) or fisher(cell) <= ALPHA / low
    }


def permutation(cells: Mapping[Trials, int]) -> float:
    """The p-value that the candidate passes less often overall, shuffling trials within cells."""
    kinds = [(cell.passes, *cell.chances(), count) for cell, count in sorted(cells.items())]
    observed = sum((passes - fewest) * count for passes, fewest, _, count in kinds)
    mean = variance = 0.0
    for _, _, chances, count in kinds:
        centre = fsum(k * chance for k, chance in enumerate(chances))
        mean += centre * count
        variance += fsum((k - centre) ** 2 * chance for k, chance in enumerate(chances)) * count
    if variance > _LARGEST_EXACT_VARIANCE:
        return _normal_below((observed + 0.5 - mean) / sqrt(variance))
    start, total = 0, [1.0]
    for _, _, chances, count in kinds:
        for _ in range(count if len(chances) > 1 else 0):
            dropped, total = _convolved(total, chances)
            start += dropped
    return min(1.0, max(_NEGLIGIBLE, fsum(total[: max(0, observed - start + 1)])))


def _convolved(first: Sequence[float], second: Sequence[float]) -> tuple[int, list[float]]:
    """A sum's distribution without its negligible tails, and how much of the low one was cut."""
    total = [0.0] * (len(first) + len(second) - 1)
    for shift, chance in enumerate(second):
        end = shift + len(first)
        total[shift:end] = [a + chance * b for a, b in zip(total[shift:end], first, strict=True)]
    while total[-1] < _NEGLIGIBLE:
        total.pop()
    dropped = next(index for index, chance in enumerate(total) if chance >= _NEGLIGIBLE)
    return dropped, total[dropped:]


def sign_flip(differences: Iterable[float]) -> float:
    """The p-value that paired differences lean below zero: exact, seeded, or the normal limit."""
    values = sorted(filter(None, differences))
    if len(values) > _MOST_SAMPLED_FLIPS:
        return _normal_below(fsum(values) / sqrt(fsum(value * value for value in values)))
    # Flipping some signs gives a sum as low as ours when those values add up to zero or more.
    slack = -1e-9 * max(map(abs, values), default=0)
    if len(values) <= _MOST_EXACT_FLIPS:
        sums = _subset_sums(values)
        return sum(total >= slack for total in sums) / len(sums)
    values += [0.0] * (-len(values) % 8)
    tables = [_subset_sums(values[start : start + 8]) for start in range(0, len(values), 8)]
    draw = random.Random(0).randbytes
    as_low = sum(sum(map(getitem, tables, draw(len(tables)))) >= slack for _ in range(_DRAWS))
    return (as_low + 1) / (_DRAWS + 1)


def _subset_sums(values: Sequence[float]) -> list[float]:
    sums = [0.0]
    for value in values:
        sums += [total + value for total in sums]
    return sums


def holm(p_values: Sequence[float]) -> list[float]:
    """Holm's correction of p-values for multiple tests."""
    adjusted, highest = list(p_values), 0.0
    for rank, index in enumerate(sorted(range(len(p_values)), key=p_values.__getitem__)):
        adjusted[index] = highest = min(1.0, max(highest, p_values[index] * (len(p_values) - rank)))
    return adjusted


def _normal_below(z: float) -> float:
    return erfc(-z / sqrt(2)) / 2


def round_significant(value: float) -> float:
    """Round to 12 significant digits. The rest depend on the order in which rows were summed."""
    return float(f"{value:.12g}")
