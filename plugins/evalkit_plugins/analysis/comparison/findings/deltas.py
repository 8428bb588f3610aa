"""How much each measure moved, over the cases that have it on both sides."""

from collections import defaultdict
from typing import Any

from attrs import evolve

from evalkit_plugins.analysis.comparison.arrays import Ints, dot
from evalkit_plugins.analysis.comparison.inference.assessment import Assessment
from evalkit_plugins.analysis.comparison.inference.scale import least_material
from evalkit_plugins.analysis.comparison.inference.system import Fall
from evalkit_plugins.analysis.comparison.judgement import Judgement
from evalkit_plugins.analysis.comparison.measures import COST, LATENCY, PASSED, SCORE
from evalkit_plugins.analysis.comparison.records import ComparisonData, Delta
from evalkit_plugins.analysis.slices import NO_VALUE, breakdown
from evalkit_plugins.analysis.statistics import (
    bonett_price,
    mean_interval,
    round_significant,
    student_quantile,
)

_SLICES = "select cell_no, list(value) from ({}) group by cell_no"
_CASE_IDS = "select id from candidate_members where case_no in (select unnest($numbers::bigint[]))"
_ORDER = (PASSED, SCORE, "metric", COST, LATENCY)
_NOTABLE_SHARE = 0.2
"""The relative change from which a measure that is not a grade is worth a mention."""
_NOTABLE_MS = 20
_POWER_Z = 0.8416
"""How many standard errors beyond a threshold a drop must be to be found 80% of the time."""


def add_deltas(judgement: Judgement) -> None:
    """Fill in the `deltas` and the p-value of each pair of systems."""
    pairs, judged = judgement.pairing.systems, set(judgement.judged)
    for each in judgement.judged + judgement.reported:
        for system, rows in each.systems.items():
            delta, fall = _delta(each, rows), each.falls[system]
            move = min(fall, each.rises[system], key=lambda move: move.p)
            if each in judged:
                is_clear = each.settled.get(system, each.is_clear(move))
                delta = evolve(delta, is_judged=True, is_clear=is_clear, p=fall.p)
                delta = evolve(delta, detectable=_detectable(each, delta, fall))
            elif each.measure.better is None or delta.kind in (COST, LATENCY):
                is_clear = move.p <= each.system_alpha or delta.after >= 3 * delta.before
                delta = evolve(delta, is_clear=is_clear and _is_notable(delta))
            pairs[system].deltas.append(delta)
    for pair in pairs.values():
        pair.deltas.sort(key=lambda delta: _ORDER.index(delta.kind))
        if main := pair.main_delta:
            pair.p = min(1.0, (main.p or 0) * len(pairs))


def _detectable(each: Assessment, delta: Delta, fall: Fall) -> float:
    """The smallest drop that is material, and that the test would usually find."""
    found = (student_quantile(each.system_alpha, fall.freedom) + _POWER_Z) * fall.error
    by_test = max(found, least_material(delta.before / each.unit)) * each.scale
    # Quiet cells give a standard error of 0, but the interval allows for cases not tried.
    low, high = delta.interval or (0, 0)
    return round_significant(max(by_test, (high - low) / 2))


def _is_notable(delta: Delta) -> bool:
    least = _NOTABLE_MS if delta.kind == LATENCY else 0
    return abs(delta.change) > max(_NOTABLE_SHARE * abs(delta.before), least)


def add_slices(found: ComparisonData, judgement: Judgement, key: str) -> None:
    """How the run did, and the change in the main measure, for each value of `key`."""
    grid, pairing = judgement.grid, judgement.pairing
    [run] = pairing.candidate.runs
    known = pairing.workspace.rows(_CASE_IDS, {"numbers": grid.case[grid.is_known].tolist()})
    found.sliced_by = key
    found.slices = breakdown(pairing.workspace, run, key, without=[id_ for (id_,) in known])
    values_of = dict(pairing.workspace.rows(_SLICES.format(grid.slices_sql(key))))
    if judgement.judged:
        main = judgement.judged[0]
        systems, slices = main.system.tolist(), defaultdict(list)
        for row, cell in enumerate(main.cells.tolist()):
            for value in values_of.get(cell, [NO_VALUE]):
                slices[value == NO_VALUE, value, systems[row]].append(row)
        for (_, value, system), rows in sorted(slices.items()):
            pairing.systems[system].slices[value] = _delta(main, rows)


def _delta(each: Assessment, rows: Ints | list[int]) -> Delta:
    old, new = (side.mean[rows] * each.unit for side in (each.baseline.levels, each.current))
    before, after = (round_significant(float(side.mean())) + 0.0 for side in (old, new))
    change, changes, interval = round_significant(after - before), new - old, None
    if each.measure.key == PASSED:
        interval = bonett_price(float(changes.sum()), dot(changes, changes), len(rows))
    elif len(rows) > 1:
        interval = mean_interval(change, round(float(changes.std(ddof=1)), 12), len(rows))
    kind: Any = each.measure.kind
    name = SCORE if kind == SCORE else each.measure.name
    return Delta(name, kind, len(rows), before, after, change, interval, each.measure.better)
