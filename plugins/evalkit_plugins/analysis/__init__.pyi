from .queries import export, query, query_to_file
from .summary import Failure, Summary, SystemSummary, failures, summarize
from .workspace import Workspace, find_run, open_workspace

__all__ = [
    "Failure",
    "Summary",
    "SystemSummary",
    "Workspace",
    "export",
    "failures",
    "find_run",
    "open_workspace",
    "query",
    "query_to_file",
    "summarize",
]
