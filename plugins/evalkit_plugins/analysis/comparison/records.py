"""What a comparison finds."""

from collections import Counter
from typing import Any, Literal, get_args

from attrs import Factory, asdict, define, frozen
from attrs.filters import exclude
from msgspec import Struct

from evalkit import Run
from evalkit_plugins.analysis.comparison.policy import Direction, Gap, Policy
from evalkit_plugins.analysis.settings import check_choice
from evalkit_plugins.analysis.slices import SliceSummary
from evalkit_plugins.analysis.triage import Group
from evalkit_plugins.rendering import display
from evalkit_plugins.rendering.outline import Verdict

Status = Literal["broke", "fixed", "noisy", "errored", "missing", "known", "same"]
Outcome = Literal["confirmed", "unsettled", "worse-on-base", "flaky"]
"""What re-running a suspect showed, the gravest first."""
LISTED: tuple[Status, ...] = ("broke", "fixed", "noisy", "errored", "missing", "known")


@frozen
class Reason:
    code: str
    verdict: Verdict
    """Its effect on the gate. `pass` is for a note, or for something that is allowed."""
    message: str
    summary: str = ""
    """A few words for the headline. A note that has none is left out of it."""


def gap(policy: Policy, kind: Gap, message: str, summary: str = "", code: str = "") -> Reason:
    """Some missing evidence, which the policy may allow."""
    if kind in policy.allow:
        return Reason(code or kind, "pass", f"{message} (allowed)")
    advised = f"{message} (`allow={[kind]}` tolerates this)"
    return Reason(code or kind, "cannot-judge", advised, summary or message)


class Cell(Struct, gc=False):
    """One case on one system. A side has passes and trials, a score, or both."""

    status: Status
    case: str
    key: str
    case_id: str
    system: str
    base_passes: int | None = None
    base_trials: int | None = None
    passes: int | None = None
    trials: int | None = None
    base_score: float | None = None
    score: float | None = None
    reason: str | None = None
    base_output: str | None = None
    output: str | None = None
    measure: str | None = None
    """What it broke on, if that is not the main measure. The scores are then this measure's."""
    is_confirmed: bool | None = None
    """For a cell that broke, whether there were trials enough to rule out noise."""
    is_already_failing: bool = False
    """Whether it fails in the baseline too."""
    since: str | None = None
    """For a cell that began to fail during the baseline's runs, the first such run."""


@frozen
class CaseName:
    case: str
    key: str


@frozen
class Edit:
    """A case that was edited, and the baseline's case that it is paired with."""

    case: str
    key: str
    base_case: str
    base_key: str
    changes: list[str]


@frozen
class Delta:
    """The change in one measure, over the cases that have it on both sides."""

    measure: str
    kind: Literal["passed", "score", "metric", "cost", "latency"]
    cases: int
    before: float
    after: float
    change: float
    interval: tuple[float, float] | None
    better: Direction | None = "higher"
    """None for a count."""
    is_judged: bool = False
    """Whether a clear change for the worse fails the gate."""
    is_clear: bool = False
    """Whether the change is both material and beyond chance."""
    p: float | None = None
    """The p-value of a change for the worse, before any correction."""
    detectable: float | None = None
    """How large a change for the worse could have gone unnoticed."""

    @property
    def is_worse(self) -> bool:
        return self.change > 0 if self.better == "lower" else self.change < 0

    @property
    def from_to(self) -> str:
        return f"from {self.shown(self.before)} to {self.shown(self.after)}"

    def shown(self, value: float) -> str:
        """A value in the measure's unit."""
        units = {"passed": display.percent, "cost": display.dollars, "latency": display.duration}
        return units.get(self.kind, display.number)(value)

    def signed(self, change: float) -> str:
        text = f"{abs(change) * 100:.1f} pt" if self.kind == "passed" else self.shown(abs(change))
        is_shown_as_zero = not any(digit in text for digit in "123456789")
        return text if is_shown_as_zero else f"{'-' if change < 0 else '+'}{text}"


@frozen
class FigureChange:
    """One of the producer's figures, in the baseline's newest run and in this one."""

    name: str
    before: float
    after: float
    better: Direction | None
    is_headline: bool
    is_judged: bool
    """Whether it is judged as a figure. A mean of the results is judged by its cells."""


