"""A comparison as tests: a suite for the gate's own checks, and one for each system."""

from collections import defaultdict

from evalkit_plugins.analysis.comparison.outline import grades
from evalkit_plugins.analysis.comparison.records import ComparisonData
from evalkit_plugins.rendering.junit import JUnitTest, Outcome

_OUTCOMES: dict[str, Outcome] = {"fail": "failure", "cannot-judge": "error"}
_REASON_CODES = {"broke": "broke", "errored": "errors", "missing": "missing-cells"}
"""The code of the reason that the cells of each status give rise to."""


def junit_suites(found: ComparisonData) -> list[tuple[str, list[JUnitTest]]]:
    """They hold a failure or an error exactly when the gate does not pass."""
    shown_by_cells = {_REASON_CODES.get(cell.status) for cell in found.cells}
    checks = [
        JUnitTest(reason.code, _OUTCOMES[reason.verdict], reason.message)
        for reason in found.reasons
        if reason.code not in shown_by_cells
    ]
    outcomes = {reason.code: _OUTCOMES[reason.verdict] for reason in found.reasons}
    by_system = defaultdict(list)
    for cell in found.cells:
        test = JUnitTest(cell.case)
        if cell.status not in ("same", "fixed"):
            before, after = grades(cell)
            outcome = outcomes.get(_REASON_CODES.get(cell.status, ""), "skipped")
            test = JUnitTest(cell.case, outcome, f"{cell.status}: {before} → {after}", cell.reason)
        by_system[cell.system].append(test)
    return [("gate", checks or [JUnitTest("thresholds and evidence")]), *sorted(by_system.items())]
