"""Computes a shard's means, to check the producer's figures against."""

from collections import defaultdict
from collections.abc import Callable, Collection, Hashable, Iterable, Mapping
from functools import cached_property
from math import isclose, isfinite
from typing import NamedTuple

from attrs import frozen

from evalkit._pipeline.read import Shard
from evalkit._records import Figure, System

_TOLERANCE = 1e-4  # a producer may round, or add in single precision


class Measured(NamedTuple):
    """The numbers of one result."""

    system: System
    case: Hashable
    passed: bool | None
    score: float | None
    metrics: Mapping[str, float | None]


class Mean(NamedTuple):
    value: float
    values: int
    """How many were averaged."""


def is_close(ours: float, theirs: float) -> bool:
    return isclose(ours, theirs, rel_tol=_TOLERANCE, abs_tol=_TOLERANCE)


def is_about(figure: Figure, system: System) -> bool:
    """Whether the system has every fact by which the figure names its own."""
    names = ("name", "provider", "variant", "column")
    return all(getattr(figure.system, name) in (None, getattr(system, name)) for name in names)


@frozen(slots=False)
class Means:
    """The results are only read if a mean is asked for."""

    figures: Collection[Figure]
    results: Callable[[], Iterable[Measured]]

    def nearest(self, figure: Figure) -> Mean | None:
        """The mean that a figure should equal: over results if that agrees, else over cases.

        They differ where cases have unequal numbers of trials, and producers use both.
        """
        sums = _sums_for(figure, self._by_system)
        if not sums:
            return None
        totals, counts = zip(*sums, strict=True)
        over_results = Mean(sum(totals) / sum(counts), sum(counts))
        if is_close(over_results.value, figure.value):
            return over_results
        of_cases = [total / count for total, count in _sums_for(figure, self._by_case)]
        return Mean(sum(of_cases) / len(of_cases), len(of_cases))

    @cached_property
    def _by_system(self) -> "_Sums":
        return self._sums(lambda result: None)

    @cached_property
    def _by_case(self) -> "_Sums":
        return self._sums(lambda result: result.case)

    def _sums(self, group_of: Callable[[Measured], Hashable]) -> "_Sums":
        wanted = {figure.mean_of for figure in self.figures}
        sums: _Sums = defaultdict(lambda: defaultdict(dict))
        for result in self.results():
            group = group_of(result)
            measures = {"passed": result.passed, "score": result.score, **result.metrics}
            for name, value in measures.items():
                if name in wanted and value is not None and isfinite(value):
                    groups = sums[name][result.system]
                    total, count = groups.get(group, (0, 0))
                    groups[group] = total + value, count + 1
        return sums


_Sums = dict[str | None, dict[System, dict[Hashable, tuple[float, int]]]]
"""For each measure, system and group of results: the total and the count of its values."""


def _sums_for(figure: Figure, sums: _Sums) -> list[tuple[float, int]]:
    of_systems = sums[figure.mean_of].items()
    return [s for system, groups in of_systems if is_about(figure, system) for s in groups.values()]


def contradicts_verdicts(shard: Shard, results: Callable[[], Iterable[Measured]]) -> bool:
    """Whether a shard's figures speak against reading its scores of 0 and 1 as verdicts."""
    if not (shard.is_whole and shard.tally.scores):
        return False
    share = shard.tally.ones / shard.tally.scores
    of_score = [figure for figure in shard.figures if figure.mean_of == "score"]
    if of_score:
        means = Means(of_score, results)
        doubtful = (figure for figure in of_score if not is_close(share, figure.value))
        return any(
            (mean := means.nearest(figure)) and not is_close(mean.value, figure.value)
            for figure in doubtful
        )
    # A headline of 0 contradicts all passing, and one above 0 contradicts none passing.
    headlines = [f.value for f in shard.figures if f.headline and f.lower_is_better is False]
    if share == 1:
        return max(headlines, default=1) == 0
    return share == 0 and min(headlines, default=0) > 0
