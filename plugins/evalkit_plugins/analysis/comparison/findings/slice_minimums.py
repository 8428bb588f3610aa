"""Checks the minimum pass rates of slices. Every case of a slice must have a verdict."""

from collections.abc import Iterator

from evalkit import counted
from evalkit_plugins.analysis.comparison.findings.gaps import gap
from evalkit_plugins.analysis.comparison.phrases import listed
from evalkit_plugins.analysis.comparison.policy import Policy, Slice
from evalkit_plugins.analysis.comparison.records import Reason
from evalkit_plugins.analysis.comparison.sides.side import Side
from evalkit_plugins.analysis.slices import slice_keys, slices_sql
from evalkit_plugins.analysis.statistics import round_significant
from evalkit_plugins.engine.connection import of_runs

_CODE = "min-pass-rate"
# An error's row often lacks the metadata, so a case that is in the slice on any system needs a
# verdict on each. One that has a verdict outside the slice is simply not in it on that system.
_BY_SYSTEM = """
    with cells as (
        select case_id, system, count(passed) > 0 as is_graded, bool_or(is_in) as is_in,
            avg(passed::int) filter (is_in) as pass_rate
        from (
            select case_id, system, passed,
                position in (select position from ({slices}) where value = $value) as is_in
            from results where {run} and case_id not in (
                select id from candidate_members where case_no in (select unnest($known::bigint[]))
            )
        )
        group by all
    )
    select s.name, avg(pass_rate), count(pass_rate),
        list(named.name order by named.name) filter (pass_rate < 1),
        count(*) filter (not is_graded or (is_in and pass_rate is null)),
        count(*) filter (is_graded is null)
    from (select distinct case_id from cells where is_in) c cross join candidate_systems s
    left join cells on cells.case_id = c.case_id and cells.system = s.name
    left join (select id, name from cases where {run}) named on named.id = c.case_id
    group by s.name order by s.name
"""
_VALUES = "select distinct value from ({slices}) order by value"


def check_slice(
    candidate: Side, known_failures: list[int], where: Slice, minimum: float, policy: Policy
) -> Iterator[Reason]:
    workspace, [run] = candidate.workspace, candidate.runs
    sql = _BY_SYSTEM.format(slices=slices_sql(run, where.key), run=of_runs([run.id]))
    rows = workspace.rows(sql, {"value": where.value, "known": known_failures})
    if not rows:
        message = f"the minimum for {where} cannot be checked: {_why_empty(candidate, where)}"
        yield Reason(_CODE, "cannot-judge", message, f"no case to check for {where}")
    for system, rate, graded, failing, ungraded, absent in rows:
        if rate is not None and round_significant(rate) < round_significant(minimum):
            below = f"below the minimum of {minimum:.2%}"
            cases = f"{len(failing):,} of {counted(graded, 'case')} failed: {listed(failing)}"
            message = f"the pass rate of {system} for {where} is {rate:.2%}, {below} ({cases})"
            yield Reason(_CODE, "fail", message, f"the pass rate for {where} is {below}")
        if ungraded:
            cases = f"{ungraded:,} of {counted(graded + ungraded, 'case')}"
            message = f"{system} has no verdict for {cases} with {where}"
            yield Reason(_CODE, "cannot-judge", message, f"{where} has cases with no verdict")
        if absent:
            message = f"{system} did not run {counted(absent, 'case')} with {where}"
            yield gap(policy, "missing-cells", message, f"{where} has cases that were not run")


def _why_empty(candidate: Side, where: Slice) -> str:
    workspace, [run] = candidate.workspace, candidate.runs
    values = [
        value for (value,) in workspace.rows(_VALUES.format(slices=slices_sql(run, where.key)))
    ]
    if where.value in values:
        return "all its cases are known failures"
    if values:
        return f"no case has that value, only {listed(values, 10)}"
    keys = slice_keys(workspace, run)
    return "no case has that key" + (f", only {listed(keys, 10)}" if keys else "")
