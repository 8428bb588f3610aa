"""Scorers' values as numbers, by Inspect's own rules."""

from collections.abc import Iterator, Mapping
from contextlib import suppress
from math import isfinite, nan
from typing import Any, NamedTuple

from evalkit import Check, brief
from evalkit_plugins.readers.inspect.header import Headline
from evalkit_plugins.readers.inspect.schema import Score

_GRADES = {"C": 1.0, "P": 0.5, "I": 0.0, "N": 0.0}
_WORDS = {"yes": 1.0, "true": 1.0, "no": 0.0, "false": 0.0}


class Scores(NamedTuple):
    checks: list[Check]
    """One for each scorer, or for each key of a scorer that gives a dictionary."""
    main: Check | None


def read_scores(scores: Mapping[str, Score], headline: Headline) -> Scores:
    checks: list[Check] = []
    main = None
    for scorer, score in scores.items():
        by_key = dict(_checks(scorer, score))
        checks += by_key.values()
        if main is None and (headline.scorer is None or _bare(scorer) == _bare(headline.scorer)):
            names_no_key = headline.key in (None, headline.scorer) or None in by_key
            first = next(iter(by_key.values()), None)
            main = by_key.get(headline.key, first if names_no_key else None)
    return Scores(checks, main)


def _bare(scorer: str) -> str:
    """A header may name a scorer with its package, where samples do not."""
    return scorer.rpartition("/")[2]


def _checks(scorer: str, score: Score) -> Iterator[tuple[str | None, Check]]:
    if not isinstance(score.value, dict):
        yield None, _check(scorer, scorer, score.value, score.explanation)
        return
    for key, value in score.value.items():
        given = nan if value is None else value  # only in a dictionary is None "not scored"
        yield key, _check(scorer, f"{scorer}.{key}", given, score.explanation)


def _check(scorer: str, metric: str, value: Any, explanation: str | None) -> Check:
    number = _number(value)
    if number is None:
        shown = brief(repr(value), 60)
        number, explanation = 0.0, f"Inspect counts {shown} as 0. {explanation or ''}".rstrip()
    return Check(scorer, None, number if isfinite(number) else None, explanation, metric)


def _number(value: Any) -> float | None:
    if isinstance(value, str):
        value = _GRADES.get(value, _WORDS.get(value.lower(), value))
    with suppress(ValueError, TypeError, OverflowError):
        number = float(value)
        # A bare NaN means "not scored", but the text "nan" is just an unknown word.
        if isfinite(number) or not isinstance(value, str):
            return number
    return None
