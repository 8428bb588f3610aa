from .queries.answers import query
from .summary.summary import Failure, Summary, SystemSummary, failures, summarize
from .workspace import Workspace, find_run, open_workspace

__all__ = [
    "Failure",
    "Summary",
    "SystemSummary",
    "Workspace",
    "failures",
    "find_run",
    "open_workspace",
    "query",
    "summarize",
]
