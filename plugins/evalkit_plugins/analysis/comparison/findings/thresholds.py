"""The limits that a run must meet, whatever its baseline."""

from collections.abc import Iterator, Sequence
from math import isclose
from typing import NamedTuple

import numpy as np

from evalkit import RunSystem, counted
from evalkit_plugins.analysis.comparison.measures import ERROR, LATENCY, METRIC, PASSED, SCORE
from evalkit_plugins.analysis.comparison.policy import Policy, Slice, minimum_pass_rates
from evalkit_plugins.analysis.comparison.records import Reason, gap
from evalkit_plugins.analysis.comparison.sides.side import Side
from evalkit_plugins.analysis.slices import slice_keys, slices_sql
from evalkit_plugins.analysis.statistics import round_significant
from evalkit_plugins.analysis.summary.summary import SystemSummary, summarize
from evalkit_plugins.engine.connection import of_runs
from evalkit_plugins.rendering.display import listed

_UNUSABLE = """
    with judged as not materialized (
        from candidate_results where case_no not in (select unnest($known::bigint[]))
    )
    select system_no, 'metric:' || metric.name, count(*)
    from (select system_no, unnest(metrics) as metric from judged)
    where metric.value is null group by all
    union all select system_no, 'latency', count(*) from judged
    where latency_ms is null and cached is not true and outcome <> 'error' group by all
"""
# An error's row often lacks the metadata, so a case that is in the slice on any system needs a
# verdict on each. One that has a verdict outside the slice is simply not in it on that system.
_SLICE_BY_SYSTEM = """
    with cells as (
        select case_id, system, count(passed) > 0 as is_graded, bool_or(is_in) as is_in,
            avg(passed::int) filter (is_in) as pass_rate
        from (
            select case_id, system, passed,
                position in (select position from ({slices}) where value = $value) as is_in
            from candidate_results where case_no not in (select unnest($known::bigint[]))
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
_SLICE_VALUES = "select distinct value from ({slices}) order by value"
_LEAST_SHARE = 0.5
_LEAST_SHARE_FOR_A_METRIC = 0.2
"""A metric often applies to only some tests."""
_FLOAT32_ERROR = 2**-24  # a score of 0.9 from a model's array is a little less
_MOST_UNUSABLE = 0.1

_Key = tuple[int, str]
"""A system's number, and a measure."""


class _Limit(NamedTuple):
    code: str
    measure: str
    what: str
    value: float
    shown: str

    @property
    def is_minimum(self) -> bool:
        return self.code.startswith("min")

    @property
    def bound(self) -> str:
        kind = "minimum" if self.is_minimum else "maximum"
        return f"the {kind} of {self.shown.format(self.value)}"


def _limits(policy: Policy) -> Iterator[_Limit]:
    """The limits that each system must meet."""
    if (minimum := minimum_pass_rates(policy.min_pass_rate).get(None)) is not None:
        yield _Limit("min-pass-rate", PASSED, "the pass rate", minimum, "{:.2%}")
    for code, limits in ("min-metric", policy.min_metrics), ("max-metric", policy.max_metrics):
        for name, limit in limits.items():
            yield _Limit(code, METRIC + name, f"the mean {name!r}", limit, "{:.6g}")
    if (slowest := policy.max_p95_latency_ms) is not None:
        yield _Limit("max-p95-latency", LATENCY, "the p95 latency", slowest, "{:,.6g} ms")


def check_thresholds(
    candidate: Side, base: Side, known_failures: list[int], policy: Policy
) -> Iterator[Reason]:
    """Check each limit. A limit on something hardly measured is missing evidence, not a pass."""
    for where, minimum in minimum_pass_rates(policy.min_pass_rate).items():
        if where:
            yield from _check_slice(candidate, known_failures, where, minimum, policy)
    limits, workspace = list(_limits(policy)), candidate.workspace
    if not limits and policy.max_cost_usd is None:
        return
    [summary] = summarize(workspace, candidate.runs)
    means, counts = _means(candidate, known_failures)
    unusable = {(s, m): n for s, m, n in workspace.rows(_UNUSABLE, {"known": known_failures})}
    base_trials = base.trials[ERROR].count.sum()
    usual_shares = {name: t.count.sum() / base_trials for name, t in base.trials.items() if len(t)}

    for number, system in enumerate(summary.systems):
        for given in limits:
            limit, figure = _on_figure(given, candidate.runs[0].systems[number], system)
            cell = number, limit.measure
            if limit.measure in (METRIC + SCORE, METRIC + PASSED) and cell not in means:
                cell = number, limit.measure.removeprefix(METRIC)
            value = system.latency_p95_ms if limit.measure == LATENCY else means.get(cell)
            what = f"{limit.what} of {system.name}"
            yield from _check(limit, what, value if figure is None else figure)
            if value is not None:
                least = _LEAST_SHARE
                if cell[1].startswith(METRIC):
                    least = min(_LEAST_SHARE_FOR_A_METRIC, usual_shares.get(cell[1], 1) / 2)
                sizes = counts.get(cell, 0), counts.get((number, ERROR), 0), unusable.get(cell, 0)
                yield from _coverage(limit, system.name, *sizes, least, policy)

    if policy.max_cost_usd is not None:
        limit = _Limit("max-cost", "cost", "the run's cost", policy.max_cost_usd, "${:,.6g}")
        yield from _check(limit, limit.what, summary.cost)
        if summary.cost is not None:
            yield from _unknown_costs(summary.systems, policy)


