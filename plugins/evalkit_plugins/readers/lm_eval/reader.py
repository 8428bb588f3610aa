"""Reads one task or all the tasks of a run, and names their metrics."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

from evalkit import (
    JsonRows,
    Record,
    RowError,
    RowRef,
    Rows,
    RunInfo,
    Source,
    as_time,
    brief,
    counted,
)
from evalkit_plugins.readers.common import warning
from evalkit_plugins.readers.lm_eval import files
from evalkit_plugins.readers.lm_eval.samples import Key, Task, is_score, parse
from evalkit_plugins.readers.lm_eval.summary import Summary, TaskConfig

_NAME_WIDTH = 80


class _Samples(NamedTuple):
    task: str | None
    rows: JsonRows
    companion: Source | None = None


def read(source: Source) -> Iterator[Record]:
    if files.is_results(source):
        summary = source.document_as(Summary)
        if not (tasks := list(_tasks_of(source))):
            hint = "Run lm-eval with --log_samples, or remove this file to read the older runs."
            raise RowError("this run has no samples files", hint=hint)
        found = {samples.task for samples in tasks}
        if missing := summary.configs.keys() - summary.groups().keys() - found:
            message = f"the run is partial: there are no samples of {_listed(missing)}"
            yield warning("missing-samples", message, partial=True)
    else:
        results = files.results_of(source)
        summary = results.document_as(Summary) if results else Summary()
        tasks = [_Samples(files.task_of(source, results), source.rows())]
    names = {samples.task for samples in tasks if samples.task}
    stamp = re.sub(r"(T\d\d)-(\d\d)-", r"\1:\2:", files.stamp_of(source) or "")
    yield RunInfo(
        suite=_suite(summary, names),
        time=as_time(summary.date) or as_time(stamp),
        producer_version=summary.lm_eval_version,
        system=summary.system(files.model_of(source)),
    )
    if limited := set(filter(summary.is_limited, names)):
        message = f"lm-eval was told to run only some of the documents of {_listed(limited)}"
        yield warning("limited", message)
    if len(tasks) == 1:
        yield from _read_task(tasks[0], summary, groups=None)
        return
    groups = {group: members for group, members in summary.groups().items() if members <= names}
    pooled = {group: set(summary.pooled_figures(group, groups[group])) for group in groups}
    # The outermost groups that have figures give the headlines, in place of their tasks.
    scored = {group: members for group, members in groups.items() if summary.values(group)}
    for group, members in scored.items():
        is_inner = any(members < others for others in scored.values())
        headline = None if is_inner else summary.first_figure(group)
        yield from summary.figures(group, f"{group}/", pooled[group], headline)
    for samples in tasks:
        own = {group: pooled[group] for group in groups if samples.task in groups[group]}
        yield from _read_task(samples, summary, own)


def _tasks_of(results: Source) -> Iterator[_Samples]:
    inline = results.document().get("samples")  # as `simple_evaluate` returns them
    if inline and isinstance(inline, dict):
        yield from (_Samples(task, results.array("samples", task)) for task in inline)
        return
    for task, name in files.samples_of(results).items():
        if (companion := results.companion(name)) and companion.head.strip():
            yield _Samples(task, companion.rows(), companion)


def _listed(tasks: set[str], separator: str = ", ") -> str:
    return brief(separator.join(sorted(tasks)), _NAME_WIDTH)


def _suite(summary: Summary, tasks: set[str]) -> str:
    """The tasks, with each complete group in place of its members."""
    names = set(tasks)
    for group, members in sorted(summary.groups().items(), key=lambda item: -len(item[1])):
        if len(members) > 1 and members <= names:
            names = names - members | {group}
    return _listed(names, "+")


def _read_task(
    samples: _Samples, summary: Summary, groups: dict[str, set[str]] | None
) -> Iterator[Record]:
    """`groups` has the pooled metrics of each of the task's groups. It is None for a lone task."""
    by_id: defaultdict[object, list[RowRef]] = defaultdict(list)
    for ref, key in samples.rows.index(Key):
        by_id[key.doc_id if key else ref].append(ref)
    documents = list(by_id.values())
    task = samples.task or ""
    config = summary.configs.get(task, TaskConfig())
    filters = _filters(config, max(map(len, documents), default=1), bool(summary.configs))
    scores = _scores(documents, filters, config)

    prefix = "" if groups is None else f"{task}/"
    stored_names = {name: [prefix + name] for name in scores}
    for group, pooled in (groups or {}).items():
        for name in pooled & scores.keys():
            stored_names[name].append(f"{group}/{name}")
    lower = [name for name, metric in scores.items() if summary.is_lower_better(task, metric)]
    # The tasks of a run share one score, so it can have only one direction.
    main = next((name for name in scores if groups is None or name not in lower), None)
    stored_lower = [stored for name in lower for stored in stored_names[name]]
    if main in lower:
        stored_lower.append("score")
    fields = {f"{prefix}score": main} if main else {}
    yield RunInfo(fields=fields, lower_is_better=tuple(stored_lower))
    means = [name for name, metric in scores.items() if config.is_averaged(metric)]
    headline = summary.first_figure(task)
    if any(headline in summary.values(group) for group in groups or ()):
        headline = None
    yield from summary.figures(task, prefix, means, headline)
    yield from _missing_lines(task, documents, summary.documents(task), len(filters))
    convert = Task(samples.task, filters, stored_names, main, prefix).to_result
    yield Rows.of_groups(documents, convert, samples.companion)


def _filters(config: TaskConfig, lines_of_a_document: int, has_configs: bool) -> list[str]:
    """The names of the task's filters, which are made up if no results file gives them."""
    if config.filter_list:
        return [entry.name for entry in config.filter_list]
    if has_configs or lines_of_a_document == 1:
        return ["none"]
    return [f"filter-{number + 1}" for number in range(lines_of_a_document)]


def _scores(
    documents: Sequence[Sequence[RowRef]], filters: Sequence[str], config: TaskConfig
) -> dict[str, str]:
    """The metric of each `<metric>,<filter>` that scores a document, with the main one first."""
    listed: list[Any] = [entry.metric for entry in config.metric_list or ()]
    for refs in documents:
        with suppress(RowError):  # it is reported when the document is converted
            scores = {}
            for ref, default in zip(refs, filters, strict=False):
                line, values = ref.load(parse)
                for metric in sorted(values, key=lambda name: [*listed, name].index(name)):
                    # Text cannot be averaged, so converting the document will refuse it.
                    is_bad_score = isinstance(values[metric], str) and config.is_averaged(metric)
                    if is_bad_score or is_score(metric, values[metric]):
                        scores[f"{metric},{line.filter or default}"] = metric
            return scores
    return {}


def _missing_lines(
    task: str, documents: Sequence[Sequence[RowRef]], planned: int | None, filters: int
) -> Iterator[RunInfo]:
    found, expected = sum(map(len, documents)), (planned or len(documents)) * filters
    if found < expected:
        message = (
            f"the run is partial: {task or 'the task'} has {counted(found, 'line')} "
            f"of {expected:,}, so its means may differ from lm-eval's"
        )
        yield warning("missing-samples", message, partial=True)
