"""Everything that a report shows."""

from collections.abc import Callable, Iterator, Sequence
from typing import Self

from attrs import evolve, frozen

from evalkit import Notice
from evalkit_plugins.analysis.audit import Audit
from evalkit_plugins.analysis.comparison import Comparison
from evalkit_plugins.analysis.report.details import Detail
from evalkit_plugins.analysis.report.facets import Facet
from evalkit_plugins.analysis.report.grid import GridRow
from evalkit_plugins.analysis.report.trend import Trend
from evalkit_plugins.analysis.summary.summary import Summary, SystemSummary


@frozen(kw_only=True)
class ReportData:
    summary: Summary
    comparison: Comparison
    systems: list[SystemSummary]
    """The grid's columns, in the run's order. Of very many systems, only some are kept."""
    rows: list[GridRow]
    """Every case, with regressions and failures first."""
    facets: list[Facet]
    trend: Trend
    audit: Audit | None
    is_lower_better: bool
    """Whether a lower score is better."""
    has_baseline_file: bool
    """Whether the base is a baseline file, which has no outputs to show."""
    details: Callable[[Sequence[GridRow]], Iterator[Detail]]
    """Reads the rows' inputs and outputs as they are asked for, while the report is open."""

    def reworded(self, reword: Callable[[str], str]) -> Self:
        """A copy with `reword` applied to each message."""
        run = self.summary.run
        warnings = tuple(Notice(notice.code, reword(notice.message)) for notice in run.warnings)
        return evolve(
            self,
            summary=evolve(self.summary, run=evolve(run, warnings=warnings)),
            comparison=self.comparison.reworded(reword),
            audit=self.audit and self.audit.reworded(reword),
        )
