"""From the events of one sample to one result."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from statistics import fmean
from typing import Any

from msgspec import Struct

from evalkit import Case, Check, Result, RowError, RowRef, System, as_text, checked


class Spec(Struct):
    eval_name: str
    run_id: str
    completion_fns: list[str] = []
    created_at: str | None = None
    run_config: dict[str, Any] = {}

    @property
    def eval_class(self) -> str:
        registered = self.run_config.get("eval_spec")
        return str(registered.get("cls")) if isinstance(registered, dict) else ""

    @property
    def is_model_graded(self) -> bool:
        return "modelgraded" in self.eval_class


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


def to_result(spec: Spec | None, system: System, refs: Sequence[RowRef]) -> Result:
    data: defaultdict[str, list[Any]] = defaultdict(list)
    for ref in refs:
        event = ref.load(_event)
        data[event.type].append(event.data)
    matches = data["match"]
    notes = {name: value for noted in data["metrics"] for name, value in noted.items()}
    metrics = _means(data["metrics"])
    score = metrics.get("score", None if matches else metrics.get("accuracy"))
    if matches:
        metrics.setdefault("accuracy", fmean(match.correct for match in matches))

    samplings = data["sampling"]
    reason = None
    if "choice" in notes or (spec and spec.is_model_graded):  # the last is the judge's
        reason = as_text(_only(samplings[-1].sampled)) if samplings[1:] else None
        samplings = samplings[:1]
    prompt = samplings[0].prompt if samplings else None
    usage = [sampling.usage for sampling in samplings if sampling.usage]
    return Result(
        Case(
            id=event.sample_id,
            description=_question(prompt),
            expected=matches[0].expected if matches else None,
        ),
        system,
        id=f"{event.run_id}/{event.sample_id}",
        passed=all(match.correct for match in matches) if matches else None,
        score=metrics["accuracy"] if score is None and matches else score,
        error=_error(data["error"][-1]) if data["error"] and not (matches or metrics) else None,
        reason=reason,
        prompt=prompt,
        output=next((_only(said.sampled) for said in (*samplings[-1:], *matches)), None),
        input_tokens=_total(used.prompt_tokens for used in usage),
        output_tokens=_total(used.completion_tokens for used in usage),
        total_tokens=_total(used.total_tokens for used in usage),
        metrics=metrics,
        checks=[Check("match", match.correct, expected=match.expected) for match in matches],
        metadata={name: value for name, value in notes.items() if name not in metrics}
        | ({"picked": matches[0].picked} if matches else {}),
    )


def _means(events: Iterable[dict[str, Any]]) -> dict[str, float]:
    values: defaultdict[str, list[float]] = defaultdict(list)
    for noted in events:
        for name, value in noted.items():
            if isinstance(value, int | float):
                values[name].append(value)
    return {name: sum(numbers) / len(numbers) for name, numbers in values.items()}


def _error(data: dict[str, Any]) -> str:
    return ": ".join(str(data[name]) for name in ("type", "message") if data.get(name)) or "error"


def _question(prompt: Any) -> str | None:
    """The last message of a chat. A plain prompt starts with what all cases share."""
    last = prompt[-1] if isinstance(prompt, list) and prompt else None
    return as_text(last.get("content")) if isinstance(last, dict) else None


def _only(sampled: Any) -> Any:
    return sampled[0] if isinstance(sampled, list) and len(sampled) == 1 else sampled


def _total(counts: Iterable[float | None]) -> float | None:
    known = [count for count in counts if count is not None]
    return sum(known) if known else None
