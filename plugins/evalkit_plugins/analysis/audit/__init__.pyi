from .records import Audit, AuditedCase, AuditedSystem, Kind, Reduction, Spending, spending
from .reduction import write_reduced
from .steps import audit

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
