"""How each system of a run did."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from contextlib import nullcontext
from math import isclose
from typing import Any

from attrs import asdict, frozen

from evalkit import Run, RunSystem
from evalkit_plugins.analysis.slices import SliceSummary
from evalkit_plugins.analysis.statistics import round_significant, rounded, wilson
from evalkit_plugins.analysis.triage import Group
from evalkit_plugins.analysis.workspace import Workspace
from evalkit_plugins.engine.connection import of_runs, spilling

_CELLS_IN_MEMORY = 300_000

# Every mean averages the trials of a case first, so that repeats do not weigh more. Runs
# without repeats are averaged in one step, which spares a group for each result.
_MEANS = """
    select run_id, system, sum(judged)::bigint, avg(pass_rate), avg(score)
    from (
        select run_id, system, avg(passed::int) as pass_rate, avg(score) as score,
            if(bool_or({repeats}), least(count(passed), 1), count(passed)) as judged
        from results where {runs} group by run_id, system, if({repeats}, case_id, '')
    )
    group by all
"""
_METRICS = """
    select run_id, system, name, avg(value), sum(results)::bigint
    from (
        select run_id, system, name, avg(value) as value, count(*) as results
        from metrics where {runs} and value is not null
        group by run_id, system, name, if({repeats}, case_id, '')
    )
    group by all order by name
"""
_TOTALS = """
    select run_id, system, count(*), count_if(outcome = 'passed'), count_if(outcome = 'failed'),
        count_if(outcome = 'error'), count_if(cached),
        sum(cost), avg(cost) filter (cost <> 0 or is_fresh), count_if(cost is null and is_fresh),
        sum(coalesce(total_tokens, input_tokens + output_tokens)),
        quantile_cont(case when is_fresh then latency_ms end, [0.5, 0.95])
    from (select *, not cached and outcome <> 'error' as is_fresh from results where {runs})
    group by all
"""
_FAILURES = """
    select c.name, c.id, r.system, r.outcome,
        coalesce(r.error, r.reason, list_filter(r.checks, lambda each: not each.passed)[1].reason),
        r.score, r.output
    from results r join cases c on c.run_id = r.run_id and c.id = r.case_id
    where r.run_id = $1 and c.run_id = $1 and r.outcome in ('failed', 'error')
    order by r.outcome desc, c.name, c.id, r.system, r.position
    limit $2
"""


@frozen(kw_only=True)
class SystemSummary:
    name: str
    figures: dict[str, float]
    """The producer's own numbers for the whole run, with the `headlines` first."""
    headlines: list[str]
    """The names of the figures that the producer reports as its main ones."""
    results: int
    passed: int
    failed: int
    errors: int
    unjudged: int
    cached: int
    pass_rate: float | None
    interval: tuple[float, float] | None
    """Wilson's 95% interval of the pass rate, counting cases rather than trials."""
    score: float | None
    metrics: dict[str, float]
    metric_counts: dict[str, int]
    """How many results have each metric."""
    cost: float | None
    cost_per_result: float | None
    """The mean over the results with a cost, leaving out free errors and free cached results."""
    unpriced: int
    """How many results have no cost, not counting errors and cached results."""
    tokens: int | None
    latency_p50_ms: float | None
    """Cached results and errors are left out of both latencies."""
    latency_p95_ms: float | None

    def other_metrics(self) -> dict[str, float]:
        """The metrics' means, except those that equal the producer's figure of the same name."""
        return {
            name: mean
            for name, mean in self.metrics.items()
            if name not in self.figures or not isclose(mean, self.figures[name])
        }


@frozen
class Failure:
    case: str
    case_id: str
    system: str
    outcome: str
    reason: str | None
    score: float | None
    output: str | None


