from .summary import Failure, Summary, SystemSummary, failures, summarize

__all__ = ["Failure", "Summary", "SystemSummary", "failures", "summarize"]
