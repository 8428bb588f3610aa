"""What `compare` and `gate` return."""

from collections import defaultdict
from collections.abc import Callable
from typing import Self

from attrs import define, evolve

from evalkit_plugins.analysis.comparison.headline import headline, remarks
from evalkit_plugins.analysis.comparison.outline import grades, sections
from evalkit_plugins.analysis.comparison.records import ComparisonData
from evalkit_plugins.rendering.junit import JUnitTest, Outcome, to_junit
from evalkit_plugins.rendering.markdown import to_markdown
from evalkit_plugins.rendering.outline import Outline

_OUTCOMES: dict[str, Outcome] = {"fail": "failure", "cannot-judge": "error"}
_REASON_CODES = {"broke": "broke", "errored": "errors", "missing": "missing-cells"}
"""The code of the reason that the cells of each status give rise to."""


@define(kw_only=True, repr=False)
class Comparison(ComparisonData):
    """What a comparison found, and the ways to show it."""

    def __repr__(self) -> str:
        return f"<Comparison {headline(self)}>"

    def to_markdown(self) -> str:
        """A summary that fits in a pull-request comment."""
        return to_markdown(self)

    def to_junit(self) -> bytes:
        """JUnit XML, which holds a failure or an error exactly when the gate does not pass."""
        return to_junit(self)

    def reworded(self, reword: Callable[[str], str]) -> Self:
        """A copy with `reword` applied to each message."""
        return evolve(self, findings=[evolve(r, message=reword(r.message)) for r in self.findings])

    def outline(self) -> Outline:
        causes = [(group.summary, group.example_line) for group in self.groups]
        return Outline(self.verdict, headline(self), remarks(self), list(sections(self)), causes)

    def junit_suites(self) -> list[tuple[str, list[JUnitTest]]]:
        """A suite for the gate's own checks, and one for each system."""
        shown_by_cells = {_REASON_CODES.get(cell.status) for cell in self.cells}
        checks = [
            JUnitTest(reason.code, _OUTCOMES[reason.verdict], reason.message)
            for reason in self.reasons
            if reason.code not in shown_by_cells
        ]
        outcomes = {reason.code: _OUTCOMES[reason.verdict] for reason in self.reasons}
        by_system = defaultdict(list)
        for cell in self.cells:
            test = JUnitTest(cell.case)
            if cell.status not in ("same", "fixed"):
                before, after = grades(cell)
                outcome = outcomes.get(_REASON_CODES.get(cell.status, ""), "skipped")
                message = f"{cell.status}: {before} → {after}"
                test = JUnitTest(cell.case, outcome, message, cell.reason)
            by_system[cell.system].append(test)
        return [
            ("gate", checks or [JUnitTest("thresholds and evidence")]),
            *sorted(by_system.items()),
        ]
