"""Scorers' values as numbers, by Inspect's own rules."""

from collections.abc import Iterator
from contextlib import suppress
from math import isfinite, nan
from typing import Any

from evalkit import Check, brief
from evalkit_plugins.readers.inspect.header import headline, scores_of, without_package
from evalkit_plugins.readers.inspect.schema import Header, Metric, Sample, Score, ScoreRef

_GRADES = {"C": 1.0, "P": 0.5, "I": 0.0, "N": 0.0}
_WORDS = {"yes": 1.0, "true": 1.0, "no": 0.0, "false": 0.0}
_GROUPS = ("grouped", "frequency")


class ScoreReader:
    def __init__(self, header: Header) -> None:
        self._headline = headline(header)
        listed = [score for score in scores_of(header) if score.metrics] or _planned(header)
        self._scorers_with_metrics: set[str] = set()
        self._averaged: set[str] = set()
        counted: set[str] = set()
        for score in listed:
            self._scorers_with_metrics.add(without_package(score.scorer or score.name or ""))
            for metric in score.metrics.values():
                if _averages(metric):
                    self._averaged.add(without_package(score.measure))
                if metric.group == "frequency":
                    counted.add(without_package(score.measure))
        self._labels = counted - self._averaged

    def read(self, sample: Sample) -> tuple[list[Check], Check | None]:
        """A check for each scorer or each key of its dictionary, and the main one among them."""
        scorer_name, key = self._headline.scorer, self._headline.key
        lone_score = {scorer_name or "score": sample.score} if sample.score else {}
        checks: list[Check] = []
        main = None
        for scorer, score in (sample.scores or lone_score).items():
            by_key = dict(self._checks(scorer, score))
            checks += by_key.values()
            if main is None and without_package(scorer) == without_package(scorer_name or scorer):
                # No key of a dictionary is its main one, unless the header says so.
                main = by_key.get(None) or by_key.get(key)
        return checks, main

    def _checks(self, scorer: str, score: Score) -> Iterator[tuple[str | None, Check]]:
        if not isinstance(score.value, dict):
            yield None, self._check(scorer, scorer, score.value, score.explanation)
            return
        for key, value in score.value.items():
            given = nan if value is None else value  # only in a dictionary is None "not scored"
            yield key, self._check(scorer, f"{scorer}.{key}", given, score.explanation)

    def _check(self, scorer: str, metric: str, value: Any, explanation: str | None) -> Check:
        is_label = isinstance(value, str) and without_package(metric) in self._labels
        if not is_label and (number := _number(value)) is not None:
            return Check(scorer, None, number if isfinite(number) else None, explanation, metric)
        shown = brief(repr(value), 60)
        is_averaged = without_package(metric) in self._averaged
        if is_averaged or without_package(scorer) not in self._scorers_with_metrics:
            number, note = 0.0, f"Inspect counts {shown} as 0."
        else:
            number, note = None, f"The score is {shown}."
        return Check(scorer, None, number, f"{note} {explanation or ''}".rstrip(), metric)


def _planned(header: Header) -> list[ScoreRef]:
    """A log that stopped early may have no results, but it names each scorer's metrics."""
    planned = []
    for scorer in header.eval.scorers or ():
        listed = scorer.metrics if isinstance(scorer.metrics, list) else ()
        entries = [entry for entry in listed if isinstance(entry, dict) and "name" in entry]
        if names := [without_package(str(entry["name"])) for entry in entries]:
            metrics = {n: Metric(n, group=n if n in _GROUPS else None) for n in names}
            planned.append(ScoreRef(name=scorer.name, metrics=metrics))
    return planned


def _averages(metric: Metric) -> bool:
    """Whether the metric reads values as numbers, counting any unreadable value as 0."""
    return metric.is_mean or metric.group == "grouped"


def _number(value: Any) -> float | None:
    if isinstance(value, str):
        value = _GRADES.get(value, _WORDS.get(value.lower(), value))
    with suppress(ValueError, TypeError, OverflowError):
        number = float(value)
        # A bare NaN means "not scored", but the text "nan" is just an unknown word.
        if isfinite(number) or not isinstance(value, str):
            return number
    return None
