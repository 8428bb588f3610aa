"""From an instance's stats and requests, in one trial, to one result."""

from collections.abc import Iterable, Sequence
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from evalkit import Case, Result, RowError, RowRef, checked, digest
from evalkit_plugins.readers.helm.metrics import is_score
from evalkit_plugins.readers.helm.schema import InstanceStats, Perturbation, State, Text

STATE_FILE = "scenario_state.json"

load_stats = partial(checked, schema=InstanceStats)


def case_id(instance_id: str, perturbation: Perturbation) -> str:
    """A perturbed copy has its original's id."""
    if not perturbation:
        return instance_id
    return f"{instance_id}/{perturbation.get('name')}-{digest(perturbation)[:6]}"


def means_of(entries: Iterable[InstanceStats]) -> dict[str, float]:
    stats = (stat for entry in entries for stat in entry.stats)
    return {stat.name.name: stat.mean for stat in stats if stat.mean is not None}


class Scenario(NamedTuple):
    """How one run's instances become results."""

    task: str | None
    main: str | None
    main_split: str | None
    """If the run has several splits, the one whose mean is HELM's headline."""
    stats_path: Path

    def to_result(self, refs: Sequence[RowRef]) -> Result:
        entries = [ref.load(load_stats) for ref in refs if ref.path == self.stats_path]
        states = list(map(_load_state, refs[len(entries) :]))
        first, means = entries[0], means_of(entries)
        named = next((stat.name for entry in entries for stat in entry.stats), None)
        perturbation = first.perturbation and str(first.perturbation.get("name"))
        facts = {"split": named.split, "sub_split": named.sub_split} if named else {}
        case = Case(
            id=case_id(first.instance_id, first.perturbation),
            task=self.task,
            metadata={n: v for n, v in (facts | {"perturbation": perturbation}).items() if v},
        )
        # HELM's figures are of the unperturbed instances, so the copies have metrics of their own.
        suffix = f"/{perturbation}" if perturbation else ""
        metrics = {name + suffix: mean for name, mean in means.items() if is_score(name)}
        score = means.get(self.main) if self.main and not perturbation else None
        if score is not None and self.main_split and self.main_split == facts.get("split"):
            metrics[f"{self.main}/{self.main_split}"] = score
        result = Result(
            case,
            trial=first.train_trial_index,
            score=score,
            metrics=metrics,
            latency_ms=means["inference_runtime"] * 1000 if "inference_runtime" in means else None,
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
        raise RowError(f"in this instance's request in {STATE_FILE}, {fault.message}") from None


def _add_text(result: Result, states: Sequence[State]) -> None:
    instance, request = states[0].instance, states[0].request
    correct = [ref.output for ref in instance.references if "correct" in ref.tags]
    given = instance.input
    result.case.input = given.get("text") or given if isinstance(given, dict) else given
    result.case.expected = _only([o.text if isinstance(o, Text) else o for o in correct])
    result.prompt = request.prompt or request.messages
    replies = [state.result for state in states if state.result]
    if failed := next((reply for reply in replies if not reply.success), None):
        result.error, result.metrics = failed.error or "the request failed", None
    elif states[0].reference_index is None:  # otherwise the model only rated the choices
        result.output = _only([reply.completions[0].text for reply in replies if reply.completions])
    result.cached = bool(replies) and all(reply.cached for reply in replies)


def _only(values: Sequence[Any]) -> Any:
    return values[0] if len(values) == 1 else values or None
