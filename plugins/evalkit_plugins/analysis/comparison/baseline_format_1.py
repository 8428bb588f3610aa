"""Brings the cells of a baseline of format 1 into today's shape."""

from typing import Annotated, Any

import msgspec

_Count = Annotated[int, msgspec.Meta(ge=0, lt=1 << 53)]


class _Values(msgspec.Struct):
    mean: float
    n: _Count = 1
    min: float | None = None
    max: float | None = None

    def trials(self) -> list[float]:
        """Only the range was kept, so this has the largest variance that fits it."""
        low, high = (self.mean if bound is None else bound for bound in (self.min, self.max))
        return [self.mean, self.n, max(0.0, (high - self.mean) * (self.mean - low))]


class _Cell(msgspec.Struct):
    passes: _Count = 0
    trials: _Count = 0
    errors: _Count = 0
    scores: _Values | None = None
    metrics: dict[str, _Values] = {}
    cost_usd: float | None = None
    latency_ms: float | None = None

    def measures(self) -> dict[str, list[list[float]]]:
        """Its runs were not kept apart, so they count as one."""
        found = {f"metric:{name}": values.trials() for name, values in self.metrics.items()}
        if self.trials:
            found["passed"] = _share(self.passes, self.trials)
        if self.scores:
            found["score"] = self.scores.trials()
        if self.errors:
            graded = max(self.trials, self.scores.n if self.scores else 0)
            found["error"] = _share(self.errors, self.errors + graded)
        for name, value in ("cost", self.cost_usd), ("latency", self.latency_ms):
            if value is not None:
                found[name] = [value]
        return {name: [trials] for name, trials in found.items()}


class _Test(msgspec.Struct):
    systems: dict[str, _Cell]


class _Case(msgspec.Struct):
    tests: list[_Test] = []


class _Baseline(msgspec.Struct):
    cases: list[_Case]


def _share(part: int, whole: int) -> list[float]:
    share = part / whole
    return [share, whole, abs(share * (1 - share))]


def upgrade_from_format_1(data: dict[str, Any]) -> None:
    """Change the decoded file in place. Raises `msgspec.ValidationError` if it is malformed."""
    checked_cases = msgspec.convert(data, _Baseline).cases
    for case, checked in zip(data["cases"], checked_cases, strict=True):
        for test, old in zip(case.get("tests", ()), checked.tests, strict=True):
            test["systems"] = {system: cell.measures() for system, cell in old.systems.items()}
