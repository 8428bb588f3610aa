"""A run's cases, as matching takes them."""

from evalkit_plugins.analysis.workspace import Workspace
from evalkit_plugins.engine.connection import of_runs
from evalkit_plugins.matching.cases import FACT_COLUMNS, CaseFacts


def read_cases(workspace: Workspace, run_id: str) -> list[CaseFacts]:
    """Each one's `number` is its place in the list."""
    sql = f"select key, {FACT_COLUMNS} from cases c where {of_runs([run_id])} order by id"
    return [CaseFacts(number, *row) for number, row in enumerate(workspace.rows(sql))]
