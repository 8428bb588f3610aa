"""How much each measure moved, over the cases that have it on both sides."""

from collections import defaultdict
from collections.abc import Mapping
from typing import Any

from attrs import evolve

from evalkit import EvalkitError
from evalkit_plugins.analysis.comparison.inference.moments import Ints
from evalkit_plugins.analysis.comparison.inference.system import Fall
from evalkit_plugins.analysis.comparison.judgement import Assessed, Judgement
from evalkit_plugins.analysis.comparison.measures import COST, LATENCY, PASSED, SCORE
from evalkit_plugins.analysis.comparison.records import Delta
from evalkit_plugins.analysis.statistics import bonett_price, mean_interval, round_significant
from evalkit_plugins.engine.connection import of_runs

_SLICES = """
    select case_no, coalesce(
        c.metadata ->> $path, r.value, c.vars::json ->> $path, case when $key = 'task' then task end
    )
    from candidate_cases c left join (
        select case_no, min(r.metadata ->> $path) as value
        from results r join candidate_members m on m.run_id = r.run_id and m.id = r.case_id
        where {results} group by all
    ) r using (case_no)
"""
_KEYS = "select distinct unnest(json_keys(metadata)) from candidate_cases order by 1 limit 30"
_ORDER = (PASSED, SCORE, "metric", COST, LATENCY)
_NOTABLE_SHARE = 0.2
"""How far something that is no grade must move, of its own size, to be worth a mention."""
_NOTABLE_MS = 20


def add_deltas(judgement: Judgement) -> None:
    """Fill in the pairing's systems."""
    pairs = judgement.grid.pairing.systems
    for each in judgement.judged + judgement.reported:
        assessment, is_judged = each.assessment, each in judgement.judged
        falls, rises = assessment.falls(), assessment.rises()
        for system, rows in assessment.evidence.systems().items():
            delta, fall = _delta(each, rows), falls[system]
            move = min(fall, rises[system], key=lambda move: move.p)
            if is_judged:
                is_clear = assessment.is_clear(move)
                delta = evolve(delta, is_judged=True, is_clear=is_clear, p=fall.p)
                delta = evolve(delta, detectable=_detectable(each, delta, fall))
            elif each.measure.better is None or delta.kind in (COST, LATENCY):
                is_clear = move.p <= assessment.system_alpha or delta.after >= 3 * delta.before
                delta = evolve(delta, is_clear=is_clear and _is_notable(delta))
            pairs[system].deltas.append(delta)
    for pair in pairs.values():
        pair.deltas.sort(key=lambda delta: _ORDER.index(delta.kind))
        if main := pair.main_delta:
            pair.p = min(1.0, (main.p or 0) * len(pairs))


def _detectable(each: Assessed, delta: Delta, fall: Fall) -> float:
    """Quiet cells give a standard error of 0, but the interval allows for cases not tried."""
    by_test = fall.detectable(each.assessment.system_alpha) * each.assessment.scale
    low, high = delta.interval or (0, 0)
    return round_significant(max(by_test, (high - low) / 2))


def _is_notable(delta: Delta) -> bool:
    least = _NOTABLE_MS if delta.kind == LATENCY else 0
    return abs(delta.change) > max(_NOTABLE_SHARE * abs(delta.before), least)


def add_slices(judgement: Judgement, key: str) -> None:
    """The change in the main measure for each value that `key` has in the metadata or the vars."""
    pairing = judgement.grid.pairing
    path = "/" + key.replace("~", "~0").replace("/", "~1")
    sql = _SLICES.format(results=of_runs([run.id for run in pairing.candidate.runs], "r.run_id"))
    values: Mapping[int, str | None] = dict(pairing.workspace.rows(sql, {"path": path, "key": key}))
    if all(value is None for value in values.values()):
        keys = ", ".join(name for (name,) in pairing.workspace.rows(_KEYS)) or "none"
        raise EvalkitError(f"no case has {key!r} in its metadata", hint=f"The keys are: {keys}.")
    for main in judgement.judged[:1]:
        evidence, slices = main.assessment.evidence, defaultdict(list)
        for row, case in enumerate(evidence.case.tolist()):
            value = values[case]
            slices[value is None, value, int(evidence.system[row])].append(row)
        for (_, value, system), rows in sorted(slices.items()):
            pairing.systems[system].slices["(none)" if value is None else value] = _delta(
                main, rows
            )


def _delta(each: Assessed, rows: Ints | list[int]) -> Delta:
    sides = each.assessment.baseline.levels, each.assessment.evidence.current
    old, new = (each.in_own_units(side.mean[rows]) for side in sides)
    before, after = (round_significant(float(side.mean())) + 0.0 for side in (old, new))
    change, changes, interval = round_significant(after - before), new - old, None
    if each.measure.key == PASSED:
        interval = bonett_price(float(changes.sum()), float(changes @ changes), len(rows))
    elif len(rows) > 1:
        interval = mean_interval(change, round(float(changes.std(ddof=1)), 12), len(rows))
    kind: Any = each.measure.kind
    name = SCORE if kind == SCORE else each.measure.name
    return Delta(name, kind, len(rows), before, after, change, interval, each.measure.better)
