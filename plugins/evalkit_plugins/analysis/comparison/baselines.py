"""Pools runs into a baseline."""

import os
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import msgspec
import numpy as np
from attrs import frozen
from msgspec.structs import asdict, replace

from evalkit import MASK, EvalkitError, Location, Options, Plugins, Run, as_text, counted, digest
from evalkit_plugins.analysis.comparison.arrays import renumbering, to_digits
from evalkit_plugins.analysis.comparison.baseline_file import (
    FORMAT,
    Baseline,
    BaselineCase,
    BaselineTest,
    hiding_vars_of,
    write_baseline,
)
from evalkit_plugins.analysis.comparison.baseline_tables import to_tables
from evalkit_plugins.analysis.comparison.measures import COST, ERROR, LATENCY, PASSED, SCORE
from evalkit_plugins.analysis.comparison.sides.facts import case_facts
from evalkit_plugins.analysis.comparison.sides.pool import (
    RUNS_TO_FORGET,
    assumed_order,
    newest_first,
    recent_runs,
)
from evalkit_plugins.analysis.comparison.sides.side import Side, from_runs
from evalkit_plugins.analysis.comparison.trials import TrialsByMeasure, key_of
from evalkit_plugins.analysis.settings import SettingError, check_count
from evalkit_plugins.analysis.statistics import round_significant
from evalkit_plugins.analysis.workspace import (
    Reference,
    StoreLike,
    Workspace,
    find_run,
    open_workspace,
)
from evalkit_plugins.analysis.workspace.references import as_store, not_held
from evalkit_plugins.engine.connection import of_runs
from evalkit_plugins.matching.edits import assertion_lines
from evalkit_plugins.matching.excerpts import excerpts
from evalkit_plugins.matching.systems import facts_without_text
from evalkit_plugins.matching.wording import Wording
from evalkit_plugins.rendering.files import refuse_to_overwrite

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


@frozen
class Written:
    baseline: Baseline
    runs: list[Run]
    warnings: list[str]
    """What the baseline will not check, or may wrongly expect."""


def baseline(
    *runs: Reference,
    to: str | os.PathLike[str] = "baseline.json",
    last: int | None = None,
    branch: str | None = None,
    store: StoreLike | None = None,
    options: Options | None = None,
    jobs: int = 1,
    plugins: Plugins | None = None,
) -> Written:
    """Pool some runs, or the `last` few stored runs of one suite and branch, into a baseline file.

    With `last`, a run is the one to count back from, and `options.suite` may name the suite.
    """
    store = as_store(store, plugins)
    refuse_to_overwrite([to], [*runs, store])
    options = hiding_vars_of(to, options)
    branch = branch or options.tags.get("branch")
    if last is not None:
        check_count("last", last, least=1)
        if store is None or len(runs) > 1 or not all(isinstance(r, str | Run | Path) for r in runs):
            raise SettingError("`last=...` needs a store, and at most one stored run")
        stored, suite = store.runs(), options.suite
        newest = [r if isinstance(r, Run) else find_run(str(r), stored, suite) for r in runs]
        ids = [run.id for run in stored]
        if newest and newest[0].id not in ids:
            raise not_held(newest[0])
        start = ids.index(newest[0].id) if newest else 0
        runs = tuple(recent_runs(stored[start:], last, suite=suite, branch=branch))
    with open_workspace(runs, store, options, jobs=jobs, plugins=plugins) as workspace:
        for run in workspace.runs:
            if branch and (other := run.tags.get("branch", branch)) != branch:
                cause = f"run {run.id} is of branch {other!r}, not {branch!r}"
                hint = "`last=1` takes the newest stored run of that branch."
                raise EvalkitError(cause, hint=hint)
        made = make_baseline(workspace, newest_cases=bool(last))
    write_baseline(made, to)
    return Written(made, workspace.runs, list(_warnings(made, workspace.runs, last or 0)))


def make_baseline(
    workspace: Workspace, runs: Sequence[Run] | None = None, *, newest_cases: bool = False
) -> Baseline:
    """Pool some of the workspace's runs, or all. The same runs give the same baseline.

    With `newest_cases`, cases that have since been removed from the suite are dropped.
    """
    runs = workspace.runs if runs is None else runs
    if not runs:
        raise EvalkitError("there are no runs to make a baseline from")
    side = from_runs(workspace, "base", runs, newest_cases=newest_cases)
    workspace.check_hidden(runs, side.producer.hide_vars)
    baseline = baseline_of(side)
    fill_in(baseline.cases, baseline.trials, len(baseline.systems))
    return baseline


