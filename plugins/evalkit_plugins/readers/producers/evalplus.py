"""EvalPlus: `eval_results.json`, with each sample's status on the base and the extra tests."""

from collections.abc import Iterator
from itertools import zip_longest
from typing import Any

from msgspec import Struct

from evalkit import (
    Case,
    Figure,
    Record,
    Result,
    RowError,
    RunInfo,
    Source,
    as_time,
    checked,
    load_json,
)

_PASSED = ("pass", "success")


class _Sample(Struct):
    base_status: str
    plus_status: str | None = None
    solution: str | None = None


class _EarlyTask(Struct):
    """A task in the early layout, which lists each sample's status and details."""

    base: list[tuple[str, Any]]
    plus: list[tuple[str, Any]] = []


class _Summary(Struct):
    date: str | None = None
    pass_at_k: dict[str, dict[str, float]] = {}


def read(source: Source) -> Iterator[Record]:
    tasks, summary = source.document().get("eval"), source.document_as(_Summary)
    if not isinstance(tasks, dict):
        raise RowError("expected an object of tasks in `eval`", field=("eval",))
    dataset = next(iter(tasks), "").rpartition("/")[0]  # as in HumanEval/0
    yield RunInfo(suite=dataset or None, time=as_time(summary.date))
    for name, task in tasks.items():
        try:
            yield from (_result(name, sample) for sample in _samples(load_json(task)))
        except RowError as fault:
            yield RowError(fault.message, field=("eval", name, *fault.field))
    main = "plus" if "plus" in summary.pass_at_k else "base"
    for tests, rates in summary.pass_at_k.items():
        for name, value in rates.items():
            mean_of = tests if name == "pass@1" else None
            yield Figure(f"{tests}/{name}", value, headline=mean_of == main, mean_of=mean_of)


def _samples(task: Any) -> list[_Sample]:
    if not isinstance(task, dict):
        return checked(task, list[_Sample])
    early = checked(task, _EarlyTask)
    pairs = zip_longest(early.base, early.plus[: len(early.base)])
    return [_Sample(base[0], plus[0] if plus else None) for base, plus in pairs]


def _result(name: str, sample: _Sample) -> Result:
    """To pass `plus`, a sample must pass the base tests too. Running out of time fails."""
    passed = sample.base_status in _PASSED
    metrics = {"base": float(passed)}
    reason = None if passed else f"base tests: {sample.base_status}"
    if sample.plus_status is not None:
        if passed and sample.plus_status not in _PASSED:
            passed, reason = False, f"extra tests: {sample.plus_status}"
        metrics["plus"] = float(passed)
    return Result(Case(name), passed=passed, reason=reason, output=sample.solution, metrics=metrics)
