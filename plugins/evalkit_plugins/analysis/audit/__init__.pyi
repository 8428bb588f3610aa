from .records import Audit, AuditedCase, AuditedSystem, spending
from .reduction import write_reduced
from .steps import audit

__all__ = ["Audit", "AuditedCase", "AuditedSystem", "audit", "spending", "write_reduced"]