@frozen
class Summary:
    run: Run
    systems: list[SystemSummary]
    failures: list[Failure] | None = None
    """None unless requested. The same goes for `groups` and `slices`."""
    groups: list[Group] | None = None
    """What the failures and errors share, largest first."""
    slices: list[SliceSummary] | None = None

    @property
    def headlines(self) -> dict[str, float]:
        """Each headline figure's mean over the systems that have it."""
        names = dict.fromkeys(name for system in self.systems for name in system.headlines)
        return {
            name: _mean([s.figures[name] for s in self.systems if name in s.figures])
            for name in names
        }

    @property
    def pass_rate(self) -> float | None:
        """The mean of the systems' pass rates. `score` is averaged in the same way."""
        return self._over_systems("pass_rate", _mean)

    @property
    def score(self) -> float | None:
        return self._over_systems("score", _mean)

    @property
    def cost(self) -> float | None:
        return self._over_systems("cost", sum)

    @property
    def latency_p95_ms(self) -> float | None:
        """The p95 latency of the slowest system."""
        return self._over_systems("latency_p95_ms", max)

    def _over_systems(self, field: str, combine: Callable[[list[float]], float]) -> float | None:
        known = [value for s in self.systems if (value := getattr(s, field)) is not None]
        return round_significant(combine(known)) if known else None

    def as_json(self) -> dict[str, Any]:
        run = asdict(self.run, filter=lambda field, _: field.name != "origins")
        systems = zip(run["systems"], self.systems, strict=True)
        overall = {n: getattr(self, n) for n in ("pass_rate", "score", "cost", "latency_p95_ms")}
        found = run | overall | {"systems": [facts | asdict(summary) for facts, summary in systems]}
        for name in ("groups", "failures", "slices"):
            if (records := getattr(self, name)) is not None:
                found[name] = [asdict(record) for record in records]
        return found


def summarize(workspace: Workspace, runs: Sequence[Run] | None = None) -> list[Summary]:
    """The summaries of some of the workspace's runs, or of all."""
    runs = workspace.runs if runs is None else runs
    workspace.check_holds(runs)
    repeating = [run for run in runs if run.results > run.cells]
    conditions = {
        "runs": of_runs([run.id for run in runs]),
        "repeats": of_runs([run.id for run in repeating]),
    }
    is_heavy = sum(run.cells for run in repeating) > _CELLS_IN_MEMORY
    with spilling(workspace.connection) if is_heavy else nullcontext():
        means = {row[:2]: row[2:] for row in workspace.rows(_MEANS.format(**conditions))}
        metrics: defaultdict[tuple[str, str], list[Any]] = defaultdict(list)
        for row in workspace.rows(_METRICS.format(**conditions)):
            metrics[row[:2]].append(row[2:])
    totals = {row[:2]: row[2:] for row in workspace.rows(_TOTALS.format(**conditions))}

    def of_system(run_id: str, system: RunSystem) -> SystemSummary:
        name = system.name
        judged_cases, pass_rate, score = means[run_id, name]
        results, passed, failed, errors, cached, *usage = totals[run_id, name]
        cost, cost_per_result, unpriced, tokens, latencies = usage
        p50, p95 = latencies or (None, None)
        return SystemSummary(
            name=name,
            figures={n: round_significant(f.value) for n, f in system.figures.items()},
            headlines=[n for n, figure in system.figures.items() if figure.headline],
            results=results,
            passed=passed,
            failed=failed,
            errors=errors,
            unjudged=results - passed - failed - errors,
            cached=cached,
            pass_rate=rounded(pass_rate),
            interval=wilson(round_significant(pass_rate), judged_cases) if judged_cases else None,
            score=rounded(score),
            metrics={n: round_significant(mean) for n, mean, _ in metrics[run_id, name]},
            metric_counts={n: count for n, _, count in metrics[run_id, name]},
            cost=rounded(cost),
            cost_per_result=rounded(cost_per_result),
            unpriced=unpriced or 0,
            tokens=tokens,
            latency_p50_ms=p50,
            latency_p95_ms=p95,
        )

    return [Summary(run, [of_system(run.id, s) for s in run.systems]) for run in runs]


def _mean(values: list[float]) -> float:
    return sum(values) / len(values)


def failures(workspace: Workspace, run: Run, limit: int | None = None) -> list[Failure]:
    """The results that failed, then those that errored, with their reasons."""
    workspace.check_holds([run])
    return [Failure(*row) for row in workspace.rows(_FAILURES, [run.id, limit])]
