"""Pools runs into a baseline."""

import json
from collections import defaultdict
from collections.abc import Sequence
from itertools import groupby
from typing import Any

from attrs import evolve

from evalkit import EvalkitError, Location, Run
from evalkit_plugins.analysis.comparison import evidence
from evalkit_plugins.analysis.comparison.baseline_file import (
    FORMAT,
    Baseline,
    BaselineCase,
    BaselineCell,
    BaselineTest,
    Values,
)
from evalkit_plugins.analysis.comparison.baseline_masks import mask_baseline
from evalkit_plugins.analysis.comparison.case_pairs import case_traits
from evalkit_plugins.analysis.comparison.evidence import METRIC
from evalkit_plugins.analysis.statistics import round_significant
from evalkit_plugins.analysis.workspace import Workspace
from evalkit_plugins.engine.connection import of_runs
from evalkit_plugins.matching.systems import SystemFacts, facts_without_text

_Measures = dict[str, tuple[int, float, float, float]]
"""The count, total, minimum and maximum of each measure of a cell."""

_CASES = """
    select key, case_no, vars, var_digests,
        basis, case when not named_by_input then name end, variant, expected
    from base_cases order by key, variant
"""
_CELLS = "select * exclude (is_binary) from base_cells order by system_no, measure"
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
_BINARY = """
    select measure from base_cells where measure = 'score' or measure like 'metric:%'
    group by 1 having bool_and(is_binary) order by 1
"""


def make_baseline(
    workspace: Workspace, runs: Sequence[Run] | None = None, *, newest_cases: bool = False
) -> Baseline:
    """Pool some of the workspace's runs, or all. The same runs give the same baseline.

    With `newest_cases`, `runs` is newest first, and only the first one's cases are kept.
    """
    runs = workspace.runs if runs is None else runs
    if not runs:
        raise EvalkitError("there are no runs to make a baseline from")
    in_order = sorted(runs, key=lambda run: (_made_at(run), run.id), reverse=True)
    runs = runs if newest_cases else in_order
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
    passed = sum(case.passed for case in cases)
    baseline = Baseline(
        evalkit_format=FORMAT,
        run_id=in_order[0].id,
        dataset=runs[0].suite,
        ran_at=_made_at(in_order[0]),
        providers=sorted({system.label for system in systems}),
        summary={
            "total": len(cases),
            "passed": passed,
            "failed": len(cases) - passed,
            "pass_rate": round_significant(passed / len(cases)),
        }
        | _usage(workspace, runs),
        runs=[run.id for run in in_order],
        systems=systems,
        lower_is_better=list(side.lower_is_better),
        binary=[measure for (measure,) in workspace.rows(_BINARY)],
        verdicts_are_scores=side.verdicts_are_scores,
        cases=cases,
    )
    return mask_baseline(baseline) if any(run.reader_version is None for run in runs) else baseline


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
    cells: defaultdict[int, dict[str, _Measures]] = defaultdict(dict)
    for case_no, system_no, measure, n, total, low, high in workspace.rows(_CELLS):
        cells[case_no].setdefault(systems[system_no].name, {})[measure] = n, total, low, high
    cases = []
    for key, group in groupby(workspace.rows(_CASES), lambda row: row[0]):
        rows = list(group)
        tests = []
        for _, case_no, _, _, basis, name, variant, expected in rows:
            by_system = {system: _cell(measured) for system, measured in cells[case_no].items()}
            tests.append(BaselineTest(basis, by_system, name, variant, expected, traits[case_no]))
        measures = [measured for row in rows for measured in cells[row[1]].values()]
        _, _, stored_vars, stored_digests, *_ = rows[0]
        variables, digests = (
            dict(sorted(json.loads(text or "{}").items())) for text in (stored_vars, stored_digests)
        )
        cases.append(BaselineCase(key, variables, *_folded(measures, runs), tests, digests))
    return cases


def _cell(measures: _Measures) -> BaselineCell:
    trials, passes, *_ = measures.get("passed", (0, 0))
    values = {name: _values(*figures) for name, figures in measures.items()}
    return BaselineCell(
        passes=round(passes),
        trials=trials,
        errors=round(measures["error"][1]),
        scores=values.get("score"),
        metrics={n.removeprefix(METRIC): v for n, v in values.items() if n.startswith(METRIC)},
        cost_usd=values["cost"].mean if "cost" in values else None,
        latency_ms=round(values["latency"].mean, 1) if "latency" in values else None,
    )


def _values(count: int, total: float, low: float, high: float) -> Values:
    return (
        Values(low, count)
        if low == high
        else Values(round_significant(total / count), count, low, high)
    )


def _folded(cells: Sequence[_Measures], runs: int) -> tuple[bool, float, int, float]:
    """supereval's figures: whether all passed, the lowest score, mean latency and summed cost."""

    def column(measure: str, index: int) -> list[Any]:
        return [cell[measure][index] for cell in cells if measure in cell]

    has_errors_only = any(cell["error"][2] for cell in cells)
    return (
        min(column("passed", 2), default=0) == 1 and not has_errors_only,
        min(column("score", 2), default=0.0),
        round(sum(column("latency", 1)) / (sum(column("latency", 0)) or 1)),
        round_significant(sum(column("cost", 1)) / runs),
    )
