"""Joins a side's cases or systems before they are paired, by rewriting its tables."""

from collections import defaultdict
from collections.abc import Collection

from attrs import evolve

from evalkit_plugins.analysis.comparison.sides.side import ALL_SYSTEMS, Side, SideName
from evalkit_plugins.matching.cases import StoredCase, match_keys

_KEYED_BY_VARS = """
    select run_id, case_no, key, vars, var_digests from {side}_cases where basis = 'vars'
"""
_REKEY = """
    create or replace temp table renumbered as
    select case_no, coalesce(k.match_key, c.key) as match_key,
        min(case_no) over (partition by coalesce(k.match_key, c.key), variant) as new_no
    from {side}_cases c left join rekeyed k using (case_no);
    create or replace temp table {side}_cases as
    select c.* replace (r.match_key as match_key)
    from {side}_cases c join renumbered r using (case_no) where case_no = new_no;
    create or replace temp table {side}_members as
    select m.* replace (new_no as case_no) from {side}_members m join renumbered using (case_no);
    create or replace temp table {side}_cells as
    select new_no as case_no, system_no, measure, age, sum(n)::bigint as n,
        sum(n * mean) / sum(n) as mean, min(low) as low,
        greatest(sum(n * (variance + mean ** 2)) / sum(n) - (sum(n * mean) / sum(n)) ** 2, 0)
            as variance
    from {side}_cells join renumbered using (case_no) group by all
"""
_FOLD = """
    create or replace temp table renumbered as
    select case_no, min(case_no) over (partition by match_key) as new_no from {side}_cases;
    delete from {side}_cases where case_no not in (select new_no from renumbered);
    create or replace temp table {side}_members as
    select m.* replace (new_no as case_no) from {side}_members m join renumbered using (case_no);
    create or replace temp table {side}_cells as
    with folded as (
        select new_no as case_no,
            min(low) filter (measure = 'passed') as verdict,
            coalesce(max(mean) filter (measure = 'error') > 0 and verdict is distinct from 0, false)
                as is_errored,
            case when not is_errored then verdict end as passed,
            case when not is_errored then min(low) filter (measure = 'score') end as score,
            sum(n * mean) filter (measure = 'cost') as cost,
            sum(n * mean) filter (measure = 'latency') / sum(n) filter (measure = 'latency')
                as latency
        from {side}_cells join renumbered using (case_no) group by new_no
    )
    select case_no, 0 as system_no, measure, 0 as age, 1::bigint as n, value as low,
        value as mean, 0::double as variance
    from (select *, is_errored::double as error from folded)
    unpivot (value for measure in (passed, score, error, cost, latency))
"""


def ignore_vars(base: Side, candidate: Side, names: Collection[str]) -> set[str]:
    """Set both sides' `match_key` without these vars, and join the cases that become one.

    Returns the keys of the cases that the remaining vars cannot identify.
    """
    if not names:
        return set()
    workspace = candidate.workspace
    runs: defaultdict[tuple[SideName, str | None], dict[int, StoredCase]] = defaultdict(dict)
    for side in base.name, candidate.name:
        for run_id, case_no, *columns in workspace.rows(_KEYED_BY_VARS.format(side=side)):
            runs[side, run_id][case_no] = StoredCase.from_columns(*columns)
    found = match_keys([list(cases.values()) for cases in runs.values()], names)
    rekeyed: defaultdict[SideName, list[tuple[int, str]]] = defaultdict(list)
    for ((side, _), cases), keys in zip(runs.items(), found.by_run, strict=True):
        rekeyed[side] += [(n, keys[case.key]) for n, case in cases.items() if case.key in keys]
    for side, rows in rekeyed.items():
        if rows:
            workspace.put("rekeyed", {"case_no": "bigint", "match_key": "varchar"}, rows)
            workspace.rows(_REKEY.format(side=side))
    return found.undecidable


def fold(side: Side) -> Side:
    """One trial for each key and all systems together, as supereval counts."""
    side.workspace.rows(_FOLD.format(side=side.name))
    return evolve(side, systems=[ALL_SYSTEMS])
