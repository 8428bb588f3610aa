"""Checks the producer's figures against the means of its rows."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from functools import cached_property
from math import isclose, isfinite
from typing import NamedTuple

from attrs import evolve

from evalkit._records import Figure, System

_TOLERANCE = 1e-4  # a producer may round, or add in single precision


class Measured(NamedTuple):
    """The numbers of one result."""

    system: System
    case: Hashable
    passed: bool | None
    score: float | None
    metrics: Mapping[str, float | None]


ReadResults = Callable[[], Iterable[Measured]]
"""Reads a run's results. It is only called if a mean is needed."""

_Sums = dict[str | None, dict[System, dict[Hashable, tuple[float, int]]]]
"""For each measure, system and group of results: the total and the count of its values."""


def is_about(figure: Figure, system: System) -> bool:
    """Whether `system` matches each field that is set in `figure.system`."""
    names = ("name", "provider", "variant", "column")
    return all(getattr(figure.system, name) in (None, getattr(system, name)) for name in names)


def verified(figures: Sequence[Figure], results: ReadResults) -> tuple[list[Figure], list[str]]:
    """The figures, without any `mean_of` that the rows contradict, and a message for each such."""
    means = _Means(figures, results)
    kept, differences = [], []
    for figure in figures:
        mean, count = means.nearest(figure) if figure.mean_of else (0, 0)
        if count and _is_close(mean, figure.value):
            kept.append(evolve(figure, weight=count))
            continue
        kept.append(evolve(figure, mean_of=None))
        if figure.mean_of and (count or figure.value):  # some write 0 for a mean of nothing
            found = f"average {mean:.6g}" if count else f"have no {figure.mean_of}"
            differences.append(f"{figure.name} is {figure.value:.6g}, but its rows {found}")
    return kept, differences


def contradict_pass_rate(figures: Sequence[Figure], results: ReadResults, rate: float) -> bool:
    """Whether the figures contradict `rate`, the pass rate if scores of 0 and 1 are verdicts."""
    if of_score := [figure for figure in figures if figure.mean_of == "score"]:
        means = _Means(of_score, results)
        for figure in of_score:
            if not _is_close(rate, figure.value):
                mean, count = means.nearest(figure)
                if count and not _is_close(mean, figure.value):
                    return True
        return False
    # A headline of 0 contradicts all passing, and one above 0 contradicts none passing.
    headlines = [f.value for f in figures if f.headline and f.lower_is_better is False]
    if rate == 1:
        return max(headlines, default=1) == 0
    return rate == 0 and min(headlines, default=0) > 0


def _is_close(ours: float, theirs: float) -> bool:
    return isclose(ours, theirs, rel_tol=_TOLERANCE, abs_tol=_TOLERANCE)


class _Means:
    def __init__(self, figures: Iterable[Figure], results: ReadResults) -> None:
        self._measures, self._results = {figure.mean_of for figure in figures}, results

    def nearest(self, figure: Figure) -> tuple[float, int]:
        """The mean that a figure should equal, and how many values went into it.

        This is the mean of the results if that matches the figure, or else the mean of the cases'
        means. The two differ where cases have unequal numbers of trials, and producers use both.
        """
        if not (sums := _sums_for(figure, self._by_system)):
            return 0, 0
        total, count = map(sum, zip(*sums, strict=True))
        if _is_close(total / count, figure.value):
            return total / count, count
        of_cases = [total / count for total, count in _sums_for(figure, self._by_case)]
        return sum(of_cases) / len(of_cases), len(of_cases)

    @cached_property
    def _by_system(self) -> _Sums:
        return self._sums(lambda result: None)

    @cached_property
    def _by_case(self) -> _Sums:
        return self._sums(lambda result: result.case)

    def _sums(self, group_of: Callable[[Measured], Hashable]) -> _Sums:
        sums: _Sums = defaultdict(lambda: defaultdict(dict))
        for result in self._results():
            group = group_of(result)
            measures = {"passed": result.passed, "score": result.score, **result.metrics}
            for name, value in measures.items():
                if name in self._measures and value is not None and isfinite(value):
                    groups = sums[name][result.system]
                    total, count = groups.get(group, (0, 0))
                    groups[group] = total + value, count + 1
        return sums


def _sums_for(figure: Figure, sums: _Sums) -> list[tuple[float, int]]:
    """The total and the count of each group of results that the figure is about."""
    found: list[tuple[float, int]] = []
    for system, groups in sums[figure.mean_of].items():
        if is_about(figure, system):
            found += groups.values()
    return found
