"""Everything that the report shows of a run, whatever it is laid out as."""

from evalkit_plugins.analysis.report.details import Detail
from evalkit_plugins.analysis.report.gathering import Report, open_report
from evalkit_plugins.analysis.report.grid import GridCell, GridRow, worth_opening

__all__ = ["Detail", "GridCell", "GridRow", "Report", "open_report", "worth_opening"]
