"""Promptfoo's own figures, from the totals that it keeps for each column."""

from collections.abc import Iterator, Sequence
from typing import Any

from evalkit import Figure, System
from evalkit_plugins.readers.promptfoo.columns import listed


def figures(heads: Sequence[Any], config: dict[str, Any]) -> Iterator[Figure]:
    """A derived metric as it is, and a named one as its total over its assertions' weight."""
    derived = [m.get("name") for m in listed(config.get("derivedMetrics")) if isinstance(m, dict)]
    for column, head in enumerate(heads):
        metrics = head.get("metrics") if isinstance(head, dict) else None
        system = System(column=column)
        counts = _numbers(metrics, "namedScoresCount")
        weights = counts | _numbers(metrics, "namedScoreWeights")
        for name, total in _numbers(metrics, "namedScores").items():
            # Without the config, a derived metric is known by having no assertions.
            if name in derived or (not config and counts and name not in weights):
                yield Figure(name, total, system=system, lower_is_better=None)
            elif weight := weights.get(name):
                yield Figure(name, total / weight, system=system, weight=weight)


def _numbers(metrics: Any, field: str) -> dict[str, float]:
    named = metrics.get(field) if isinstance(metrics, dict) else None
    items = named.items() if isinstance(named, dict) else ()
    return {name: v for name, v in items if type(v) in (int, float) and abs(v) < 1e300}
