"""Sorts a log's lines into runs and samples, since threads interleave them, and reads each."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import partial
from statistics import fmean
from typing import Any

from attrs import Factory, define
from msgspec import Struct

from evalkit import (
    Case,
    Check,
    Figure,
    Record,
    Result,
    RowError,
    RowRef,
    Rows,
    RunBreak,
    RunInfo,
    Source,
    System,
    as_text,
    as_time,
    checked,
)
from evalkit_plugins.readers.common import means_by_name, nested, numbers, total, unwrapped, warning

_AVERAGING_EVALS = ("evals.elsuite.basic.", "evals.elsuite.modelgraded.", "evals.elsuite.translate")
_MEANS = ("accuracy", "score", "f1_score", "metascore")
_HIGHER_IS_BETTER = ("sacrebleu_score", *_MEANS)
_STANDARD_ERROR = "boostrap_std"  # so spelt by the producer


class Spec(Struct):
    eval_name: str
    run_id: str
    completion_fns: list[str] = []
    model_name: str | None = None
    """The earliest releases have this in place of `completion_fns`."""
    created_at: str | None = None
    run_config: dict[str, Any] = {}

    @property
    def eval_class(self) -> str:
        return str(nested(self.run_config, "eval_spec", "cls") or "")


class Line(Struct, gc=False):
    """The fields that say which run and sample a line belongs to."""

    spec: Spec | None = None
    final_report: Any = None
    run_id: str | None = None
    sample_id: str | None = None


class _Event(Struct):
    run_id: str
    sample_id: str
    type: str
    data: Any = None


class _Usage(Struct):
    prompt_tokens: float | None = None
    completion_tokens: float | None = None
    total_tokens: float | None = None


class _Sampling(Struct):
    prompt: Any = None
    sampled: Any = None
    usage: _Usage | None = None


class _Match(Struct):
    correct: bool
    expected: Any = None
    picked: Any = None
    sampled: Any = None


_DATA: dict[str, type] = {"sampling": _Sampling, "match": _Match, "metrics": dict, "error": dict}


def _event(row: dict[str, Any]) -> _Event:
    checked(row, Line)
    event = checked(row, _Event)
    if schema := _DATA.get(event.type):
        try:
            event.data = checked(event.data, schema)
        except RowError as fault:
            raise RowError(f"in `data`, {fault.message}", field=("data", *fault.field)) from None
    return event


def _result(spec: Spec | None, system: System, refs: Sequence[RowRef]) -> Result:
    """One sample's result, from all of its events."""
    data: defaultdict[str, list[Any]] = defaultdict(list)
    for ref in refs:
        event = ref.load(_event)
        data[event.type].append(event.data)
    matches = data["match"]
    notes = {name: value for noted in data["metrics"] for name, value in noted.items()}
    metrics = means_by_name(item for noted in data["metrics"] for item in noted.items())
    if matches:
        metrics.setdefault("accuracy", fmean(match.correct for match in matches))

    samplings = data["sampling"]
    reason = None
    is_model_graded = "choice" in notes or (spec and "modelgraded" in spec.eval_class)
    if is_model_graded and len(samplings) > 1:  # the system answers first, and the judge last
        reason = as_text(unwrapped(samplings[-1].sampled))
        samplings = samplings[:1]
    prompt = samplings[0].prompt if samplings else None
    output = None
    if samplings:
        output = unwrapped(samplings[-1].sampled)
    elif matches:
        output = unwrapped(matches[0].sampled)
    usage = [sampling.usage for sampling in samplings if sampling.usage]
    metadata = {name: value for name, value in notes.items() if name not in metrics}
    if matches:
        metadata["picked"] = matches[0].picked
    return Result(
        Case(
            id=event.sample_id,
            description=_question(prompt),
            expected=matches[0].expected if matches else None,
        ),
        system,
        id=f"{event.run_id}/{event.sample_id}",
        passed=all(match.correct for match in matches) if matches else None,
        score=metrics.get("score", metrics.get("accuracy")),
        error=_error(data["error"][-1]) if data["error"] and not (matches or metrics) else None,
        reason=reason,
        prompt=prompt,
        output=output,
        input_tokens=total(used.prompt_tokens for used in usage),
        output_tokens=total(used.completion_tokens for used in usage),
        total_tokens=total(used.total_tokens for used in usage),
        metrics=metrics,
        checks=[Check("match", match.correct, expected=match.expected) for match in matches],
        metadata=metadata,
    )


def _error(data: dict[str, Any]) -> str:
    return ": ".join(str(data[name]) for name in ("type", "message") if data.get(name)) or "error"


def _question(prompt: Any) -> str | None:
    """The last message of a chat. None for a plain prompt, which starts alike for all cases."""
    last = prompt[-1] if isinstance(prompt, list) and prompt else None
    return as_text(nested(last, "content"))


@define
class _Run:
    spec: Spec | None = None
    report: Any = None
    samples: defaultdict[object, list[RowRef]] = Factory(lambda: defaultdict(list))


def read(source: Source) -> Iterator[Record]:
    runs: defaultdict[str | None, _Run] = defaultdict(_Run)
    current = None
    for ref, line in source.rows().index(Line):
        if line and line.spec:
            current = line.spec.run_id
            runs[current].spec = line.spec
        elif line and line.final_report is not None:
            runs[line.run_id or current].report = line.final_report
        elif line and line.sample_id is not None:
            runs[line.run_id or current].samples[line.sample_id].append(ref)
        else:
            runs[current].samples[ref].append(ref)  # converting it says what is wrong
    for run in runs.values():
        yield RunBreak()
        if spec := run.spec:
            time = as_time(spec.created_at)
            yield RunInfo(suite=spec.eval_name, time=time, producer_id=spec.run_id)
        if run.report is None:
            message = "the run is partial: the log has no final report, so the eval did not finish"
            yield warning("unfinished", message, partial=True)
        elif isinstance(run.report, dict):
            yield from _figures(run.report, spec.eval_class if spec else "")
        system = System(next(iter(spec.completion_fns), spec.model_name) if spec else None)
        yield Rows.of_groups(run.samples.values(), partial(_result, spec, system))


def _figures(report: dict[str, Any], eval_class: str) -> Iterator[Figure]:
    """The final report's numbers. A log gives no directions, so only built-in metrics have one."""
    values = numbers(report)
    stderr = values.pop(_STANDARD_ERROR, None)
    names = [name for name in values if not name.startswith("usage_")]
    headline = next((name for name in (*_HIGHER_IS_BETTER, *names) if name in names), None)
    for name in names:
        yield Figure(
            name,
            values[name],
            lower_is_better=False if name in _HIGHER_IS_BETTER else None,
            headline=name == headline,
            mean_of=name if name in _MEANS and eval_class.startswith(_AVERAGING_EVALS) else None,
            stderr=stderr if name == "accuracy" else None,
        )
