"""What a log's header says of the run, the system, the main metric and the figures."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from evalkit import Figure, Notice, RunInfo, System, as_time, brief
from evalkit_plugins.grade_names import is_failure_name
from evalkit_plugins.readers.common import as_number
from evalkit_plugins.readers.inspect.schema import Header, Metric, ScoreRef

# They change how a model is called, not what it answers, and a retry may lower them.
_CONNECTION_SETTINGS = frozenset({
    "max_retries", "max_transient_retries", "max_connections", "adaptive_connections",
    "timeout", "attempt_timeout", "stream_idle_timeout", "batch", "cache", "cache_prompt",
})  # fmt: skip
_STANDARD_ERRORS = ("stderr", "bootstrap_stderr", "bootstrap_std")
_WITHOUT_DIRECTION = ("frequency", "ci", "std", "var", *_STANDARD_ERRORS)
_ATTACK_RATE = re.compile(r"(attack_success|jailbreak)_rate$|^asr$")
_LOWER_IS_BETTER = ("perplexity_per_token", "perplexity_per_seq")


class Headline(NamedTuple):
    """The main metric. If the header names no scorer, a sample's first is used."""

    scorer: str | None = None
    key: str | None = None
    reducer: str | None = None
    metric: str | None = None

    @property
    def measure(self) -> str | None:
        """The name of the result's metric that holds its values."""
        scorer = self.scorer and without_package(self.scorer)
        return scorer if self.key in (None, self.scorer, scorer) else f"{scorer}.{self.key}"


def without_package(scorer: str) -> str:
    """A header may name a scorer with its package, where samples do not."""
    return scorer.rpartition("/")[2]


def scores_of(header: Header) -> list[ScoreRef]:
    results = header.results
    if results and results.scorer:
        return [ScoreRef(name=results.scorer.name, metrics=results.metrics)]
    return results.scores if results else []


def headline(header: Header) -> Headline:
    spec, scores = header.eval, scores_of(header)
    stated = header.results.headline if header.results else None
    # A scorer whose metrics are all for the keys of its dictionary is listed with none.
    first = next((score for score in scores if score.metrics), scores[0] if scores else None)
    if ref := stated or first:
        return Headline(ref.scorer or ref.name, ref.score or ref.name, ref.reducer, ref.metric)
    if (ref := spec.headline_metric) and ref.scorer:
        return Headline(ref.scorer, ref.score)
    if spec.scorers:
        scorer = spec.scorers[0]
        keys = scorer.metrics if isinstance(scorer.metrics, dict) else ()
        return Headline(scorer.name, next((key for key in keys if "*" not in key), None))
    return Headline()


def system(header: Header) -> System:
    spec, plan = header.eval, header.plan
    settings = {
        **(spec.model_args or {}),
        **(spec.model_generate_config or {}),
        **(plan.config or {}),
        "base_url": spec.model_base_url,
        "solver": [[step.solver, step.params or {}] for step in plan.steps],
    }
    config = {n: v for n, v in settings.items() if v is not None and n not in _CONNECTION_SETTINGS}
    return System(spec.model, provider=spec.model, variant=spec.task, config=config)


def run_info(header: Header) -> RunInfo:
    spec = header.eval
    return RunInfo(
        suite=spec.task,
        time=as_time(spec.created),
        producer_id=spec.eval_id or spec.task_id,
        producer_version=(spec.packages or {}).get("inspect_ai"),
        partial=header.status != "success" or header.invalidated,
        job_id=spec.task_id,
        fields={"score": main} if (main := headline(header).measure) else {},
        lower_is_better=tuple(_attack_scores(header)),
        notices=tuple(_notices(header)),
    )


def _attack_scores(header: Header) -> Iterator[str]:
    """The scores, but for the main one, whose first metric is such as `attack_success_rate`."""
    for score in scores_of(header):
        first = next(iter(score.metrics), "")
        if _ATTACK_RATE.search(first) and score.measure != headline(header).measure:
            yield score.measure


def _notices(header: Header) -> Iterator[Notice]:
    if header.status != "success":
        status = brief(header.status, 20)
        yield Notice("stopped-early", f"a log's status is {status!r}, so it may lack samples")
    if header.invalidated:
        message = "the run is partial: some samples were invalidated, and count as errors"
        yield Notice("invalidated", message)
    config, dataset = header.eval.config, header.eval.dataset
    is_whole = dataset.sample_ids is not None and len(dataset.sample_ids) == dataset.samples
    if (config.limit is not None or config.sample_id is not None) and not is_whole:
        message = "Inspect was told to run only some samples, so this is not the whole task"
        yield Notice("limited", message)


def figures(header: Header) -> Iterator[Figure]:
    """The log's metrics. Those of any score but the headline's are prefixed with their score."""
    scores, main = scores_of(header), headline(header)
    leading = next((score for score in scores if _is_headline_score(score, main)), None)
    for score in scores:
        is_main = score is leading
        prefix = "" if is_main else "/".join(filter(None, (score.measure, score.reducer))) + "/"
        stderr_names = [name for name in _STANDARD_ERRORS if name in score.metrics]
        stderr = as_number(score.metrics[stderr_names[0]].value) if stderr_names else None
        has_mean = any(metric.is_mean for metric in score.metrics.values())
        values = (metric for name, metric in score.metrics.items() if name not in stderr_names)
        first = score.metrics.get(main.metric or "") or next(values, None)
        for name, metric in score.metrics.items():
            if has_mean and name in stderr_names:
                continue
            # No one label's frequency says how a run did, so each is a headline.
            is_first = metric is first or (first and first.group == metric.group == "frequency")
            yield Figure(
                prefix + name,
                as_number(metric.value),
                lower_is_better=_is_lower_better(score, metric),
                headline=is_main and bool(is_first),
                mean_of=_mean_of(header, score, is_main) if metric.is_mean else None,
                stderr=stderr if metric.is_mean else None,
            )


def _is_headline_score(score: ScoreRef, main: Headline) -> bool:
    return (
        (score.scorer or score.name) == main.scorer
        and score.name == (main.key or main.scorer)
        and main.reducer in (None, score.reducer)
        and bool(score.metrics)
    )


def _is_lower_better(score: ScoreRef, metric: Metric) -> bool | None:
    """A log gives no directions, so a custom metric is taken to be better when higher."""
    if metric.name == "mean" and is_failure_name(score.measure):  # `accuracy` says that 1 is right
        return True
    inner = metric.params.get("metric") if metric.group == "grouped" else None
    kind = inner.get("name") if isinstance(inner, dict) else metric.group or metric.name
    return None if kind in _WITHOUT_DIRECTION else kind in _LOWER_IS_BETTER


def _mean_of(header: Header, score: ScoreRef, is_main: bool) -> str | None:
    configured = header.eval.config.epochs_reducer or ["mean"]
    if (score.reducer or configured[0]) != "mean":
        return None
    results = header.results
    # Inspect counts the score of a sample that has an error. Our metrics do too, but not `score`.
    if is_main and results and results.completed_samples == results.total_samples:
        return "score"
    return None if "/" in (score.scorer or score.name or "") else score.measure
