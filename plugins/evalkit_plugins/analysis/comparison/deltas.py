"""How much each measure moved, case by case."""

from collections.abc import Iterator, Mapping
from typing import Any

from evalkit import EvalkitError
from evalkit_plugins.analysis.comparison.evidence import METRIC, Side
from evalkit_plugins.analysis.comparison.records import Delta, SystemPair
from evalkit_plugins.analysis.statistics import mean_interval, round_significant, unseen_interval
from evalkit_plugins.analysis.workspace import Workspace
from evalkit_plugins.engine.connection import literal, of_runs

_DELTAS = """
    select c.system_no, {slice} as slice, c.measure, count(*),
        avg(b.total / b.n), avg(c.total / c.n), stddev_samp(c.total / c.n - b.total / b.n)
    from candidate_cells c
    join case_pairs p on p.case_no = c.case_no
    join system_pairs s on s.system_no = c.system_no
    join base_cells b on b.case_no = p.base_no and b.system_no = s.base_no and b.measure = c.measure
    {joins}
    where {measures} and c.case_no not in (select case_no from known_failures)
    group by all order by all
"""
_SLICES = """
    create or replace temp table slices as
    select case_no, coalesce(
        c.metadata ->> $path, r.value, c.vars::json ->> $path, case when $key = 'task' then task end
    ) as value
    from candidate_cases c left join (
        select case_no, min(r.metadata ->> $path) as value
        from results r join candidate_members m on m.run_id = r.run_id and m.id = r.case_id
        where {results} group by all
    ) r using (case_no)
"""
_KEYS = "select distinct unnest(json_keys(metadata)) from candidate_cases order by 1 limit 30"
_TITLES = {"passed": "pass rate", "score": "score", "cost": "cost", "latency": "latency"}
_ORDER = ("passed", "score", "metric", "cost", "latency")


def add_deltas(workspace: Workspace, pairs: Mapping[int, SystemPair]) -> None:
    for system, _, delta in _deltas(workspace, "null", "", "c.measure <> 'error'"):
        pairs[system].deltas.append(delta)
    for pair in pairs.values():
        pair.deltas.sort(key=lambda delta: _ORDER.index(delta.kind))


def add_slices(
    workspace: Workspace, pairs: Mapping[int, SystemPair], candidate: Side, key: str, measure: str
) -> None:
    """The change in `measure` for each value that `key` has in the metadata or the vars."""
    path = "/" + key.replace("~", "~0").replace("/", "~1")
    sql = _SLICES.format(results=of_runs([run.id for run in candidate.runs], "r.run_id"))
    workspace.rows(sql, {"path": path, "key": key})
    if not workspace.rows("select 1 from slices where value is not null limit 1"):
        keys = ", ".join(name for (name,) in workspace.rows(_KEYS)) or "none"
        raise EvalkitError(f"no case has {key!r} in its metadata", hint=f"The keys are: {keys}.")
    joins, wanted = "join slices on slices.case_no = c.case_no", f"c.measure = {literal(measure)}"
    for system, value, delta in _deltas(workspace, "slices.value", joins, wanted):
        pairs[system].slices["(none)" if value is None else value] = delta


def _deltas(
    workspace: Workspace, slice: str, joins: str, measures: str
) -> Iterator[tuple[int, Any, Delta]]:
    rows = workspace.rows(_DELTAS.format(slice=slice, joins=joins, measures=measures))
    for system, value, measure, cases, before, after, deviation in rows:
        before, after = round_significant(before), round_significant(after)
        change = round_significant(after - before)
        interval = mean_interval(change, round(deviation, 12), cases) if cases > 1 else None
        if measure == "passed":
            low, high = (
                interval if interval and deviation > 1e-9 else unseen_interval(change, cases)
            )
            interval = max(low, -1.0), min(high, 1.0)
        title = _TITLES.get(measure) or measure.removeprefix(METRIC)
        kind = measure.partition(":")[0]
        yield system, value, Delta(title, kind, cases, before, after, change, interval)