def baseline_of(side: Side) -> Baseline:
    """A baseline with a test for each of the side's cases, in order, but no `results` yet."""
    runs = side.runs
    for run in runs:
        if run.partial:
            raise EvalkitError(
                "a partial run cannot be a baseline: its missing cases would never be checked",
                location=Location(run.sources[0].name),
            )
    systems = facts_without_text(side.stored_systems)
    if len(runs) > 1 and "system" in runs[0].assumed and len({s.label for s in systems}) == 1:
        names = ("system" + system.name.removeprefix(system.label) for system in systems)
        systems = [replace(s, name=n, label="system") for s, n in zip(systems, names, strict=True)]
    cases = _baseline_cases(side)
    trials = side.trials.renumbered(renumbering({n: place for place, n in enumerate(side.cases)}))
    _add_superevals_figures(cases, trials, len(runs))
    baseline = Baseline(
        evalkit_format=FORMAT,
        run_id=runs[0].id,
        dataset=runs[0].suite,
        # The time of the ingest is left out, since it would change the bytes.
        ran_at="" if "time" in runs[0].assumed else runs[0].time.isoformat(),
        providers=sorted({system.label for system in systems}),
        summary=totals(cases) | _usage(side.workspace, runs),
        runs=[run.id for run in runs],
        systems=systems,
        commits=[run.tags.get("commit") for run in runs],
        edits={systems[number].name: list(ages) for number, ages in sorted(side.edits.items())},
        figures={systems[number].name: named for number, named in sorted(side.figures.items())},
        cases=cases,
        **asdict(side.producer),
    )
    baseline.trials = trials
    return baseline


def totals(cases: Sequence[BaselineCase]) -> dict[str, float]:
    passed = sum(case.passed for case in cases)
    rate = round_significant(passed / (len(cases) or 1))
    return {"total": len(cases), "passed": passed, "failed": len(cases) - passed, "pass_rate": rate}


def _usage(workspace: Workspace, runs: Sequence[Run]) -> dict[str, float]:
    sql = _USAGE.format(runs=of_runs([run.id for run in runs]), count=len(runs))
    [figures] = workspace.rows(sql)
    return {
        name: round(round_significant(v or 0), digits)
        for (name, digits), v in zip(_USAGE_DIGITS.items(), figures, strict=True)
    }


def _baseline_cases(side: Side) -> list[BaselineCase]:
    cases: list[BaselineCase] = []
    for own, case in zip(side.cases.values(), case_facts(side).values(), strict=True):
        if not cases or cases[-1].key != own.key:
            variables, digests = _decoded(case.vars), _decoded(case.var_digests)
            cases.append(BaselineCase(own.key, variables, False, 0, 0, 0, digests))
        # Interned, since msgspec leaves a default out of the file only if it is the same object.
        test = BaselineTest(case.name, sys.intern(own.basis), own.variant, own.expected)
        test.id = case.producer_id if case.basis == "id" and case.producer_id != case.name else None
        test.task = case.task
        if case.input is not None and not case.vars:
            test.input = Wording.of(case.input).sketch()
        test.assertions = assertion_lines(case.expected_json) if case.expected_json else None
        cases[-1].tests.append(test)
    return cases


def _decoded(text: str | None) -> dict[str, Any]:
    return dict(sorted(msgspec.json.decode(text).items())) if text else {}


def _add_superevals_figures(cases: list[BaselineCase], trials: TrialsByMeasure, runs: int) -> None:
    """For each key: whether all passed, the lowest score, the mean latency and a run's cost."""
    place = np.array([n for n, case in enumerate(cases) for _ in case.tests], int)
    passed, score, latency, cost = figures = np.zeros((4, len(cases)))
    verdicts, scores, latencies, costs = (
        trials[name].pooled(key_of(place[trials[name].case]))
        for name in (PASSED, SCORE, LATENCY, COST)
    )
    errors = trials[ERROR].pooled(trials[ERROR].cell)
    passed[verdicts.case] = verdicts.low == 1
    passed[place[errors.case[errors.low == 1]]] = False
    score[scores.case], latency[latencies.case] = scores.low, latencies.mean
    cost[costs.case] = to_digits(costs.count * costs.mean / runs, 10)
    for case, values in zip(cases, figures.T.tolist(), strict=True):
        has_passed, case.score, milliseconds, case.cost_usd = values
        case.passed, case.latency_ms = bool(has_passed), round(milliseconds)


def fill_in(cases: list[BaselineCase], trials: TrialsByMeasure, systems: int) -> None:
    """Prepare cases for the file: give their tests `trials`, in order, and shorten long vars."""
    tests = [test for case in cases for test in case.tests]
    for test, results in zip(tests, to_tables(trials, len(tests), systems), strict=True):
        test.results = results
    if not (reduced := excerpts(case.vars for case in cases)):
        return
    for case in cases:
        # Without digests of its own, a masked case is identified through all its vars.
        if case.var_digests or MASK not in (as_text(case.vars) or ""):
            for name, value in case.vars.items():
                if (excerpt := reduced.get((name, as_text(value) or ""), value)) != value:
                    case.var_digests[name], case.vars[name] = digest(value), excerpt


def _warnings(baseline: Baseline, runs: Sequence[Run], wanted: int) -> Iterator[str]:
    runs = newest_first(runs)
    if not wanted:  # `last` has already chosen the newest, by the store's order
        yield from assumed_order(runs)
    errors = baseline.trials[ERROR]
    if ungraded := int((errors.pooled(errors.cell).mean == 1).sum()):
        yield f"{counted(ungraded, 'cell')} had only errors, and so no grade to compare with"
    for noun, kept, sizes in (
        ("case", len(baseline.tests), [run.cases for run in runs]),
        ("system", len(baseline.systems), [len(run.systems) for run in runs]),
    ):
        newest, most = sizes[0], max(sizes)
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
    if len(runs) < wanted:
        yield f"only {counted(len(runs), 'run')} had this suite, branch and systems"
