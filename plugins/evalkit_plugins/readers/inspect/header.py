"""What a log's header says of the run, the system and the main metric."""

from collections.abc import Iterator
from typing import NamedTuple

from evalkit import Notice, RunInfo, System, as_time, brief
from evalkit_plugins.readers.inspect.schema import Header

# They change how a model is called, not what it answers, and a retry may lower them.
_CONNECTION_SETTINGS = frozenset({
    "max_retries", "max_transient_retries", "max_connections", "adaptive_connections",
    "timeout", "attempt_timeout", "stream_idle_timeout", "batch", "cache", "cache_prompt",
})  # fmt: skip


class Headline(NamedTuple):
    """The main metric. If the header names no scorer or key, a sample's first is used."""

    scorer: str | None = None
    key: str | None = None
    reducer: str | None = None


def headline(header: Header) -> Headline:
    spec, results = header.eval, header.results
    if results and results.scorer:
        return Headline(results.scorer.name)
    if results and (ref := results.headline or next(iter(results.scores), None)):
        return Headline(ref.scorer or ref.name, ref.score or ref.name, ref.reducer)
    if (ref := spec.headline_metric) and ref.scorer:
        return Headline(ref.scorer, ref.score)
    if spec.scorers:
        first = spec.scorers[0]
        keys = first.metrics if isinstance(first.metrics, dict) else ()
        return Headline(first.name, next((key for key in keys if "*" not in key), None))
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
        partial=header.status != "success",
        job_id=spec.task_id,
        notices=tuple(_notices(header)),
    )


def _notices(header: Header) -> Iterator[Notice]:
    if header.status != "success":
        status = brief(header.status, 20)
        yield Notice("stopped-early", f"a log's status is {status!r}, so it may lack samples")
    if (reducer := headline(header).reducer) not in (None, "mean"):
        yield Notice(
            "other-reducer",
            f"Inspect's headline reduces epochs with {brief(str(reducer), 40)!r}; "
            "evalkit averages them, so its figures may differ",
        )
