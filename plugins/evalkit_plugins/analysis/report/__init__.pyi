from .details import Detail
from .gathering import Report, open_report
from .grid import GridCell, GridRow, worth_opening

__all__ = ["Detail", "GridCell", "GridRow", "Report", "open_report", "worth_opening"]
