"""HELM's own figures, from `stats.json`. It reports each split apart."""

from collections import defaultdict
from collections.abc import Collection, Iterator
from functools import partial
from statistics import fmean

from evalkit import Figure, RowError, Source, checked, located_rows
from evalkit_plugins.readers.helm.metrics import Main, is_lower_better, is_score
from evalkit_plugins.readers.helm.schema import Stat

_OF_LIKELIHOODS = ("perplexity", "bits_per_byte")
"""HELM derives these in every run, though they only mean something in language modelling."""


class RunStats:
    """The means of the unperturbed instances."""

    def __init__(self, source: Source | None, method: str) -> None:
        self._means: defaultdict[str, dict[str, list[float]]] = defaultdict(dict)
        """For each metric and split, the mean of each sub-split."""
        self._has_sub_splits = False
        for stat in _stats(source) if source else ():
            name = stat.name.name
            is_meaningful = method == "language_modeling" or name not in _OF_LIKELIHOODS
            is_wanted = is_meaningful and is_score(name) and not stat.name.perturbation
            if is_wanted and stat.mean is not None:
                self._means[name].setdefault(stat.name.split or "test", []).append(stat.mean)
                self._has_sub_splits |= stat.name.sub_split is not None

    @property
    def names(self) -> Collection[str]:
        return self._means.keys()

    def main_split(self, main: Main) -> str | None:
        """The split of the headline, if the run has others beside it."""
        splits = self._means.get(main.metric or "", {})
        if len(splits) < 2:
            return None
        return main.split if main.split in splits else min(splits)

    def figures(self, main: Main, of_instances: Collection[str]) -> Iterator[Figure]:
        main_split = self.main_split(main) or main.split
        for metric, splits in self._means.items():
            for split, means in splits.items():
                is_only = len(splits) == 1
                name = metric if is_only or split == main_split else f"{metric}/{split}"
                mean_of = None
                if metric in of_instances and not self._has_sub_splits:
                    if is_only:
                        mean_of = metric
                    elif name == main.metric:
                        mean_of = f"{metric}/{split}"
                yield Figure(
                    name,
                    fmean(means),  # as on HELM's leaderboards
                    lower_is_better=is_lower_better(metric),
                    headline=name == main.metric,
                    mean_of=mean_of,
                )


def _stats(source: Source) -> Iterator[Stat]:
    try:
        for _, stat in located_rows(source.rows().spans(), partial(checked, schema=Stat)):
            if isinstance(stat, RowError):
                raise stat
            yield stat
    except RowError as fault:
        raise source.error(fault) from None
