"""The audit's cases as spots on a map of difficulty against discrimination."""

from collections import defaultdict
from statistics import fmean
from typing import Any

from evalkit import brief
from evalkit_plugins.analysis.audit import Audit, AuditedCase
from evalkit_plugins.rendering import display

_STEPS = 24
"""Each axis is cut into this many steps. The cases of one kind in one square share a spot."""


def map_of(audit: Audit | None) -> tuple[dict[str, Any] | None, dict[str, int]]:
    """The map's data for the page's script, and the index of each case's spot by case id."""
    if audit is None:
        return None, {}
    placed = [(case, case.difficulty) for case in audit.cases if case.difficulty is not None]
    if not placed:
        return None, {}
    low, high = min(x for _, x in placed), max(x for _, x in placed)
    groups: defaultdict[object, list[AuditedCase]] = defaultdict(list)
    for case, difficulty in placed:
        across = (difficulty / 2 - low / 2) / (high / 2 - low / 2 or 1)  # halved against overflow
        up = (case.discrimination or 0) / 2
        groups[_kind(case), round(across * _STEPS), round(up * _STEPS)].append(case)
    data = {
        "measure": brief(audit.measure, 60),
        "reliability": audit.reliability is not None and display.number(audit.reliability),
        "notes": [brief(notice.message, 300) for notice in (*audit.gaps, *audit.notes)],
        "ungraded": len(audit.cases) - len(placed),
        "spots": list(map(_spot, groups.values())),
    }
    return data, {c.case_id: n for n, cases in enumerate(groups.values()) for c in cases}


def _kind(case: AuditedCase) -> str:
    if case.kind != "ordinary":
        return case.kind
    return "useful" if (case.discrimination or 0) > 0 else "neutral"


def _spot(cases: list[AuditedCase]) -> dict[str, Any]:
    return {
        "kind": _kind(cases[0]),
        "x": sum((case.difficulty or 0) / len(cases) for case in cases),
        "y": fmean(case.discrimination or 0 for case in cases),
        "cases": len(cases),
        "name": brief(cases[0].name, 60),
    }