@define
class SystemPair:
    name: str
    base_name: str
    changes: list[str]
    """What differs in its provider, prompt or config."""
    templates: tuple[str, str] | None = None
    """The prompt before and after, if it changed and both are known."""
    figures: list[FigureChange] = Factory(list)
    deltas: list[Delta] = Factory(list)
    slices: dict[str, Delta] = Factory(dict)
    p: float | None = None
    """The p-value of an overall drop, corrected for the number of systems."""

    @property
    def main_delta(self) -> Delta | None:
        """The change in the compared metric, else in the pass rate, else in the score."""
        return next((delta for delta in self.deltas if delta.is_judged), None)


@frozen
class FreshResult:
    """One side's fresh trials of a suspect."""

    trials: int
    mean: float
    passes: int | None
    """None unless the measure is the verdict."""


@frozen
class Suspect:
    """A cell that looked worse, or with no case a whole system, and what re-running it showed."""

    outcome: Outcome
    case: str | None
    case_id: str | None
    system: str
    measure: str
    base: FreshResult | None
    candidate: FreshResult | None


@frozen
class RerunReport:
    calls: int
    cost_usd: float | None
    max_calls: int
    suspects: list[Suspect]


@define(kw_only=True)
class ComparisonData:
    base: str | None
    candidate: str
    runs: list[Run] = Factory(list)
    """The runs that were read: the candidate, then those of the base."""
    findings: list[Reason] = Factory(list)
    groups: list[Group] = Factory(list)
    """What the regressions share, largest first. Without a baseline, what the failures share."""
    paired: int = 0
    cells: list[Cell] = Factory(list)
    added: list[CaseName] = Factory(list)
    removed: list[CaseName] = Factory(list)
    edited: list[Edit] = Factory(list)
    """Paired cases whose input, id or assertions changed."""
    systems: list[SystemPair] = Factory(list)
    added_systems: list[str] = Factory(list)
    missing_systems: list[str] = Factory(list)
    sliced_by: str | None = None
    slices: list[SliceSummary] = Factory(list)
    """How the run did on each slice, paired or not. Each of `systems` has the changes."""
    claim: str = "nothing got clearly worse"
    """What a pass means, under the policy."""
    pass_rate: float | None = None
    """The pass rate of all the run's results, whether paired or not."""
    errors: int = 0
    """How many of the run's results are errors."""
    already_failing: int = 0
    """How many cases fail in the baseline too."""
    failing_on_baseline: list[Cell] = Factory(list)
    """The already failing cells that began to fail during the baseline's runs."""
    added_failing: list[Cell] = Factory(list)
    reruns: RerunReport | None = None

    @property
    def verdict(self) -> Verdict:
        found = {reason.verdict for reason in self.findings}
        if "fail" in found:
            return "fail"
        return "cannot-judge" if "cannot-judge" in found else "pass"

    def __bool__(self) -> bool:
        """Whether it passed, so that `assert gate(...)` does what it seems to."""
        return self.verdict == "pass"

    @property
    def reasons(self) -> list[Reason]:
        """Why it did not pass, failures first."""
        return [r for v in ("fail", "cannot-judge") for r in self.findings if r.verdict == v]

    @property
    def notes(self) -> list[Reason]:
        return [reason for reason in self.findings if reason.verdict == "pass"]

    @property
    def judged_figures(self) -> list[FigureChange]:
        return [figure for system in self.systems for figure in system.figures if figure.is_judged]

    @property
    def suspects(self) -> list[Suspect]:
        return self.reruns.suspects if self.reruns else []

    def has(self, *codes: str) -> bool:
        return any(reason.code in codes for reason in self.findings)

    def having(self, status: Status) -> list[Cell]:
        check_choice("status", status, get_args(Status))
        return [cell for cell in self.cells if cell.status == status]

    @property
    def counts(self) -> dict[str, int]:
        cases = {"paired": self.paired, "added": len(self.added), "removed": len(self.removed)}
        cases["edited"] = len(self.edited)
        cells = Counter(cell.status for cell in self.cells)
        return cases | {status: cells[status] for status in LISTED}

    def as_json(self) -> dict[str, Any]:
        return {
            "verdict": self.verdict,
            "reasons": [reason.message for reason in self.reasons],
            "counts": self.counts,
            **{status: self.having(status) for status in LISTED},
            **asdict(self, recurse=False, filter=exclude("cells", "paired", "runs")),
        }
