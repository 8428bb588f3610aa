"""Pools runs into a baseline."""

import json
from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import groupby

from attrs import evolve

from evalkit import EvalkitError, Location, Run, counted
from evalkit_plugins.analysis.comparison.baseline_file import (
    FORMAT,
    Baseline,
    BaselineCase,
    BaselineCell,
    BaselineTest,
    Trials,
)
from evalkit_plugins.analysis.comparison.pairs.cases import case_traits
from evalkit_plugins.analysis.comparison.sides import side as evidence
from evalkit_plugins.analysis.comparison.sides.pool import RUNS_TO_FORGET, mappings, newest_first
from evalkit_plugins.analysis.statistics import round_significant
from evalkit_plugins.analysis.workspace import Workspace
from evalkit_plugins.engine.connection import of_runs
from evalkit_plugins.matching.systems import SystemFacts, facts_without_text

_CASES = """
    select key, case_no, vars, var_digests,
        basis, case when not named_by_input then name end, variant, expected
    from base_cases order by key, variant
"""
_CELLS = """
    select case_no, system_no, measure, age, mean, n, variance from base_cells
    qualify measure <> 'error' or mean > 0 or n is distinct from
        max(n) filter (measure not in ('error', 'cost')) over (partition by case_no, system_no, age)
    order by system_no, measure, age
"""
# supereval's figures: whether all passed, the lowest score, the mean latency and a run's cost.
_FOLDED = """
    with cells as (
        select case_no, system_no, measure, sum(n) as trials, sum(n * mean) as total,
            min(low) as least
        from base_cells group by all
    )
    select key,
        coalesce(min(least) filter (measure = 'passed') = 1, false)
            and max(least) filter (measure = 'error') = 0,
        coalesce(min(least) filter (measure = 'score'), 0),
        coalesce(
            sum(total) filter (measure = 'latency') / sum(trials) filter (measure = 'latency'), 0
        ),
        coalesce(printf('%.12g', sum(total) filter (measure = 'cost') / $runs)::double, 0)
    from cells join base_cases using (case_no) group by key
"""
_USAGE = """
    select sum(cost) / {count}, sum(total_tokens) / {count}, sum(input_tokens) / {count},
        sum(output_tokens) / {count}, avg(latency_ms), median(latency_ms),
        quantile_cont(latency_ms, 0.95)
    from results where {runs}
"""
_USAGE_DIGITS = {
    "total_cost_usd": 6, "total_tokens": None, "prompt_tokens": None, "completion_tokens": None,
    "avg_latency_ms": 1, "p50_latency_ms": 1, "p95_latency_ms": 1,
}  # fmt: skip


def make_baseline(
    workspace: Workspace, runs: Sequence[Run] | None = None, *, newest_cases: bool = False
) -> Baseline:
    """Pool some of the workspace's runs, or all. The same runs give the same baseline.

    With `newest_cases`, cases that have since been removed from the suite are dropped.
    """
    runs = workspace.runs if runs is None else runs
    if not runs:
        raise EvalkitError("there are no runs to make a baseline from")
    runs = newest_first(runs)
    for run in runs:
        if run.partial:
            raise EvalkitError(
                "a partial run cannot be a baseline: its missing cases would never be checked",
                location=Location(run.sources[0].name),
            )
    side = evidence.from_runs(workspace, "base", runs, newest_cases=newest_cases)
    systems = facts_without_text(side.stored_systems)
    if len(runs) > 1 and "system" in runs[0].assumed:
        systems = [evolve(systems[0], name="system", label="system")]
    cases = _cases(side, systems, len(runs))
    return Baseline(
        evalkit_format=FORMAT,
        run_id=runs[0].id,
        dataset=runs[0].suite,
        ran_at=_made_at(runs[0]),
        providers=sorted({system.label for system in systems}),
        summary=totals(cases) | _usage(workspace, runs),
        runs=[run.id for run in runs],
        systems=systems,
        commits=[run.tags.get("commit") for run in runs],
        edits={systems[number].name: list(ages) for number, ages in sorted(side.edits.items())},
        figures={systems[number].name: named for number, named in sorted(side.figures.items())},
        format=side.producer.format,
        score_name=side.producer.score_name,
        lower_is_better=list(side.producer.lower_is_better),
        verdicts_are_scores=side.producer.verdicts_are_scores,
        fields=next(iter(mappings(runs)), {}),
        cases=cases,
    )


def totals(cases: Sequence[BaselineCase]) -> dict[str, float]:
    passed = sum(case.passed for case in cases)
    rate = round_significant(passed / (len(cases) or 1))
    return {"total": len(cases), "passed": passed, "failed": len(cases) - passed, "pass_rate": rate}


def _usage(workspace: Workspace, runs: Sequence[Run]) -> dict[str, float]:
    [figures] = workspace.rows(
        _USAGE.format(runs=of_runs([run.id for run in runs]), count=len(runs))
    )
    return {
        name: round(round_significant(v or 0), digits)
        for (name, digits), v in zip(_USAGE_DIGITS.items(), figures, strict=True)
    }


def _made_at(run: Run) -> str:
    """The time of the ingest is left out, since it would change the bytes."""
    return "" if "time" in run.assumed else run.time.isoformat()


def _cases(side: evidence.Side, systems: Sequence[SystemFacts], runs: int) -> list[BaselineCase]:
    workspace, traits = side.workspace, case_traits(side)
    cells: defaultdict[int, dict[str, BaselineCell]] = defaultdict(dict)
    for case_no, system_no, measure, age, mean, count, variance in workspace.rows(_CELLS):
        series = cells[case_no].setdefault(systems[system_no].name, {}).setdefault(measure, [])
        series += [*[None] * (age - len(series)), Trials(mean, count, variance)]
    folded = {key: figures for key, *figures in workspace.rows(_FOLDED, {"runs": runs})}
    cases = []
    for key, group in groupby(workspace.rows(_CASES), lambda row: row[0]):
        rows = list(group)
        tests = [
            BaselineTest(basis, cells[case_no], name, variant, expected, traits[case_no])
            for _, case_no, _, _, basis, name, variant, expected in rows
        ]
        _, _, stored_vars, stored_digests, *_ = rows[0]
        variables, digests = (
            dict(sorted(json.loads(text or "{}").items())) for text in (stored_vars, stored_digests)
        )
        passed, score, latency, cost = folded[key]
        cases.append(
            BaselineCase(key, variables, passed, score, round(latency), cost, tests, digests)
        )
    return cases


def baseline_warnings(baseline: Baseline, runs: Sequence[Run]) -> Iterator[str]:
    """What the baseline that was made from these runs will not check, or may wrongly expect."""
    runs = newest_first(runs)
    if ungraded := baseline.ungraded_cells():
        yield f"{counted(ungraded, 'cell')} had only errors, and so will not be checked"
    sizes = {"case": [run.cases for run in runs], "system": [len(run.systems) for run in runs]}
    in_baseline = {
        "case": sum(len(case.tests) for case in baseline.cases),
        "system": len(baseline.systems),
    }
    for noun, kept in in_baseline.items():
        newest, most = sizes[noun][0], max(sizes[noun])
        if most > kept:
            yield (
                f"the baseline has {counted(kept, noun)}, where an earlier run had {most:,}: "
                f"those that the last {RUNS_TO_FORGET} runs lack count as removed"
            )
        elif most > newest:
            yield (
                f"the newest run has only {counted(newest, noun)}, where an earlier one had "
                f"{most:,}; the baseline keeps the others, in case a shard was lost"
            )
