"""Which of HELM's stats are scores, which is the main one, and its figures for the run."""

import re
import tomllib
from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from functools import cache, partial
from importlib.resources import files
from statistics import fmean
from typing import Any, NamedTuple

from evalkit import Figure, RowError, Source, checked
from evalkit_plugins.readers.helm.schema import Stat

_BOOKKEEPING = (
    "num_", "finish_reason_", "batch_size", "inference_", "training_", "prompt_truncated",
    "max_prob", "logprob",
)  # fmt: skip
_DESCRIPTIVE = ("summarization_compression", "summarization_coverage", "summarization_density")
"""How much a summary shortens and copies its text. HELM gives these no direction."""
_COMMON = (
    "f1_score", "quasi_exact_match", "exact_match", "quasi_prefix_exact_match", "rouge_l", "bleu_4",
)  # fmt: skip
"""Metrics that many scenarios have beside their own."""
_SIDE_METRICS = ("bits_per_byte", "toxic_frac", "classification_")
"""Metrics that many scenarios have, but few are ranked by."""
_OF_LIKELIHOODS = ("perplexity", "bits_per_byte")
"""HELM derives these in every run, though they only mean something in language modelling."""


class Main(NamedTuple):
    metric: str | None
    split: str = "test"


@cache
def _schemas() -> dict[str, Any]:
    return tomllib.loads(files(__package__).joinpath("metrics.toml").read_text(encoding="utf-8"))


def is_score(name: str) -> bool:
    return not name.startswith(_BOOKKEEPING + _DESCRIPTIVE)


def is_lower_better(name: str) -> bool:
    """This ignores a name's suffix: a rank such as `@5`, arguments or a perturbation."""
    return re.split("[@:/]", name)[0] in _schemas()["lower_is_better"].split()


def main_metric(
    groups: Sequence[str], of_instances: Sequence[str], of_run: Collection[str], method: str
) -> Main:
    """The metric that HELM ranks one of these groups by, or else the likeliest.

    `of_instances` and `of_run` are the metrics that the instances and the whole run have.
    """
    ranked = [
        (Main(metric, split), ranked_groups.split())
        for split, metrics in _schemas()["main"].items()
        for metric, ranked_groups in metrics.items()
        if metric in of_instances or metric in of_run
    ]
    # Where leaderboards differ, the scenario's own metric says more than a common one.
    ranked.sort(key=lambda entry: entry[0].metric in _COMMON)
    for group in groups:
        for main, ranked_groups in ranked:
            if group in ranked_groups:
                return main
    ranking_metrics = {main.metric for main, _ in ranked}
    own = [name for name in of_instances if name.endswith("accuracy")]
    own += [name for name in of_instances if name in ranking_metrics]
    own = [name for name in own if name not in _COMMON and not name.startswith(_SIDE_METRICS)]
    common = ("exact_match",) if method.startswith("multiple_choice") else _COMMON
    candidates = (*own, *common, *of_instances)
    return Main(next((name for name in candidates if name in of_instances), None))


class RunStats:
    """The run's `stats.json`: each metric's mean over the unperturbed instances."""

    def __init__(self, source: Source | None, method: str) -> None:
        self._means: defaultdict[str, dict[str, list[float]]] = defaultdict(dict)
        """For each metric and split, the mean of each sub-split."""
        self._has_sub_splits = False
        if not source:
            return
        for stat in _stats(source):
            name = stat.name.name
            is_meaningful = method == "language_modeling" or name not in _OF_LIKELIHOODS
            is_wanted = is_meaningful and (is_score(name) or name in _DESCRIPTIVE)
            if is_wanted and not stat.name.perturbation and stat.mean is not None:
                self._means[name].setdefault(stat.name.split or "test", []).append(stat.mean)
                self._has_sub_splits |= stat.name.sub_split is not None

    @property
    def names(self) -> Collection[str]:
        return self._means.keys()

    def is_lowest_rating(self, metric: str | None) -> bool:
        """Whether the metric is a rating whose worst value is 1, and no mean is above that."""
        means = (mean for split in self._means.get(metric or "", {}).values() for mean in split)
        return metric in _schemas()["ratings"].split() and max(means, default=1) <= 1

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
                    lower_is_better=None if metric in _DESCRIPTIVE else is_lower_better(metric),
                    headline=name == main.metric,
                    mean_of=mean_of,
                )


def _stats(source: Source) -> Iterator[Stat]:
    try:
        for ref, stat in source.rows().index(Stat):
            yield stat or ref.load(partial(checked, schema=Stat))
    except RowError as fault:
        raise source.error(fault) from None
