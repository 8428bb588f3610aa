"""The limits that a run must meet, whatever its baseline."""

from collections.abc import Iterator

from evalkit import counted
from evalkit_plugins.analysis.comparison.evidence import METRIC, Side
from evalkit_plugins.analysis.comparison.policy import Policy
from evalkit_plugins.analysis.comparison.records import Reason
from evalkit_plugins.analysis.comparison.verdict import gap, ungraded
from evalkit_plugins.analysis.statistics import round_significant
from evalkit_plugins.analysis.summary.summary import summarize
from evalkit_plugins.analysis.workspace import Workspace
from evalkit_plugins.engine.connection import of_runs

_MEANS = """
    select system_no, measure, avg(total / n) from candidate_cells
    where case_no not in (select case_no from known_failures) group by all
"""
_GRADED = """
    select system_no, count_if(measures = 0) as ungraded, count_if(measures > 0) from (
        select system_no,
            count_if(measure in ('passed', 'score') or (measure = 'error' and low = 1)) as measures
        from candidate_cells anti join known_failures using (case_no) group by case_no, system_no
    ) group by 1 having ungraded > 0 order by 1
"""
_UNPRICED = """
    select count(*) from results
    where {runs} and cost is null and outcome <> 'error' and cached is not true
"""


def has_thresholds(policy: Policy) -> bool:
    limits = (policy.min_pass_rate, policy.max_cost_usd, policy.max_p95_latency_ms)
    return bool(policy.min_metrics or policy.max_metrics) or any(x is not None for x in limits)


def check_thresholds(workspace: Workspace, candidate: Side, policy: Policy) -> Iterator[Reason]:
    """A limit on something that was not measured is missing evidence, not a pass."""
    if not has_thresholds(policy):
        return
    means = {
        (system, measure): round_significant(mean)
        for system, measure, mean in workspace.rows(_MEANS)
    }
    [summary] = summarize(workspace, candidate.runs)
    for number, system in enumerate(summary.systems):
        of = f"of {system.name}"
        rate = means.get((number, "passed"))
        yield from _check(
            "min-pass-rate", f"the pass rate {of}", rate, policy.min_pass_rate, "{:.2%}"
        )
        for code, limits in (
            ("min-metric", policy.min_metrics),
            ("max-metric", policy.max_metrics),
        ):
            for name, limit in limits.items():
                main = means.get((number, "score")) if name == "score" else None
                mean = means.get((number, METRIC + name), main)
                yield from _check(code, f"the mean {name} {of}", mean, limit, "{:.6g}")
        latency, slowest = system.latency_p95_ms, policy.max_p95_latency_ms
        yield from _check(
            "max-p95-latency", f"the p95 latency {of}", latency, slowest, "{:,.6g} ms"
        )
    yield from _check("max-cost", "the run's cost", summary.cost, policy.max_cost_usd, "${:,.6g}")
    if policy.max_cost_usd is not None and summary.cost is not None:
        [(unpriced,)] = workspace.rows(_UNPRICED.format(runs=of_runs([summary.run.id])))
        if unpriced:
            message = f"the run's cost leaves out {counted(unpriced, 'result')} of unknown cost"
            yield gap(policy, "missing-cells", message)
    if policy.min_pass_rate is not None:
        for number, count, graded in workspace.rows(_GRADED):
            name = candidate.systems[number].name
            message = f"the pass rate of {name} leaves out {counted(count, 'ungraded case')}"
            yield ungraded(policy, "missing-cells", count, graded, message)


def _check(
    code: str, what: str, value: float | None, limit: float | None, shown: str
) -> Iterator[Reason]:
    if limit is None:
        return
    is_minimum = code.startswith("min")
    bound = f"the {'minimum' if is_minimum else 'maximum'} of {shown.format(limit)}"
    if value is None:
        yield Reason(code, "cannot-judge", f"{what} is unknown, so {bound} cannot be checked")
    elif value < round_significant(limit) if is_minimum else value > round_significant(limit):
        side = "below" if is_minimum else "above"
        yield Reason(code, "fail", f"{what} is {shown.format(value)}, {side} {bound}")