def _means(side: Side, known_failures: list[int]) -> tuple[dict[_Key, float], dict[_Key, int]]:
    """Each system's mean over its cases, and its number of trials."""
    means, counts = {}, {}
    for measure, trials in side.trials.items():
        trials = trials[~np.isin(trials.case, known_failures)]
        cases = np.bincount(trials.system)
        total, count = (np.bincount(trials.system, w) for w in (trials.mean, trials.count))
        for system in np.flatnonzero(cases).tolist():
            means[system, measure] = round_significant(total[system] / cases[system])
            counts[system, measure] = int(count[system])
    return means, counts


def _on_figure(
    limit: _Limit, stored: RunSystem, system: SystemSummary
) -> tuple[_Limit, float | None]:
    """Point a limit at the producer's figure of that name, if there is one, and give its value.

    A figure that equals a mean is checked as that mean, which leaves out the known failures.
    """
    name = limit.measure.removeprefix(METRIC)
    if not limit.measure.startswith(METRIC) or name not in stored.figures:
        return limit, None
    if mean_of := stored.figures[name].mean_of:
        return limit._replace(measure=METRIC + mean_of), None
    if name in system.metrics and name not in system.other_metrics():
        return limit, None
    return limit._replace(what=f"the figure {name}"), system.figures[name]


def _unknown_costs(systems: Sequence[SystemSummary], policy: Policy) -> Iterator[Reason]:
    """Report the results of unknown cost. Tokens at an unknown price may have cost anything."""
    if free := [s.name for s in systems if s.unpriced and s.cost is None and not s.tokens]:
        message = f"assumed to be free, with no costs or tokens reported: {listed(free)}"
        yield Reason("missing-cells", "pass", message)
    if count := sum(system.unpriced for system in systems if system.name not in free):
        message = f"the run's cost leaves out {counted(count, 'result')} of unknown cost"
        yield gap(policy, "missing-cells", message)


def _check(limit: _Limit, what: str, value: float | None) -> Iterator[Reason]:
    bound = round_significant(limit.value)
    if value is None:
        message = f"{what} is unknown, so {limit.bound} cannot be checked"
        yield Reason(limit.code, "cannot-judge", message, f"{limit.what} is unknown")
        return
    is_beyond = value < bound if limit.is_minimum else value > bound
    if is_beyond and not isclose(value, bound, rel_tol=_FLOAT32_ERROR):
        crossed = f"{'below' if limit.is_minimum else 'above'} {limit.bound}"
        message = f"{what} is {limit.shown.format(value)}, {crossed}"
        yield Reason(limit.code, "fail", message, f"{limit.what} is {crossed}")


def _coverage(
    limit: _Limit, system: str, used: int, total: int, unusable: int, least: float, policy: Policy
) -> Iterator[Reason]:
    """Report a limit that covers few results. `unusable` counts NaN, infinite or empty values."""
    message = f"{limit.what} of {system} covers only {used:,} of {counted(total, 'result')}"
    if unusable:
        message += f"; {unusable:,} had a value that is NaN, infinite or empty"
    if used < least * total or unusable > _MOST_UNUSABLE * (used + unusable):
        yield gap(policy, "missing-cells", message, f"{limit.what} covers too few results")
    elif used < total:
        yield Reason("missing-cells", "pass", message)


def _check_slice(
    candidate: Side, known_failures: list[int], where: Slice, minimum: float, policy: Policy
) -> Iterator[Reason]:
    workspace, [run] = candidate.workspace, candidate.runs
    sql = _SLICE_BY_SYSTEM.format(slices=slices_sql(run, where.key), run=of_runs([run.id]))
    rows = workspace.rows(sql, {"value": where.value, "known": known_failures})
    if not rows:
        message = f"the minimum for {where} cannot be checked: {_why_empty(candidate, where)}"
        yield Reason("min-pass-rate", "cannot-judge", message, f"no case to check for {where}")
    for system, rate, graded, failing, ungraded, absent in rows:
        if rate is not None and round_significant(rate) < round_significant(minimum):
            below = f"below the minimum of {minimum:.2%}"
            cases = f"{len(failing):,} of {counted(graded, 'case')} failed: {listed(failing)}"
            message = f"the pass rate of {system} for {where} is {rate:.2%}, {below} ({cases})"
            yield Reason("min-pass-rate", "fail", message, f"the pass rate for {where} is {below}")
        if ungraded:
            cases = f"{ungraded:,} of {counted(graded + ungraded, 'case')}"
            message = f"{system} has no verdict for {cases} with {where}"
            summary = f"{where} has cases with no verdict"
            yield Reason("min-pass-rate", "cannot-judge", message, summary)
        if absent:
            message = f"{system} did not run {counted(absent, 'case')} with {where}"
            yield gap(policy, "missing-cells", message, f"{where} has cases that were not run")


def _why_empty(candidate: Side, where: Slice) -> str:
    workspace, [run] = candidate.workspace, candidate.runs
    sql = _SLICE_VALUES.format(slices=slices_sql(run, where.key))
    values = [value for (value,) in workspace.rows(sql)]
    if where.value in values:
        return "all its cases are known failures"
    if values:
        return f"no case has that value, only {listed(values, 10)}"
    keys = slice_keys(workspace, run)
    return "no case has that key" + (f", only {listed(keys, 10)}" if keys else "")
