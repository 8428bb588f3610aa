"""Counts of outcomes, and the rule by which a run's scores become its verdicts."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

from evalkit._records import RunInfo


class Tally(NamedTuple):
    passed: int = 0
    failed: int = 0
    errors: int = 0
    scores: int = 0
    zeros: int = 0
    ones: int = 0

    @classmethod
    def of(cls, outcomes: Sequence[str], scores: Sequence[float | None]) -> "Tally":
        passed, failed, errors = map(outcomes.count, ("passed", "failed", "error"))
        nones, zeros, ones = map(scores.count, (None, 0.0, 1.0))
        return cls(passed, failed, errors, len(scores) - nones, zeros, ones)

    @classmethod
    def total(cls, tallies: Iterable["Tally"]) -> "Tally":
        return cls(*map(sum, zip(*tallies, strict=True)))

    @property
    def has_only_binary_scores(self) -> bool:
        return not self.passed + self.failed and self.scores == self.zeros + self.ones

    def passing_score(self, infos: Iterable[RunInfo]) -> int | None:
        """In a run with no verdicts whose scores are only ever 0 or 1, the one that passes."""
        if not (self.has_only_binary_scores and self.scores):
            return None
        return 0 if any("score" in info.lower_is_better for info in infos) else 1
