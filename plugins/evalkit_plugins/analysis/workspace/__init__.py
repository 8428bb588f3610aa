"""The runs that a user names, wherever they are, as one set of SQL tables."""

from evalkit_plugins.analysis.workspace.references import Reference, StoreLike, find_run
from evalkit_plugins.analysis.workspace.workspace import Workspace, open_workspace

__all__ = ["Reference", "StoreLike", "Workspace", "find_run", "open_workspace"]
