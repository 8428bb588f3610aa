"""Questions about runs, answered by SQL over the documented tables.

Open a `Workspace` on a store, on plain files or on both, and hand it to the functions here.
Baselines, comparisons and the gate are in `evalkit_plugins.analysis.comparison`.
"""

from evalkit_plugins.analysis.exporting import export
from evalkit_plugins.analysis.querying import query, query_to_file
from evalkit_plugins.analysis.summary import Failure, Summary, SystemSummary, failures, summarize
from evalkit_plugins.analysis.workspace import Workspace, find_run, open_workspace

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
