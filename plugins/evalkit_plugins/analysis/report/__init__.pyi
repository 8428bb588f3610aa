from .contents import open_report, report_of
from .details import Detail
from .grid import GridCell, GridRow, worth_opening
from .page import Report

__all__ = ["Detail", "GridCell", "GridRow", "Report", "open_report", "report_of", "worth_opening"]
