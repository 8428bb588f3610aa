"""One run from a samples file and its aggregate."""

import re
from collections.abc import Iterator, Mapping
from functools import partial

from evalkit import Figure, Record, Rows, RunInfo, Source, as_time, counted
from evalkit_plugins.readers.common import as_number, only, warning
from evalkit_plugins.readers.every_eval_ever import AGGREGATE_FIELDS, SAMPLES_SUFFIX, samples_of
from evalkit_plugins.readers.every_eval_ever.lines import Index, to_result
from evalkit_plugins.readers.every_eval_ever.schema import Aggregate, Metric

_MEAN = re.compile(r"(^|:)(accuracy|mean|acc|acc_norm|(quasi_)?exact_match|f1_score)(:|$)")
"""The format does not say how a figure was computed, but these metrics are plain means."""
_NO_VERDICTS = (
    "is_correct was left out: the converter derived it from scores that are not all 0 or 1, "
    "such as means over epochs"
)


def read(source: Source) -> Iterator[Record]:
    samples = (samples_of(source) if source.has(*AGGREGATE_FIELDS) else None) or source
    aggregate_file = None if samples is source else source
    if source.stem.endswith(SAMPLES_SUFFIX):
        aggregate_file = source.companion(source.stem.removesuffix(SAMPLES_SUFFIX) + ".json")
    aggregate = aggregate_file.document_as(Aggregate) if aggregate_file else Aggregate()
    index = Index(samples.rows())
    listed = aggregate.evaluation_results
    main = {task: _main_metric(metrics, listed) for task, metrics in index.metrics.items()}
    time = aggregate.evaluation_timestamp or aggregate.retrieved_timestamp
    yield RunInfo(
        suite=only(index.tasks),
        time=as_time(as_number(time) or time),
        producer_id=min(index.evaluation_ids, default=None),
        fields={"score": ",".join(sorted(set(main.values())))} if main else {},
        lower_is_better=_lower_is_better(index, main, listed),
    )
    stated, lines = aggregate.detailed_evaluation_results, sum(map(len, index.results.values()))
    if stated and (missing := (stated.total_rows or 0) - lines) > 0:
        message = f"the samples lack {counted(missing, 'line')} that the aggregate counts"
        yield warning("missing-rows", f"{message}, so the run is partial", partial=True)
    with_verdicts = index.made_up_verdicts.isdisjoint(main.items())
    if not with_verdicts:
        yield warning("no-verdicts", _NO_VERDICTS)
    yield from _figures(index, listed)
    generation = listed[0].generation_config if listed else None
    config = generation.generation_args if generation else None
    convert = partial(to_result, main, with_verdicts, config)
    yield Rows.of_groups(index.results.values(), convert, samples)


def _describes(entry: Metric, metric: str, evaluation_name: str) -> bool:
    return entry.evaluation_name == evaluation_name and entry.evaluation_result_id in (None, metric)


def _main_metric(metrics: Mapping[str, str], listed: list[Metric]) -> str:
    """The first metric in the aggregate, or else by name, so that line order is irrelevant."""
    names = sorted(metrics)
    for entry in listed:
        for name in names:
            if _describes(entry, name, metrics[name]):
                return name
    return names[0]


def _lower_is_better(
    index: Index, main: Mapping[str, str], listed: list[Metric]
) -> tuple[str, ...]:
    names = {
        metric
        for entry in listed
        if entry.metric_config.lower_is_better
        for metrics in index.metrics.values()
        for metric, evaluation_name in metrics.items()
        if _describes(entry, metric, evaluation_name)
    }
    return (*names, "score") if names and names.issuperset(main.values()) else tuple(names)


def _figures(index: Index, listed: list[Metric]) -> Iterator[Figure]:
    """The aggregate's figures. The first of each task is a headline."""
    tasks = [_task_of(entry, index) for entry in listed]
    has_several_tasks = len(set(tasks)) > 1
    for number, (task, entry) in enumerate(zip(tasks, listed, strict=True)):
        details, config = entry.score_details, entry.metric_config
        name = entry.evaluation_result_id or config.metric_name or entry.evaluation_name
        is_mean = not has_several_tasks and name in index.metrics.get(task, ())
        error = details.uncertainty.standard_error if details.uncertainty else None
        yield Figure(
            f"{task}/{name}" if has_several_tasks and name != task else name,
            details.score,
            lower_is_better=bool(config.lower_is_better),
            headline=tasks.index(task) == number,
            mean_of=name if is_mean and _MEAN.search(name) else None,
            stderr=error.value if error else None,
        )


def _task_of(entry: Metric, index: Index) -> str:
    """The entry's `evaluation_name`, without any `/FILTER` at its end."""
    name = entry.evaluation_name
    task = name.rpartition("/")[0]
    return task if task in index.tasks and name not in index.tasks else name
