"""Joins the files of a run's folder: each instance's stats and requests in a trial are a result."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import NamedTuple

from evalkit import (
    Case,
    Record,
    Result,
    RowError,
    RowRef,
    Rows,
    RunInfo,
    Source,
    System,
    as_time,
    checked,
    digest,
)
from evalkit_plugins.readers.common import milliseconds, unwrapped, warning
from evalkit_plugins.readers.helm import SIDE_FILES, STATS_FILE
from evalkit_plugins.readers.helm.metrics import RunStats, is_lower_better, is_score, main_metric
from evalkit_plugins.readers.helm.schema import (
    InstanceStats,
    Perturbation,
    RunSpec,
    State,
    StatsKey,
    Text,
)

_Trials = dict[object, list[RowRef]]
_SAMPLE_TRIALS = 20
_STATE_FILE = "scenario_state.json"
_load_stats = partial(checked, schema=InstanceStats)


def read(source: Source) -> Iterator[Record]:
    stats = (source.companion(STATS_FILE) if source.stem in SIDE_FILES else None) or source
    # Each class of metric writes an entry of its own for an instance.
    trials: _Trials = defaultdict(list)
    for ref, key in stats.rows().index(StatsKey):
        if key:
            trials[_case_id(key.instance_id, key.perturbation), key.train_trial_index].append(ref)
        else:
            trials[ref].append(ref)  # converting it says what is wrong
    names = _score_names(list(trials.values())[:_SAMPLE_TRIALS])

    state = stats.companion(_STATE_FILE)
    spec_file = stats.companion("run_spec.json") or state
    spec = spec_file.document_as(RunSpec) if spec_file else RunSpec()
    adapter = spec.adapter_spec
    task = _without_model(spec.name) if spec.name else None
    run_stats = RunStats(stats.companion("stats.json"), adapter.method)
    groups = [*spec.groups, (task or "").partition(":")[0]]
    main = main_metric(groups, names, run_stats.names, adapter.method)
    score = main.metric if main.metric in names else None  # it may exist only for the whole run
    if run_stats.is_lowest_rating(score):  # as scores, these would be taken for passes
        message = f"{score} is 1 throughout, its worst rating; the judge may never have answered"
        yield warning("lowest-rating", message)
        score = None
    lower = list(filter(is_lower_better, names))
    if score in lower:
        lower.append("score")
    last_request = _join_requests(state, trials) if state else None
    yield RunInfo(
        suite=task,
        time=as_time(last_request),
        # The other settings belong to the scenario, and would split one model in a merge.
        system=System(adapter.model, adapter.model_deployment),
        fields={"score": score} if score else {},
        lower_is_better=tuple(lower),
    )
    yield from run_stats.figures(main, names)
    scenario = _Scenario(task, score, main.metric, run_stats.main_split(main), stats.path)
    yield Rows.of_groups(trials.values(), scenario.to_result, stats)


def _without_model(run_name: str) -> str:
    scenario, _, arguments = run_name.partition(":")
    kept = ",".join(a for a in arguments.split(",") if not re.match(r"model(_deployment)?=", a))
    return f"{scenario}:{kept}" if kept else scenario


def _score_names(trials: Iterable[Sequence[RowRef]]) -> list[str]:
    means: dict[str, float] = {}
    for refs in trials:
        with suppress(RowError):  # it is reported when the trial is converted
            means |= _means_of(ref.load(_load_stats) for ref in refs)
    return list(filter(is_score, means))


def _join_requests(source: Source, trials: _Trials) -> float | None:
    """Add each request to its trial, and return the time of the last request."""
    times = []
    try:
        for ref, decoded in source.array("request_states").index(State):
            state = decoded or ref.load(partial(checked, schema=State))
            instance = state.instance
            trial = _case_id(instance.id, instance.perturbation), state.train_trial_index
            if trial in trials:
                trials[trial].append(ref)
            if state.result and state.result.request_datetime:
                times.append(state.result.request_datetime)
    except RowError as fault:
        raise source.error(fault) from None
    return max(times, default=None)


def _case_id(instance_id: str, perturbation: Perturbation) -> str:
    """HELM gives a perturbed copy its original's id, so the perturbation is added."""
    if not perturbation:
        return instance_id
    return f"{instance_id}/{perturbation.get('name')}-{digest(perturbation)[:6]}"


def _means_of(entries: Iterable[InstanceStats]) -> dict[str, float]:
    stats = (stat for entry in entries for stat in entry.stats)
    return {stat.name.name: stat.mean for stat in stats if stat.mean is not None}


class _Scenario(NamedTuple):
    """How one run's instances become results."""

    task: str | None
    score: str | None
    main: str | None
    main_split: str | None
    """If the run has several splits, the one whose mean is HELM's headline."""
    stats_path: Path

    def to_result(self, refs: Sequence[RowRef]) -> Result:
        entries = [ref.load(_load_stats) for ref in refs if ref.path == self.stats_path]
        states = list(map(_load_state, refs[len(entries) :]))
        first, means = entries[0], _means_of(entries)
        stat_name = next((stat.name for entry in entries for stat in entry.stats), None)
        perturbation = first.perturbation and str(first.perturbation.get("name"))
        split, sub_split = (stat_name.split, stat_name.sub_split) if stat_name else (None, None)
        facts = {"split": split, "sub_split": sub_split, "perturbation": perturbation}
        case = Case(
            id=_case_id(first.instance_id, first.perturbation),
            task=self.task,
            metadata={name: value for name, value in facts.items() if value},
        )
        # HELM's figures are of the unperturbed instances, so the copies have metrics of their own.
        suffix = f"/{perturbation}" if perturbation else ""
        metrics = {name + suffix: mean for name, mean in means.items() if is_score(name)}
        if self.main in metrics and self.main_split and self.main_split == split:
            metrics[f"{self.main}/{self.main_split}"] = metrics[self.main]
        result = Result(
            case,
            trial=first.train_trial_index,
            score=metrics.get(self.score or ""),
            metrics=metrics,
            latency_ms=milliseconds(means.get("inference_runtime")),
            input_tokens=means.get("num_prompt_tokens"),
            output_tokens=means.get("num_completion_tokens", means.get("num_output_tokens")),
        )
        if states:
            _add_text(result, states)
        return result


def _load_state(ref: RowRef) -> State:
    try:
        return ref.load(partial(checked, schema=State))
    except RowError as fault:
        raise RowError(f"in this instance's request in {_STATE_FILE}, {fault.message}") from None


def _add_text(result: Result, states: Sequence[State]) -> None:
    instance, request = states[0].instance, states[0].request
    correct = [ref.output for ref in instance.references if "correct" in ref.tags]
    given = instance.input
    result.case.input = (given.get("text") or given) if isinstance(given, dict) else given
    result.case.expected = unwrapped([o.text if isinstance(o, Text) else o for o in correct])
    result.prompt = request.prompt or request.messages
    replies = [state.result for state in states if state.result]
    if failed := next((reply for reply in replies if not reply.success), None):
        result.error = failed.error or "the request failed"  # HELM's means count its metrics
    elif states[0].reference_index is None:  # otherwise the model only rated the choices
        result.output = unwrapped([r.completions[0].text for r in replies if r.completions])
    result.cached = bool(replies) and all(reply.cached for reply in replies)
