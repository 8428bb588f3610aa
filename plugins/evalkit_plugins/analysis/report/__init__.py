"""Everything that the report shows of a run, whatever it is laid out as."""

from evalkit_plugins.analysis.report.details import Detail
from evalkit_plugins.analysis.report.gathering import Report, gather_report
from evalkit_plugins.analysis.report.grid import GridCell, GridRow

__all__ = ["Detail", "GridCell", "GridRow", "Report", "gather_report"]
