"""What a results file says about the model, the tasks and their groups."""

import re
from collections.abc import Collection, Iterator
from contextlib import suppress
from math import isclose
from typing import Any

import msgspec
from msgspec import Struct, field

from evalkit import Figure, System

_MEANS = ("mean", "nanmean")
_LOWER_IS_BETTER = (
    "perplexity", "word_perplexity", "byte_perplexity", "bits_per_byte", "brier_score", "ter",
)  # fmt: skip
"""For early results files, which give no directions."""
_OF_THE_CORPUS = (*_LOWER_IS_BETTER, "f1", "mcc", "bleu", "chrf")
"""These are not averaged, unless the task's config says so."""
_NAMING_ARGUMENTS = ("peft", "delta", "pretrained", "model", "path", "engine")


class _Filter(Struct):
    name: str


class _Metric(Struct):
    metric: Any = None
    aggregation: Any = None
    higher_is_better: Any = None


class TaskConfig(Struct):
    filter_list: list[_Filter] | None = None
    metric_list: list[_Metric] | None = None

    def is_averaged(self, metric: str) -> bool:
        listed = (m.aggregation for m in self.metric_list or () if m.metric == metric)
        given = next(listed, None)
        return metric not in _OF_THE_CORPUS if given is None else given in _MEANS


class _Count(Struct):
    original: int | None = None
    effective: int | None = None


class _Config(Struct):
    model: Any = None
    model_args: str | dict[str, Any] | None = None
    limit: Any = None
    gen_kwargs: str | dict[str, Any] | None = None


class Summary(Struct):
    results: dict[str, dict[str, Any]] = {}
    group_subtasks: dict[str, list[str]] | None = None
    configs: dict[str, TaskConfig] = {}
    higher_is_better: dict[str, dict[str, Any] | None] = {}
    counts: dict[str, _Count] = field(name="n-samples", default={})
    config: _Config = field(default_factory=_Config)
    model_name: str | None = None
    date: float | str | None = None
    lm_eval_version: str | None = None

    def system(self, fallback_name: str | None) -> System:
        arguments = _settings(self.config.model_args)
        named = (str(arguments[name]) for name in _NAMING_ARGUMENTS if arguments.get(name))
        provider = self.config.model if isinstance(self.config.model, str) else None
        name = self.model_name or next(named, None) or provider or fallback_name
        return System(name, provider, config=arguments | _settings(self.config.gen_kwargs) or None)

    def values(self, task: str) -> dict[str, float]:
        """The harness's own numbers for a task or a group, by `<metric>,<filter>`."""
        return {
            name: value
            for name, value in self.results.get(task, {}).items()
            if "," in name
            and "_stderr," not in name
            and not name.startswith("bypass,")
            and isinstance(value, int | float)
        }

    def figures(
        self, task: str, prefix: str, means: Collection[str], headline: str | None
    ) -> Iterator[Figure]:
        """A task's or a group's figures. Those in `means` average the metric of the same name."""
        for name, value in self.values(task).items():
            metric, _, filter_name = name.partition(",")
            stderr = self.results[task].get(f"{metric}_stderr,{filter_name}")
            yield Figure(
                prefix + name,
                value,
                lower_is_better=self.is_lower_better(task, metric),
                headline=name == headline,
                mean_of=prefix + name if name in means else None,
                stderr=stderr if isinstance(stderr, float) else None,
            )

    def first_figure(self, task: str) -> str | None:
        """The name of the figure for the first metric and filter in the task's config."""
        config, names = self.configs.get(task, TaskConfig()), self.values(task)
        metrics, filters = config.metric_list or (), config.filter_list or [_Filter("none")]
        listed = (f"{entry.metric},{each.name}" for each in filters for entry in metrics)
        return next((name for name in (*listed, *names) if name in names), None)

    def is_limited(self, task: str) -> bool:
        count = self.counts.get(task, _Count())
        if count.original is None or count.effective is None:
            return self.config.limit is not None
        return count.effective < count.original

    def documents(self, task: str) -> int | None:
        return self.counts.get(task, _Count()).effective

    def is_lower_better(self, task: str, metric: str) -> bool:
        listed = self.configs.get(task, TaskConfig()).metric_list or ()
        directions = {str(m.metric): m.higher_is_better for m in listed}
        is_higher = (directions | (self.higher_is_better.get(task) or {})).get(metric)
        return metric in _LOWER_IS_BETTER if is_higher is None else is_higher is False

    def groups(self) -> dict[str, set[str]]:
        """The tasks of each group, at any depth."""
        members = {group: names for group, names in (self.group_subtasks or {}).items() if names}
        tasks = {}
        for group in members:
            found, pending = set[str](), [group]
            while pending:
                new = set(members.get(pending.pop(), ())) - found
                found |= new
                pending += new
            tasks[group] = found - members.keys()
        return tasks

    def pooled_figures(self, group: str, tasks: set[str]) -> Iterator[str]:
        """The group's figures that are a mean over all its documents, not over its tasks."""
        sized = [(self.values(task), self.documents(task) or 0) for task in tasks]
        for name, value in self.values(group).items():
            metric = name.partition(",")[0]
            if not all(self.configs.get(t, TaskConfig()).is_averaged(metric) for t in tasks):
                continue
            parts = [(figures[name], size) for figures, size in sized if name in figures]
            total = sum(size for _, size in parts)
            if total and isclose(sum(mean * size for mean, size in parts) / total, value):
                yield name


def _settings(given: str | dict[str, Any] | None) -> dict[str, Any]:
    """Settings as a dict. Versions write them as an object or as `name=value,name=value`."""
    if not isinstance(given, str):
        return given or {}
    settings = {}
    # A value may hold commas, and no piece of a secret may be taken for a name.
    for pair in re.split(r",\s*(?=[A-Za-z_]\w*=)", given.strip(", ")):
        if match := re.fullmatch(r"(\w+)=(.*)", pair, re.DOTALL):
            settings[match[1]] = _literal(match[2])
    return settings


def _literal(text: str) -> Any:
    with suppress(ValueError, RecursionError):
        return msgspec.json.decode(text.lower() if text in ("True", "False") else text)
    return text
