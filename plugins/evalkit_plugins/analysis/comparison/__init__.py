"""Baselines, comparisons and the gate.

Each side is reduced to `evidence`, from runs or from a baseline file. Then come `pairing`,
the judging of `cells`, the `deltas` of each system, and the `verdict`.
"""

from evalkit_plugins.analysis.comparison.baseline_file import (
    Baseline,
    read_baseline,
    write_baseline,
)
from evalkit_plugins.analysis.comparison.baselines import make_baseline
from evalkit_plugins.analysis.comparison.comparing import (
    Base,
    compare,
    open_comparison,
    two_systems,
)
from evalkit_plugins.analysis.comparison.policy import FailOn, Gap, Policy
from evalkit_plugins.analysis.comparison.pooling import recent_runs
from evalkit_plugins.analysis.comparison.records import (
    CaseName,
    Cell,
    Comparison,
    Delta,
    Reason,
    SystemPair,
)

__all__ = [
    "Base",
    "Baseline",
    "CaseName",
    "Cell",
    "Comparison",
    "Delta",
    "FailOn",
    "Gap",
    "Policy",
    "Reason",
    "SystemPair",
    "compare",
    "make_baseline",
    "open_comparison",
    "read_baseline",
    "recent_runs",
    "two_systems",
    "write_baseline",
]
