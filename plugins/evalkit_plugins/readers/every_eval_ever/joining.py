"""Joins the lines of one result. There is a line for each metric, and they may be far apart.

A first pass keeps only the scores. The second decodes one line of each result, for its text.
"""

import json
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping
from functools import partial
from math import isfinite
from typing import Any, NamedTuple

from evalkit import Place, RowError, Span, checked, decode_json, located_rows
from evalkit_plugins.readers.every_eval_ever.schema import Line

JOINED = "evalkit:joined"
"""The key under which one line of each result gets the `Joined` grades of all its lines."""


class Grade(NamedTuple):
    """What is kept of a line."""

    span: int
    place: Place
    score: float | None
    is_correct: bool | None
    error: str | None

    @property
    def is_scored(self) -> bool:
        return self.score is not None and not self.error


class Joined(NamedTuple):
    task: str
    passed: bool | None
    score: float | None
    error: str | None
    metrics: dict[str, float | None]


class _JoinedSpan(NamedTuple):
    lines: Span
    chosen: dict[Place, Joined | RowError]

    def rows(self) -> Iterator[tuple[Place, Any]]:
        for place, text in self.lines.rows():
            if isinstance(joined := self.chosen.get(place), Joined):
                yield place, decode_json(text) | {JOINED: joined}
            elif joined:
                yield place, joined


class Index:
    """The grades in some spans of lines, by result and then by metric."""

    def __init__(self, spans: Iterable[Span]) -> None:
        self.lines = 0
        self.evaluation_ids: set[str] = set()
        self.tasks: set[str] = set()
        self.metrics: defaultdict[str, dict[str, str]] = defaultdict(dict)
        """For each task, the names of its metrics, each with its `evaluation_name`."""
        self.is_converted = False
        """Whether the lines come from a framework that has no verdicts."""
        self._spans = list(spans)
        self._faults: list[tuple[int, Place, RowError]] = []
        self._results: defaultdict[tuple[Any, ...], dict[str, Grade]] = defaultdict(dict)
        self._repeats: Counter[tuple[Any, ...]] = Counter()
        for number, span in enumerate(self._spans):
            for place, line in located_rows([span], partial(checked, schema=Line)):
                self.lines += 1
                if isinstance(line, RowError):
                    self._faults.append((number, place, line))
                else:
                    self._add(line, number, place)

    def _add(self, line: Line, span: int, place: Place) -> None:
        notes = line.metadata or {}
        task, metric = _task_and_metric(line)
        self.tasks.add(task)
        self.evaluation_ids.add(line.evaluation_id)
        self.is_converted |= "epoch" in notes or "lm_eval_metrics" in notes
        score, is_correct = line.evaluation.score, line.evaluation.is_correct
        if _has_placeholder_score(line):
            score = is_correct = None
        elif not line.error:
            self.metrics[task][metric] = line.evaluation_name
        score = float(score) if score is not None and isfinite(score) else None
        key = (task, line.evaluation_id, line.model_id, line.sample_id, str(notes.get("epoch")))
        repeat = 0
        if metric in self._results[*key, 0]:  # a further trial, in a file that has no epochs
            repeat = self._repeats[*key, metric] = self._repeats[*key, metric] + 1
        self._results[*key, repeat][metric] = Grade(span, place, score, is_correct, line.error)

    def scores(self, main: Mapping[str, str]) -> Iterator[float | None]:
        for (task, *_), grades in self._results.items():
            if (grade := grades.get(main.get(task, ""))) and not grade.error:
                yield grade.score

    def spans(self, main: Mapping[str, str], *, with_verdicts: bool) -> Iterator[Span]:
        """One row for each result. `main` names each task's main metric."""
        chosen: list[dict[Place, Joined | RowError]] = [{} for _ in self._spans]
        for span, place, fault in self._faults:
            chosen[span][place] = fault
        for (task, *_), grades in self._results.items():
            lead = grades.get(main.get(task, ""))
            line = lead or grades[min(grades)]
            chosen[line.span][line.place] = Joined(
                task,
                passed=lead.is_correct if lead and with_verdicts else None,
                score=lead.score if lead else None,
                error=min(filter(None, (grade.error for grade in grades.values())), default=None),
                metrics={n: g.score for n, g in sorted(grades.items()) if g.is_scored},
            )
        return map(_JoinedSpan, self._spans, chosen)


def _has_placeholder_score(line: Line) -> bool:
    """The converter from lm-eval writes 0 for a metric of the whole corpus, such as BLEU."""
    noted = (line.metadata or {}).get("lm_eval_metrics")
    try:
        values = json.loads(noted) if isinstance(noted, str) else noted
    except (ValueError, RecursionError):
        return False
    if not isinstance(values, dict):
        return False
    metric = (line.evaluation_result_id or "").partition(":")[0]
    candidates = [values[metric]] if metric in values else values.values()
    return not any(isinstance(value, int | float) for value in candidates)


def _task_and_metric(line: Line) -> tuple[str, str]:
    """An `evaluation_name` may end in a filter, which belongs to the metric."""
    task, slash, suffix = line.evaluation_name.rpartition("/")
    metric = line.evaluation_result_id or ""
    if slash and (suffix == (line.metadata or {}).get("filter") or metric.endswith(f":{suffix}")):
        return task, metric or suffix
    return line.evaluation_name, metric or "score"
