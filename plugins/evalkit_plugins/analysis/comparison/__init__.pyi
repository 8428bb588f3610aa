from .baseline_file import Baseline, read_baseline, write_baseline
from .baselines import make_baseline
from .confirmation.harness import RerunCase, Reruns
from .confirmation.shell import ShellCommand
from .pairs.systems import two_systems
from .policy import FailOn, Gap, Policy
from .records import CaseName, Cell, Delta, Reason, SystemPair
from .result import Comparison
from .steps import Base, compare, open_comparison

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
    "RerunCase",
    "Reruns",
    "ShellCommand",
    "SystemPair",
    "compare",
    "make_baseline",
    "open_comparison",
    "read_baseline",
    "two_systems",
    "write_baseline",
]
