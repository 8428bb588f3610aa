"""What an audit found."""

from collections.abc import Callable, Sequence
from typing import Any, Literal, Self, get_args

from attrs import asdict, evolve, frozen

from evalkit import Notice, Run
from evalkit_plugins.analysis.settings import check_choice, check_number
from evalkit_plugins.analysis.statistics import round_significant
from evalkit_plugins.rendering.outline import Verdict

Kind = Literal["always passed", "always failed", "inverted", "leaning", "ordinary"]


@frozen
class AuditedCase:
    key: str
    case_id: str
    """Its `cases.id` in the newest run that has it."""
    name: str
    producer_id: str | None
    task: str | None
    results: int
    tokens: int | None
    cost: float | None
    kind: Kind
    difficulty: float | None
    """The mean over the systems, so that an easy case has a high pass rate."""
    discrimination: float | None
    """The correlation with the rest of the set. None if the case or the rest does not vary."""
    p: float | None
    """The p-value of the correlation, if that is negative."""
    graded: int
    """How many systems have a value for this case."""

    def reference(self) -> dict[str, Any]:
        return {
            "case": self.name,
            "key": self.key,
            "case_id": self.case_id,
            "producer_id": self.producer_id,
            "task": self.task,
        }


@frozen(kw_only=True)
class AuditedSystem:
    name: str
    fingerprint: str
    runs: list[str]
    graded: int
    """How many cases have a value for this system."""
    errors: int
    mean: float | None
    adjusted: float | None
    """The estimated mean over all shared cases, by which the system is ranked."""
    rank: int | None
    """1 plus the number of significantly better systems. None if it cannot be compared."""
    tied_with: list[str]


@frozen
class Spending:
    """The results, cost and tokens that some cases used in the audited runs."""

    cases: int
    results: int
    cost: float | None
    tokens: int | None


@frozen
class Reduction:
    cases: list[AuditedCase]
    reliability: float | None


@frozen(kw_only=True)
class Audit:
    runs: Sequence[Run]
    measure: str
    """`pass rate`, `score`, or a metric's name."""
    lower_is_better: bool
    cases: list[AuditedCase]
    systems: list[AuditedSystem]
    """The best first."""
    reliability: float | None
    smallest_difference: float | None
    duplicates: list[list[AuditedCase]]
    """Groups in which each input is nearly the same as the first."""
    reduced: Reduction
    gaps: list[Notice]
    """Missing evidence. With any, the audit cannot pass."""
    notes: list[Notice]

    @property
    def coverage(self) -> float:
        """The share of cells that have a value."""
        cells = len(self.cases) * len(self.systems)
        return sum(system.graded for system in self.systems) / cells if cells else 0

    def having(self, kind: Kind) -> list[AuditedCase]:
        """The cases of one kind, with the smallest p first."""
        check_choice("kind", kind, get_args(Kind))
        found = [case for case in self.cases if case.kind == kind]
        return sorted(found, key=lambda case: (case.p or 0, case.discrimination or 0))

    def reworded(self, reword: Callable[[str], str]) -> Self:
        """A copy with `reword` applied to each message."""
        return evolve(
            self,
            gaps=[Notice(gap.code, reword(gap.message)) for gap in self.gaps],
            notes=[Notice(note.code, reword(note.message)) for note in self.notes],
        )

    def verdict(self, fail_under: float) -> Verdict:
        """Whether the reliability is at least `fail_under`."""
        check_reliability(fail_under)
        if self.reliability is not None and self.reliability < fail_under:
            return "fail"
        return "cannot-judge" if self.gaps else "pass"

    def as_json(self) -> dict[str, Any]:
        def listed(kind: Kind) -> list[dict[str, Any]]:
            return [
                case.reference()
                | {
                    "p": case.p,
                    "discrimination": case.discrimination,
                    "difficulty": case.difficulty,
                }
                for case in self.having(kind)
            ]

        passed, failed = self.having("always passed"), self.having("always failed")
        return {
            "cases": len(self.cases),
            "systems": len(self.systems),
            "measure": self.measure,
            "lower_is_better": self.lower_is_better,
            "coverage": self.coverage,
            "errors": sum(system.errors for system in self.systems),
            "reliability": self.reliability,
            "smallest_difference": self.smallest_difference,
            "ranking": [asdict(system) for system in self.systems],
            "always_pass": len(passed),
            "always_fail": len(failed),
            "always_pass_cases": [case.reference() for case in passed],
            "always_fail_cases": [case.reference() for case in failed],
            "spent": {
                "all": asdict(spending(self.cases)),
                "always_pass": asdict(spending(passed)),
                "always_fail": asdict(spending(failed)),
                "reduced": asdict(spending(self.reduced.cases)),
            },
            "inverted": listed("inverted"),
            "leaning": listed("leaning"),
            "duplicates": [[case.reference() for case in group] for group in self.duplicates],
            "reduced": {"cases": len(self.reduced.cases), "reliability": self.reduced.reliability},
            "gaps": [asdict(gap) for gap in self.gaps],
            "notes": [asdict(note) for note in self.notes],
        }


def spending(cases: list[AuditedCase]) -> Spending:
    costs = [case.cost for case in cases if case.cost is not None]
    tokens = [case.tokens for case in cases if case.tokens is not None]
    results = sum(case.results for case in cases)
    cost = round_significant(sum(costs)) if costs else None
    return Spending(len(cases), results, cost, sum(tokens) if tokens else None)


def check_reliability(fail_under: float) -> None:
    check_number("fail_under", fail_under, most=1)
