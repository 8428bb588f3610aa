"""One run from a samples file and its aggregate."""

import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from datetime import datetime
from functools import partial
from typing import Any

from evalkit import (
    Case,
    Figure,
    Notice,
    Record,
    Result,
    RowError,
    Rows,
    RunInfo,
    Source,
    System,
    as_time,
    checked,
    counted,
)
from evalkit_plugins.readers.every_eval_ever.joining import JOINED, Index, Joined
from evalkit_plugins.readers.every_eval_ever.schema import Aggregate, Line, Metric, Tokens

_MEAN = re.compile(r"(^|:)(accuracy|mean|acc|acc_norm|(quasi_)?exact_match|f1_score)(:|$)")
"""The format does not say how a figure was computed, but these metrics are plain means."""
_NO_VERDICTS = Notice(
    "no-verdicts",
    "is_correct was left out: the converter derived it from scores that are not all 0 or 1, "
    "such as means over epochs",
)


def read_run(samples: Source, beside: Source | None) -> Iterator[Record]:
    aggregate = _aggregate(beside) if beside else Aggregate()
    try:
        index = Index(samples.rows().spans())
    except RowError as fault:
        raise samples.error(fault) from None
    listed = aggregate.evaluation_results
    main = {task: _main_metric(metrics, listed) for task, metrics in index.metrics.items()}
    with_verdicts = not index.is_converted or set(index.scores(main)) <= {0, 1, None}
    stated = aggregate.detailed_evaluation_results
    missing = (stated.total_rows or 0) - index.lines if stated else 0
    yield RunInfo(
        suite=min(index.tasks) if len(index.tasks) == 1 else None,
        time=_time(aggregate.evaluation_timestamp) or _time(aggregate.retrieved_timestamp),
        producer_id=min(index.evaluation_ids, default=None),
        partial=missing > 0,
        fields={"score": ",".join(sorted(set(main.values())))} if main else {},
        lower_is_better=_lower_is_better(index, main, listed),
        notices=(*_gaps(missing), *([] if with_verdicts else [_NO_VERDICTS])),
    )
    yield from _figures(index, listed)
    generation = listed[0].generation_config if listed else None
    convert = partial(_result, generation.generation_args if generation else None)
    yield Rows(index.spans(main, with_verdicts=with_verdicts), convert, samples)


def _aggregate(source: Source) -> Aggregate:
    try:
        return checked(next(iter(source.rows()), None), Aggregate)
    except RowError as fault:
        fault.at = source.start if fault.at is None else fault.at
        raise source.error(fault) from None


def _describes(entry: Metric, metric: str, evaluation_name: str) -> bool:
    return entry.evaluation_name == evaluation_name and entry.evaluation_result_id in (None, metric)


def _main_metric(metrics: Mapping[str, str], listed: list[Metric]) -> str:
    """The first that the aggregate lists, or else the first by name, whatever the lines' order."""
    names = sorted(metrics)
    return next(
        (n for entry in listed for n in names if _describes(entry, n, metrics[n])), names[0]
    )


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


def _gaps(missing: int) -> Iterator[Notice]:
    if missing > 0:
        message = f"the samples lack {counted(missing, 'line')} that the aggregate counts"
        yield Notice("missing-rows", f"{message}, so the run is partial")


def _figures(index: Index, listed: list[Metric]) -> Iterator[Figure]:
    """The first of each task is its headline."""
    tasks = [_task_of(entry, index) for entry in listed]
    for number, (task, entry) in enumerate(zip(tasks, listed, strict=True)):
        details, config = entry.score_details, entry.metric_config
        name = entry.evaluation_result_id or config.metric_name or entry.evaluation_name
        is_one_of_several = len(set(tasks)) > 1
        is_mean = not is_one_of_several and name in index.metrics.get(task, ())
        error = details.uncertainty.standard_error if details.uncertainty else None
        if details.score is not None:
            yield Figure(
                f"{task}/{name}" if is_one_of_several and name != task else name,
                details.score,
                lower_is_better=bool(config.lower_is_better),
                headline=tasks.index(task) == number,
                mean_of=name if is_mean and _MEAN.search(name) else None,
                stderr=error.value if error else None,
            )


def _task_of(entry: Metric, index: Index) -> str:
    """An `evaluation_name` may end in a filter."""
    name = entry.evaluation_name
    task = name.rpartition("/")[0]
    return task if task in index.tasks and name not in index.tasks else name


def _time(value: str | float | None) -> datetime | None:
    with suppress(ValueError):
        value = value and float(value)
    return as_time(value)


def _result(config: dict[str, Any] | None, row: dict[str, Any]) -> Result:
    line, joined = checked(row, Line), Joined(*row[JOINED])
    tokens, times = line.token_usage or Tokens(), line.performance
    sample_id, epoch = str(line.sample_id), str((line.metadata or {}).get("epoch"))
    # Converted from Inspect, `latency_ms` can be far below the time that generating took.
    durations = (times.latency_ms, times.generation_time_ms) if times else ()
    return Result(
        case=Case(
            id=sample_id,
            id_is_position=sample_id.isdigit(),
            task=joined.task,
            input=line.input.raw or None,
            expected=line.input.reference or None,
        ),
        system=System(line.model_id, provider=line.model_id, config=config),
        passed=joined.passed,
        score=joined.score,
        error=joined.error,
        metrics=joined.metrics,
        prompt=line.input.formatted,
        output=_output(line),
        latency_ms=max((taken for taken in durations if taken is not None), default=None),
        input_tokens=tokens.input_tokens,
        output_tokens=tokens.output_tokens,
        total_tokens=tokens.total_tokens,
        trial=int(epoch) - 1 if epoch.isdecimal() else None,
    )


def _output(line: Line) -> Any:
    if raw := line.output and line.output.raw:
        return raw[0] if isinstance(raw, list) and len(raw) == 1 else raw
    said = [m.content for m in line.messages or line.interactions or () if m.role == "assistant"]
    return said[-1] if said else None
