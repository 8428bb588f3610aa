"""Inspect's own figures, from the results in a log's header."""

from collections.abc import Iterator

from evalkit import Figure
from evalkit_plugins.readers.inspect.header import headline, scores_of
from evalkit_plugins.readers.inspect.schema import Header, Metric, ScoreRef

_STANDARD_ERRORS = ("stderr", "bootstrap_stderr", "bootstrap_std")
_WITHOUT_DIRECTION = ("frequency", "ci", "std", "var", *_STANDARD_ERRORS)
_LOWER_IS_BETTER = ("perplexity_per_token", "perplexity_per_seq")


def figures(header: Header) -> Iterator[Figure]:
    """Those of the headline's score have the metric's name, and the others a longer one."""
    scores, main = scores_of(header), headline(header)
    matching = (
        score
        for score in scores
        if (score.scorer or score.name, score.name) == (main.scorer, main.key or main.scorer)
        and main.reducer in (None, score.reducer)
        and score.metrics
    )
    leading = next(matching, None)
    for score in scores:
        is_main = score is leading
        prefix = "" if is_main else "/".join(filter(None, (score.measure, score.reducer))) + "/"
        errors = [name for name in _STANDARD_ERRORS if name in score.metrics]
        has_mean = any(metric.is_mean for metric in score.metrics.values())
        first = score.metrics.get(main.metric or "") or next(iter(score.metrics.values()), None)
        for name, metric in score.metrics.items():
            if metric.value is None or (has_mean and name in errors):
                continue
            # No label says by itself how a run did, so each is a headline.
            is_first = metric is first or (first and first.group == metric.group == "frequency")
            yield Figure(
                prefix + name,
                metric.value,
                lower_is_better=_is_lower_better(metric),
                headline=is_main and bool(is_first),
                mean_of=_mean_of(header, score, is_main) if metric.is_mean else None,
                stderr=score.metrics[errors[0]].value if errors and metric.is_mean else None,
            )


def _is_lower_better(metric: Metric) -> bool | None:
    """A log gives no directions, so a custom metric is taken to be better when higher."""
    inner = metric.params.get("metric") if metric.group == "grouped" else None
    kind = inner.get("name") if isinstance(inner, dict) else metric.group or metric.name
    return None if kind in _WITHOUT_DIRECTION else kind in _LOWER_IS_BETTER


def _mean_of(header: Header, score: ScoreRef, is_main: bool) -> str | None:
    configured = header.eval.config.epochs_reducer or ["mean"]
    if (score.reducer or configured[0]) != "mean":
        return None
    results = header.results
    # Inspect counts the scores of a sample that also has an error, and so do only our metrics.
    if is_main and results and results.completed_samples == results.total_samples:
        return "score"
    return None if "/" in (score.scorer or score.name or "") else score.measure
