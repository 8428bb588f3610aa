"""Follows each case of some pooled runs back through its edits, so that it keeps its history."""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from evalkit import Run
from evalkit_plugins.analysis.cases import read_cases
from evalkit_plugins.analysis.comparison.arrays import distinct
from evalkit_plugins.analysis.comparison.inference.scale import ROUNDING
from evalkit_plugins.analysis.comparison.measures import COST, ERROR, LATENCY
from evalkit_plugins.analysis.comparison.trials import TrialsByMeasure, key_of
from evalkit_plugins.analysis.workspace import Workspace
from evalkit_plugins.engine.connection import of_runs
from evalkit_plugins.matching.case_pairs import pair_cases
from evalkit_plugins.matching.edits import describe_edit

_Version = tuple[str, str]
"""A case's key and variant."""

_LAST_SEEN = """
    select min(age), key, variant from cases join {side}_runs using (run_id) where {runs}
    group by key, variant having min(age) > 0
"""
_COLUMNS = dict.fromkeys(("key", "variant", "new_key", "new_variant"), "varchar")
_BEFORE_EDITS = "select case_no, age from {side}_members where is_before_edit"
_USUAL_DEVIATIONS = 3


def fill_edits(workspace: Workspace, side: str, runs: Sequence[Run]) -> None:
    """Make the table `{side}_edits`, which leads from a case's old versions to its newest.

    `runs` is newest first.
    """
    last_seen: defaultdict[int, set[_Version]] = defaultdict(set)
    if len(runs) > 1:
        sql = _LAST_SEEN.format(side=side, runs=of_runs([run.id for run in runs]))
        for age, key, variant in workspace.rows(sql):
            last_seen[age].add((key, variant))
    # If most cases change time and again, a var differs in every run. That is for `ignore_vars`.
    if sum(len(versions) > runs[age].cases / 2 for age, versions in last_seen.items()) > 1:
        last_seen.clear()

    newest: dict[_Version, tuple[str, str, bool]] = {}
    for age in sorted(last_seen):
        for old, new in pair_cases(*(read_cases(workspace, runs[n].id) for n in (age, age - 1))):
            if (old.key, old.variant) in last_seen[age]:
                version = new.key, new.variant
                key, variant, is_edited = newest.get(version, (*version, False))
                is_edited = is_edited or bool(describe_edit(old, new))
                newest[old.key, old.variant] = key, variant, is_edited
    rows = [old + new for old, new in newest.items()]
    workspace.put(f"{side}_edits", _COLUMNS | {"is_edited": "boolean"}, rows)


def forget_what_edits_changed(
    workspace: Workspace, side: str, trials: TrialsByMeasure
) -> TrialsByMeasure:
    """Drop a cell's runs from before an edit, if its results since are clearly different."""
    case, age = workspace.arrays(_BEFORE_EDITS.format(side=side))
    if not len(case):
        return trials
    edited = key_of(case, 0, age)
    is_old = {name: np.isin(key_of(t.case, 0, t.age), edited) for name, t in trials.items()}
    changed = []
    for name in trials.keys() - {ERROR, COST, LATENCY}:
        old, new = trials[name][is_old[name]], trials[name][~is_old[name]]
        before = old.pooled(old.cell)
        after = new.pooled(new.cell).at(before.key)
        usual = _USUAL_DEVIATIONS * np.sqrt(before.variance) + ROUNDING
        changed.append(before.key[(after.count == 0) | (abs(after.mean - before.mean) > usual)])
    stale = distinct(*changed)
    kept = {name: t[~(is_old[name] & np.isin(t.cell, stale))] for name, t in trials.items()}
    return TrialsByMeasure(kept)
