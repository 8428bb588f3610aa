from .contents import open_report, report_of
from .page import Report

__all__ = ["Report", "open_report", "report_of"]
