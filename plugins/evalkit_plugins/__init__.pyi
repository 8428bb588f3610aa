from .analysis.audit.api import audit
from .analysis.comparison.api import accept, compare, gate
from .analysis.comparison.baselines import baseline
from .analysis.history.api import history
from .analysis.history.retention import prune
from .analysis.queries.api import export, sql, table
from .analysis.report.api import report
from .analysis.summary.api import summarize
from .mapping.reader import table_reader

__all__ = [
    "accept",
    "audit",
    "baseline",
    "compare",
    "export",
    "gate",
    "history",
    "prune",
    "report",
    "sql",
    "summarize",
    "table",
    "table_reader",
]
