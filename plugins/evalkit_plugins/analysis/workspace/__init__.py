"""The runs that a user names, wherever they are, as one set of SQL tables."""

from evalkit_plugins.analysis.workspace.references import Reference, find_run
from evalkit_plugins.analysis.workspace.workspace import Workspace, open_workspace

__all__ = ["Reference", "Workspace", "find_run", "open_workspace"]
