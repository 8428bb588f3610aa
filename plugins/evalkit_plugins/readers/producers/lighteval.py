"""LightEval: an output folder with a run for each model and time, or one task's details."""

import re
from collections import defaultdict
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

from msgspec import Struct

from evalkit import (
    Case,
    Figure,
    Record,
    Result,
    Rows,
    RunBreak,
    RunInfo,
    Source,
    System,
    as_time,
    checked,
)
from evalkit_plugins.readers.common import (
    numbers,
    object_or_empty,
    only,
    scored_by,
    unwrapped,
    warning,
)
from evalkit_plugins.readers.producers.claims import LIGHTEVAL_DETAILS
from evalkit_plugins.readers.producers.tables import from_repr

_FILE = re.compile(r"details_(.+)_(\d{4}-\d\d-\d\dT)(\d\d-\d\d-[\d.]+)")
_MODEL = re.compile(r".*/details/(.+)/\d{4}-[^/]+/[^/]+")


class _Doc(Struct):
    query: str
    id: str | None = None
    task_name: str | None = None
    choices: list[Any] | None = None
    gold_index: int | list[int] | None = None


class _Response(Struct):
    input: Any = None
    text: list[Any] | None = None


class _Row(Struct):
    doc: _Doc
    metric: dict[str, Any]
    model_response: _Response


class _Metric(Struct):
    metric_name: str | list[str]
    higher_is_better: bool | dict[str, bool] | None = None
    corpus_level_fn: Any = None


class _Task(Struct):
    metrics: list[_Metric] = []
    metric: list[_Metric | str] = []
    """What early releases call `metrics`. The earliest give only names."""


class _Totals(Struct):
    results: dict[str, dict[str, Any]]
    config_tasks: dict[str, _Task] = {}


def read(source: Source) -> Iterator[Record]:
    runs: defaultdict[Path, list[Source]] = defaultdict(list)
    totals: dict[str, Source] = {}
    if source.is_folder:
        for file in source.files(LIGHTEVAL_DETAILS):
            runs[Path(file.name).parent].append(file)
        for file in source.files("results/**/results_*.json"):
            totals[Path(file.name).relative_to(source.name).as_posix()] = file
    else:
        runs[Path(source.name).parent].append(source)
    for folder, files in runs.items():
        names = [_FILE.fullmatch(file.stem) for file in files]
        tasks = [name[1] if name else file.stem for name, file in zip(names, files, strict=True)]
        in_path = _MODEL.fullmatch(Path(files[0].name).absolute().as_posix())
        model = in_path[1] if in_path else None
        time = names[0] and as_time(names[0][2] + names[0][3].replace("-", ":"))
        yield RunBreak()
        yield RunInfo(suite="+".join(tasks), system=System(model), time=time)
        grades = (row.get("metric", row.get("metrics")) for file in files for row in file.sample)
        yield scored_by(only(object_or_empty(from_repr(own))) for own in grades)
        for task, file in zip(tasks, files, strict=True):
            yield Rows(file.rows().spans(), partial(_result, task), file)
        if own := totals.pop(f"results/{model}/results_{folder.name}.json", None):
            yield from _figures(own.document_as(_Totals))
    if totals:
        message = f"runs that were saved without details are left out, such as {max(totals)}"
        # The last run that was read must not be judged in place of a newer one of its model.
        stem = f"results/{model}/results_"
        is_stale = any(path.startswith(stem) and path > stem + folder.name for path in totals)
        yield warning("no-details", message, partial=is_stale)


def _result(task: str, given: dict[str, Any]) -> Result:
    if "doc" not in given:  # early releases' layout is flat, and up to 0.6 it is all text
        doc, grades = {"query": given["example"]}, from_repr(given["metrics"])
        response = {"input": given["full_prompt"], "text": from_repr(given.get("predictions"))}
        given = {"doc": doc, "metric": grades, "model_response": response}
    row = checked(given, _Row)
    golds = row.doc.gold_index if isinstance(row.doc.gold_index, list) else [row.doc.gold_index]
    expected = [choice for n, choice in enumerate(row.doc.choices or ()) if n in golds]
    case = Case(row.doc.id, row.doc.query, task=row.doc.task_name or task, id_is_position=True)
    case.expected = unwrapped(expected)
    metrics = numbers({n: float(v) if type(v) is bool else v for n, v in row.metric.items()})
    return Result(
        case,
        score=metrics.get(only(row.metric) or ""),
        prompt=row.model_response.input,
        output=unwrapped(row.model_response.text),
        metrics=metrics,
    )


def _figures(totals: _Totals) -> Iterator[Record]:
    """`all` is the mean of the tasks' figures, and so of the rows only if there is one task."""
    higher: dict[str, bool | None] = {}
    means: set[str] = set()
    listed = (m for task in totals.config_tasks.values() for m in task.metrics or task.metric)
    for metric in listed:
        if not isinstance(metric, _Metric):
            continue
        names = [metric.metric_name] if isinstance(metric.metric_name, str) else metric.metric_name
        better = metric.higher_is_better
        for name in names:
            higher[name] = better.get(name) if isinstance(better, dict) else better
        if metric.corpus_level_fn == "mean":
            means.update(names)
    lower = tuple(name for name, better in higher.items() if better is False)
    are_all_lower = lower and len(lower) == len(higher)
    yield RunInfo(lower_is_better=(*lower, "score") if are_all_lower else lower)
    is_one_task = len(totals.results.keys() - {"all"}) == 1
    for task, given in totals.results.items():
        if is_one_task and task != "all":  # `all` has the same figures
            continue
        values = numbers(given)
        for number, name in enumerate(n for n in values if not n.endswith("_stderr")):
            yield Figure(
                name if task == "all" else f"{task}/{name}",
                values[name],
                lower_is_better=None if higher.get(name) is None else name in lower,
                headline=number == 0 and (is_one_task or task != "all"),
                mean_of=name if is_one_task and name in means else None,
                stderr=values.get(f"{name}_stderr"),
            )
