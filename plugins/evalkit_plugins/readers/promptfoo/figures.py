"""Promptfoo's own figures, from the totals that it keeps for each column, or else from rows."""

from collections.abc import Iterator, Sequence
from typing import Any

from evalkit import Check, Figure, System
from evalkit_plugins.readers.common import HUGE, nested, numbers
from evalkit_plugins.readers.promptfoo.columns import listed
from evalkit_plugins.readers.promptfoo.schema import Row


def figures(heads: Sequence[Any], config: dict[str, Any]) -> Iterator[Figure]:
    """Each column's derived metrics as they are, and its named ones as total divided by weight."""
    derived = [m.get("name") for m in listed(config.get("derivedMetrics")) if isinstance(m, dict)]
    for column, head in enumerate(heads):
        system = System(column=column)
        counts = numbers(nested(head, "metrics", "namedScoresCount"))
        weights = counts | numbers(nested(head, "metrics", "namedScoreWeights"))
        for name, total in numbers(nested(head, "metrics", "namedScores")).items():
            # Without the config, a derived metric is known by having no assertions.
            if name in derived or (not config and counts and name not in weights):
                yield Figure(name, total, system=system, lower_is_better=None)
            elif weight := weights.get(name):
                yield Figure(name, total / weight, system=system, weight=weight)


def figure_terms(row: Row, checks: Sequence[Check]) -> list[tuple[str, float, float]]:
    """What a row adds to each named metric, as Promptfoo counts it."""
    given = row.grading_result and row.grading_result.named_score_weights
    weights: Any = given if type(given) is dict else {}
    terms = []
    for name, score in (row.named_scores or {}).items():
        if score is None or not abs(score) < HUGE:
            continue
        if type(weight := weights.get(name)) in (int, float):
            terms.append((name, score * weight, weight))
        else:  # versions that write no weights write the sum
            terms.append((name, score, [check.metric for check in checks].count(name) or 1))
    return terms
