"""Promptfoo's own figures, from the totals that it keeps for each column, or else from rows."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Any

from msgspec import Struct

from evalkit import Figure, JsonRows, RowError, RowRef, System
from evalkit_plugins.readers.promptfoo.columns import listed

_HUGE = 1e300


class _Provider(Struct, gc=False):
    id: str | None = None
    label: str | int | float | None = None


class _Weights(Struct, rename="camel", gc=False):
    named_score_weights: dict[str, float] | None = None


class _Scored(Struct, rename="camel", gc=False):
    prompt_idx: int
    provider: _Provider | str
    named_scores: dict[str, Any] | None = None
    grading_result: _Weights | None = None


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


def figures_of_rows(rows: JsonRows) -> Iterator[Figure]:
    """The named metrics, added up as Promptfoo does. Only its totals have the derived ones."""
    totals: defaultdict[tuple[int, str, str], float] = defaultdict(float)
    weights = totals.copy()
    for reference, row in rows.index(_Scored):
        if not (row and row.named_scores):
            continue
        given = (row.grading_result and row.grading_result.named_score_weights) or {}
        provider = row.provider
        label = provider if isinstance(provider, str) else str(provider.label or provider.id or "")
        for name, score in row.named_scores.items():
            if not (isinstance(score, int | float) and abs(score) < _HUGE):
                continue
            key = row.prompt_idx, label, name
            if name in given:
                totals[key] += score * given[name]
                weights[key] += given[name]
            else:  # versions that write no weights write the sum
                totals[key] += score
                weights[key] += _assertions_of(name, reference) or 1
    for (column, label, name), weight in weights.items():
        if weight:
            system = System(label or None, column=column)
            yield Figure(name, totals[column, label, name] / weight, system=system, weight=weight)


def _assertions_of(metric: str, row: RowRef) -> int:
    try:
        grade = row.load(dict).get("gradingResult") or {}
    except RowError:  # which is reported where the row is read as a result
        return 0
    count = 0
    for part in listed(grade.get("componentResults")):
        match part:
            case {"assertion": {"metric": name}} if name == metric:
                count += 1
    return count


def _numbers(metrics: Any, field: str) -> dict[str, float]:
    named = metrics.get(field) if isinstance(metrics, dict) else None
    items = named.items() if isinstance(named, dict) else ()
    return {name: v for name, v in items if type(v) in (int, float) and abs(v) < _HUGE}
