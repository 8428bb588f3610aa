"""Brings the cells of a baseline of format 1 into today's shape."""

from typing import Annotated, Any

import msgspec

_Count = Annotated[int, msgspec.Meta(ge=0, lt=1 << 53)]
_Moments = tuple[float, int, float]
"""A mean, a count and a variance."""


class _Values(msgspec.Struct):
    mean: float
    n: _Count = 1
    min: float | None = None
    max: float | None = None

    def trials(self) -> _Moments:
        """Format 1 kept only the range, so the variance is the largest that fits it."""
        low, high = (self.mean if bound is None else bound for bound in (self.min, self.max))
        return self.mean, self.n, max(0.0, (high - self.mean) * (self.mean - low))


class _Cell(msgspec.Struct):
    passes: _Count = 0
    trials: _Count = 0
    errors: _Count = 0
    scores: _Values | None = None
    metrics: dict[str, _Values] = {}
    cost_usd: float | None = None
    latency_ms: float | None = None

    def measures(self) -> dict[str, _Moments]:
        """The trials of each measure. Format 1 did not keep runs apart, so they count as one."""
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
                found[name] = value, 1, 0
        return found


class _Test(msgspec.Struct):
    systems: dict[str, _Cell]


class _Case(msgspec.Struct):
    tests: list[_Test] = []


class _System(msgspec.Struct):
    name: str


class _Baseline(msgspec.Struct):
    cases: list[_Case]
    systems: list[_System] = []


def _share(part: int, whole: int) -> _Moments:
    share = part / whole
    return share, whole, abs(share * (1 - share))


def upgrade_from_format_1(data: dict[str, Any]) -> None:
    """Change the decoded file in place. Raises `ValueError` if it is malformed."""
    old = msgspec.convert(data, _Baseline)
    names = [system.name for system in old.systems]
    for index, (case, old_case) in enumerate(zip(data["cases"], old.cases, strict=True)):
        for test, old_test in zip(case.get("tests", ()), old_case.tests, strict=True):
            if old_test.systems.keys() - names:
                raise ValueError(f"cases[{index}] has an unknown system")
            cells = [old_test.systems.get(name, _Cell()).measures() for name in names]
            measures = sorted({measure for cell in cells for measure in cell})
            test["results"] = {name: [[cell.get(name) for cell in cells]] for name in measures}
