"""Terminal-Bench before Harbor: a run's `results.json`, with the `run_metadata.json` beside it."""

from collections.abc import Iterator
from typing import Any

from msgspec import Struct

from evalkit import (
    Case,
    Check,
    Figure,
    Record,
    Result,
    RowError,
    Rows,
    RunInfo,
    Source,
    as_time,
    checked,
)
from evalkit_plugins.readers.common import agent_system, elapsed_ms


class _Outcome(Struct):
    is_resolved: bool | None


class _Trial(_Outcome):
    task_id: str
    id: str | None = None
    instruction: str | None = None
    failure_mode: str | None = None
    parser_results: dict[str, str] | None = None
    total_input_tokens: int | None = None
    total_output_tokens: int | None = None
    agent_started_at: str | None = None
    agent_ended_at: str | None = None


class _Totals(Struct):
    accuracy: float | None = None
    pass_at_k: dict[str, float | None] = {}


class _Metadata(Struct):
    agent_name: str | None = None
    model_name: str | None = None
    dataset_name: str | None = None
    dataset_size: int | None = None
    n_attempts: int = 1
    start_time: str | None = None
    end_time: str | None = None


def read(source: Source) -> Iterator[Record]:
    file = source.companion("results.json") if source.is_folder else source
    if not file:
        raise RowError("the folder has no results.json, so the run did not finish")
    trials, totals = file.array("results"), file.document_as(_Totals)
    verdicts = [row and row.is_resolved for _, row in trials.index(_Outcome)]
    yield RunInfo(suite="terminal-bench")
    if file.file_name.startswith("results.") and (beside := source.companion("run_metadata.json")):
        run = beside.document_as(_Metadata)
        # A run that was resumed has no `end_time`, even once it is complete.
        is_short = not run.dataset_size or len(verdicts) < run.dataset_size * run.n_attempts
        yield RunInfo(
            suite=run.dataset_name,
            system=agent_system(run.agent_name, run.model_name),
            time=as_time(run.start_time),
            partial=bool(run.start_time and not run.end_time and is_short),
        )
    yield Rows(trials.spans(), _result, file)
    mean_of = None if None in verdicts else "passed"  # `accuracy` counts untested trials as failed
    yield Figure("accuracy", totals.accuracy, headline=True, mean_of=mean_of)
    yield from (Figure(f"pass@{k}", value) for k, value in totals.pass_at_k.items())


def _result(given: dict[str, Any]) -> Result:
    trial = checked(given, _Trial)
    failure = None if trial.failure_mode in ("unset", "none") else trial.failure_mode
    tests = trial.parser_results or {}
    return Result(
        Case(trial.task_id, trial.instruction),
        passed=trial.is_resolved,
        error=(failure or "the tests gave no result") if trial.is_resolved is None else None,
        reason=failure,
        checks=[Check(name, status == "passed") for name, status in tests.items()],
        latency_ms=elapsed_ms(trial.agent_started_at, trial.agent_ended_at),
        input_tokens=trial.total_input_tokens,
        output_tokens=trial.total_output_tokens,
        id=trial.id,
    )
