"""The audit's cases as spots on a map of difficulty against discrimination."""

from collections import defaultdict
from statistics import fmean
from typing import Any

from evalkit import brief
from evalkit_plugins.analysis.audit import Audit, AuditedCase
from evalkit_plugins.rendering import display

_STEPS = 24
"""Cases that share one of so many steps on both axes are one spot, which bounds the spots."""


def map_of(audit: Audit | None) -> tuple[dict[str, Any] | None, dict[str, int]]:
    """The script's data, and the number of each case's spot by its id."""
    placed = [(c, c.difficulty) for c in (audit.cases if audit else ()) if c.difficulty is not None]
    if not audit or not placed:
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
