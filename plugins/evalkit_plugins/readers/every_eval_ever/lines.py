"""Joins the lines of one result. There is a line for each metric, and they may be far apart."""

import json
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any

from evalkit import Case, JsonRows, Result, RowRef, System, checked
from evalkit_plugins.readers.common import as_number, unwrapped
from evalkit_plugins.readers.every_eval_ever.schema import Grade, Line, Tokens


class Index:
    """A first pass over the lines, which groups them by result and finds the tasks and metrics."""

    def __init__(self, rows: JsonRows) -> None:
        self.results: defaultdict[object, list[RowRef]] = defaultdict(list)
        self.evaluation_ids: set[str] = set()
        self.tasks: set[str] = set()
        self.metrics: defaultdict[str, dict[str, str]] = defaultdict(dict)
        """For each task, the names of its metrics, each with its `evaluation_name`."""
        self.made_up_verdicts: set[tuple[str, str]] = set()
        """The tasks and metrics whose `is_correct` a converter derived from a fraction."""
        seen: Counter[object] = Counter()
        for ref, line in rows.index(Grade):
            if line is None:
                self.results[ref].append(ref)  # converting it says what is wrong
                continue
            task, metric = _task_and_metric(line)
            self.tasks.add(task)
            self.evaluation_ids.add(line.evaluation_id)
            notes = line.metadata or {}
            if not (line.error or _has_placeholder_score(line)):
                self.metrics[task][metric] = line.evaluation_name
                is_converted = "epoch" in notes or "lm_eval_metrics" in notes
                if is_converted and _score(line) not in (0, 1, None):
                    self.made_up_verdicts.add((task, metric))
            key = task, line.evaluation_id, line.model_id, line.sample_id, str(notes.get("epoch"))
            self.results[key, seen[key, metric]].append(ref)  # a repeat is a further trial
            seen[key, metric] += 1


def to_result(
    main: Mapping[str, str],
    with_verdicts: bool,
    config: dict[str, Any] | None,
    refs: Sequence[RowRef],
) -> Result:
    """`main` names each task's main metric."""
    lines = [ref.load(partial(checked, schema=Line)) for ref in refs]
    by_metric = {_task_and_metric(line)[1]: line for line in lines}
    scores = {
        name: _score(by_metric[name]) for name in sorted(by_metric) if not by_metric[name].error
    }
    task, _ = _task_and_metric(lines[0])
    main_line = by_metric.get(main.get(task, ""))
    line = main_line or by_metric[min(by_metric)]
    has_verdict = main_line and with_verdicts and not _has_placeholder_score(line)
    tokens, times = line.token_usage or Tokens(), line.performance
    sample_id, epoch = str(line.sample_id), str((line.metadata or {}).get("epoch"))
    # Converted from Inspect, `latency_ms` can be far below the time that generating took.
    durations = (times.latency_ms, times.generation_time_ms) if times else ()
    return Result(
        case=Case(
            id=sample_id,
            id_is_position=sample_id.isdigit(),
            task=task,
            input=line.input.raw or None,
            expected=line.input.reference or None,
        ),
        system=System(line.model_id, provider=line.model_id, config=config),
        passed=line.evaluation.is_correct if has_verdict else None,
        score=_score(line) if main_line else None,
        error=min((each.error for each in lines if each.error), default=None),
        metrics={name: score for name, score in scores.items() if score is not None},
        prompt=line.input.formatted,
        output=_output(line),
        latency_ms=max((taken for taken in durations if taken is not None), default=None),
        input_tokens=tokens.input_tokens,
        output_tokens=tokens.output_tokens,
        total_tokens=tokens.total_tokens,
        trial=int(epoch) - 1 if epoch.isdecimal() else None,
    )


def _score(line: Grade) -> float | None:
    return None if _has_placeholder_score(line) else as_number(line.evaluation.score)


def _has_placeholder_score(line: Grade) -> bool:
    """The converter from lm-eval writes 0 for a metric of the whole corpus, such as BLEU."""
    if line.evaluation.score:
        return False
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


def _task_and_metric(line: Grade) -> tuple[str, str]:
    """An `evaluation_name` may end in a filter, which belongs to the metric."""
    task, slash, suffix = line.evaluation_name.rpartition("/")
    metric = line.evaluation_result_id or ""
    if slash and (suffix == (line.metadata or {}).get("filter") or metric.endswith(f":{suffix}")):
        return task, metric or suffix
    return line.evaluation_name, metric or "score"


def _output(line: Line) -> Any:
    if raw := line.output and line.output.raw:
        return unwrapped(raw)
    said = [m.content for m in line.messages or line.interactions or () if m.role == "assistant"]
    return said[-1] if said else None
