"""Joins the files of a run's folder."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from functools import partial

from evalkit import (
    JsonRows,
    Record,
    RowError,
    RowRef,
    Rows,
    RunInfo,
    Source,
    System,
    as_time,
    checked,
)
from evalkit_plugins.readers.helm.figures import RunStats
from evalkit_plugins.readers.helm.instances import (
    STATE_FILE,
    Scenario,
    case_id,
    load_stats,
    means_of,
)
from evalkit_plugins.readers.helm.metrics import is_lower_better, is_score, main_metric
from evalkit_plugins.readers.helm.schema import RunSpec, State, StatsKey

_Trials = dict[object, list[RowRef]]
_SAMPLE_TRIALS = 20


def read_run(stats: Source) -> Iterator[Record]:
    # Each class of metric writes an entry of its own for an instance.
    trials: _Trials = defaultdict(list)
    try:
        for ref, key in stats.rows().index(StatsKey):
            trial = key and (case_id(key.instance_id, key.perturbation), key.train_trial_index)
            trials[trial or ref].append(ref)
    except RowError as fault:
        raise stats.error(fault) from None
    names = _score_names(list(trials.values())[:_SAMPLE_TRIALS])

    state = stats.companion(STATE_FILE)
    described = stats.companion("run_spec.json") or state
    spec = described.document_as(RunSpec) if described else RunSpec()
    adapter, task = spec.adapter_spec, _without_model(spec.name) if spec.name else None
    run_stats = RunStats(stats.companion("stats.json"), adapter.method)
    groups = [*spec.groups, (task or "").partition(":")[0]]
    main = main_metric(groups, names, run_stats.names, adapter.method)
    score = main.metric if main.metric in names else None  # else it is of the whole run only
    lower = list(filter(is_lower_better, names))
    yield RunInfo(
        suite=task,
        time=as_time(max(_join_requests(state, trials), default=None)) if state else None,
        # The other settings belong to the scenario, and would split one model in a merge.
        system=System(adapter.model, adapter.model_deployment),
        fields={"score": score} if score else {},
        lower_is_better=(*lower, *(["score"] if score in lower else [])),
    )
    yield from run_stats.figures(main, names)
    scenario = Scenario(task, score, run_stats.main_split(main), stats.path)
    yield Rows.of_groups(trials.values(), scenario.to_result, stats)


def _without_model(run_name: str) -> str:
    scenario, _, arguments = run_name.partition(":")
    kept = ",".join(a for a in arguments.split(",") if not re.match(r"model(_deployment)?=", a))
    return f"{scenario}:{kept}" if kept else scenario


def _score_names(trials: Iterable[Sequence[RowRef]]) -> list[str]:
    means: dict[str, float] = {}
    for refs in trials:
        with suppress(RowError):  # it is reported when the trial is converted
            means |= means_of(ref.load(load_stats) for ref in refs)
    return list(filter(is_score, means))


def _join_requests(source: Source, trials: _Trials) -> Iterator[float]:
    """Add each request to its trial, and give the times at which they were made."""
    try:
        requests = source.document().get("request_states")
        if not isinstance(requests, JsonRows):
            raise RowError("expected an array of `request_states`", field=["request_states"])
        for ref, decoded in requests.index(State):
            state = decoded or ref.load(partial(checked, schema=State))
            trial = case_id(state.instance.id, state.instance.perturbation), state.train_trial_index
            if trial in trials:
                trials[trial].append(ref)
            if state.result and state.result.request_datetime:
                yield state.result.request_datetime
    except RowError as fault:
        raise source.error(fault) from None
