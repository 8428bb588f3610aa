"""Harbor: a job's folder, which has the totals in `result.json` and a folder for each trial."""

from collections.abc import Collection, Iterator
from typing import Any

from msgspec import Struct

from evalkit import Case, Figure, Record, Result, RowError, RunInfo, Source, System, as_time
from evalkit_plugins.readers.common import agent_system, elapsed_ms, numbers, only, scored_by, total


class _Model(Struct):
    name: str


class _Agent(Struct):
    name: str
    model_info: _Model | None = None


class _Usage(Struct):
    n_input_tokens: int | None = None
    n_output_tokens: int | None = None
    cost_usd: float | None = None


class _Step(Struct, kw_only=True):
    agent_result: _Usage | None = None


class _Rewards(Struct):
    rewards: dict[str, float | None] | None = None


class _Exception(Struct):
    exception_type: str
    exception_message: str = ""


class _Period(Struct):
    started_at: str | None = None
    finished_at: str | None = None


class _Trial(_Step, kw_only=True):
    task_name: str
    agent_info: _Agent
    id: str | None = None
    source: str | None = None
    started_at: str | None = None
    step_results: list[_Step] | None = None
    verifier_result: _Rewards | None = None
    reward_valid: bool | None = None
    exception_info: _Exception | None = None
    agent_execution: _Period | None = None


class _Eval(Struct):
    metrics: list[dict[str, Any]] = []
    pass_at_k: dict[str, float] = {}


class _Stats(Struct):
    evals: dict[str, _Eval] = {}


class _Job(Struct):
    n_total_trials: int
    stats: _Stats
    id: str | None = None
    trial_results: list[_Trial] = []


def read(source: Source) -> Iterator[Record]:
    main = source.companion("result.json") if source.is_folder else source
    if not main:
        raise RowError("the folder has no result.json")
    if "trial_name" in main.outline:
        job = _Job(1, _Stats(), trial_results=[main.document_as(_Trial)])
    else:
        job = main.document_as(_Job)
    in_folders = (file.document_as(_Trial) for file in source.files("*/result.json"))
    evals: dict[str, tuple[System, str]] = {}
    errors_as_zeros = set()
    starts, main_rewards = [], set()
    for trial in job.trial_results or in_folders:
        agent, dataset = trial.agent_info, trial.source or "adhoc"
        model = agent.model_info.name if agent.model_info else None
        result = _result(trial, agent_system(agent.name, model))
        key = _eval_key(agent.name, model, dataset)
        evals[key] = result.system, dataset
        if result.error and trial.reward_valid is None:  # early releases averaged these as 0
            errors_as_zeros.add(key)
        starts.append(as_time(trial.started_at))
        main_rewards.add(_main_reward(result.metrics or {}))
        yield result
    if not starts:
        hint = "Name the job's folder, with the folders of its trials in it."
        raise RowError("the job has totals, but no trials", hint=hint)
    suite = "+".join(sorted({dataset for _, dataset in evals.values()}))
    time = min(filter(None, starts), default=None)
    is_partial = len(starts) < job.n_total_trials
    yield RunInfo(suite=suite, time=time, producer_id=job.id, partial=is_partial)
    yield scored_by(main_rewards)
    stats = {_eval_key(key): own for key, own in job.stats.evals.items()}
    for key in sorted(evals.keys() & stats.keys()):
        system, dataset = evals[key]
        prefix = "" if suite == dataset else f"{dataset}/"
        yield from _figures(stats[key], system, prefix, key in errors_as_zeros)


def _eval_key(*names: str | None) -> str:
    """A key of `stats.evals`, with a dash for each slash as in early releases."""
    return "__".join(filter(None, names)).replace("/", "-")


def _main_reward(rewards: Collection[str]) -> str | None:
    return "reward" if "reward" in rewards else only(rewards)


def _result(trial: _Trial, system: System) -> Result:
    """An agent that timed out is still verified, so an exception alone is no error."""
    fault, period = trial.exception_info, trial.agent_execution or _Period()
    cause = f"{fault.exception_type}: {fault.exception_message}" if fault else None
    rewards = numbers((trial.verifier_result or _Rewards()).rewards)
    result = Result(Case(trial.task_name, task=trial.source), system, id=trial.id)
    if not rewards or trial.reward_valid is False:
        result.error = cause or "the verifier gave no reward"
    else:
        result.score = rewards.get(_main_reward(rewards) or "")
        result.metrics, result.reason = rewards, cause
    steps = [trial] if trial.agent_result else (trial.step_results or [])
    usages = [step.agent_result for step in steps if step.agent_result]
    result.input_tokens = total(usage.n_input_tokens for usage in usages)
    result.output_tokens = total(usage.n_output_tokens for usage in usages)
    result.cost = total(usage.cost_usd for usage in usages)
    result.latency_ms = elapsed_ms(period.started_at, period.finished_at)
    return result


def _figures(stats: _Eval, system: System, prefix: str, has_zeros: bool) -> Iterator[Figure]:
    values: dict[str, float] = {}
    for metric in stats.metrics:
        values = numbers(metric) | values  # with several rewards, names repeat: the first counts
    values |= {f"pass@{k}": value for k, value in stats.pass_at_k.items()}
    for name, value in values.items():
        mean_of = "score" if name == "mean" and not (prefix or has_zeros) else None
        headline = name in ("mean", "reward")
        yield Figure(prefix + name, value, system=system, headline=headline, mean_of=mean_of)
