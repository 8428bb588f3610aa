from .contents import open_report as open_report
from .contents import report_of as report_of
from .page import Report as Report
