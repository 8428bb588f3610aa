"""Whether an eval set can tell systems apart.

The runs' `systems` are joined, and their results laid out as a `grid` of cases by systems. A
`model` of it gives the reliability and the ranking; then come each case's `discrimination`, the
`duplicates`, the `reduction`, and the `caveats`.
"""

from evalkit_plugins.analysis.audit.auditing import audit
from evalkit_plugins.analysis.audit.records import (
    Audit,
    AuditedCase,
    AuditedSystem,
    Kind,
    Reduction,
    Spending,
    spending,
)
from evalkit_plugins.analysis.audit.reduction import write_reduced

__all__ = [
    "Audit",
    "AuditedCase",
    "AuditedSystem",
    "Kind",
    "Reduction",
    "Spending",
    "audit",
    "spending",
    "write_reduced",
]
