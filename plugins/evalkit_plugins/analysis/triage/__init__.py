"""Groups failures and regressions by what they share.

`traits` finds in SQL what each cell has: its slices, failed assertions, error and kind of output.
`groups` keeps the traits that set the failing cells apart, and `records` puts them into words.
"""

from evalkit_plugins.analysis.triage.groups import failure_groups, find_groups
from evalkit_plugins.analysis.triage.records import Group, Status
from evalkit_plugins.analysis.triage.traits import Target

__all__ = ["Group", "Status", "Target", "failure_groups", "find_groups"]
