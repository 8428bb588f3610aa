"""One side of a comparison, as two temporary tables, whatever it came from.

`{side}_cases` has a row for each case, numbered by `case_no` and paired by `match_key`.
`{side}_cells` has a row for each case, system and measure, with the count, total, minimum and
maximum of its trials' values.
The measures are `passed`, `score`, `cost`, `latency`, `error` (1 or 0 for every result) and
`metric:NAME`.
"""

import json
from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from typing import Any, Literal, get_args

from attrs import asdict, evolve, frozen

from evalkit import EvalkitError, Run, RunSystem, brief
from evalkit_plugins.analysis.comparison.baseline_file import (
    Baseline,
    BaselineCell,
    BaselineTest,
    Values,
)
from evalkit_plugins.analysis.comparison.pool import aligned_systems, check_pool
from evalkit_plugins.analysis.workspace import Workspace
from evalkit_plugins.engine.connection import of_runs
from evalkit_plugins.matching.cases import StoredCase, match_keys
from evalkit_plugins.matching.systems import SystemFacts, facts_of

SideName = Literal["base", "candidate"]
METRIC = "metric:"
_LARGEST = 1e100
ALL_SYSTEMS = SystemFacts("all systems", "all systems", "")

# Where a key's tests were edited between the pooled runs, the newest run's version stands.
_MEMBERS = """
    create or replace temp table {side}_members as
    select dense_rank() over (order by key, variant) as case_no, *
    from (
        select c.run_id, c.id, c.key, c.variant, age,
            min(age) over (partition by c.key, c.variant) as variant_age,
            min(age) over (partition by c.key) as key_age
        from cases c join {side}_runs using (run_id) where {cases}
    )
    where variant_age = key_age and key_age <= {oldest}
"""
_CASES = """
    create or replace temp table {side}_cases as
    select case_no, c.key, c.variant, c.basis, c.id, c.name, c.producer_id, c.task, c.metadata,
        c.key as match_key, c.run_id, c.var_digests::varchar as var_digests,
        c.vars::varchar as vars, left(md5(c.expected), 16) as expected,
        c.description is null and c.input is not null and c.basis <> 'id' as named_by_input
    from {side}_members m join cases c using (run_id, id) where {cases} and age = variant_age
"""
_CELLS = """
    create or replace temp table {side}_cells as
    with trials as (
        select case_no, system_no, outcome, passed, score, cost, latency_ms, cached, metrics
        from results r
        join {side}_members m on m.run_id = r.run_id and m.id = r.case_id
        join {side}_systems s on s.run_id = r.run_id and s.name = r.system
        where {results} {once_each}
    ), observed as (
        select case_no, system_no, 'passed' as measure, passed::double as value, cached from trials
        union all select case_no, system_no, 'score', score, cached from trials
        union all select case_no, system_no, 'error', (outcome = 'error')::double, false from trials
        union all select case_no, system_no, 'cost', cost, false from trials
        union all select case_no, system_no, 'latency', latency_ms, false
            from trials where not cached and outcome <> 'error'
        union all select case_no, system_no, 'metric:' || metric.name, metric.value, cached
            from (select case_no, system_no, cached, unnest(metrics) as metric from trials)
    ), counted as (
        from observed where value is not null and not cached
        union all  -- Cached rows are one trial. Where their graders split evenly, it failed.
        select case_no, system_no, measure, quantile_disc(value, 0.5), true
        from observed where value is not null and cached group by all
    )
    select case_no, system_no, measure, count(*) as n, sum(value) as total, min(value) as low,
        max(value) as high, bool_and(value in (0, 1)) as is_binary
    from counted group by all
"""
_ONCE_EACH = """
    qualify row_id is null
        or row_number() over (partition by row_id order by outcome = 'error', age) = 1
"""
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
    select new_no as case_no, system_no, measure, sum(n)::bigint as n, sum(total) as total,
        min(low) as low, max(high) as high, bool_and(is_binary) as is_binary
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
            coalesce(max(high) filter (measure = 'error') = 1 and verdict is distinct from 0, false)
                as is_errored,
            case when not is_errored then verdict end as passed,
            case when not is_errored then min(low) filter (measure = 'score') end as score,
            sum(total) filter (measure = 'cost') as cost,
            sum(total) filter (measure = 'latency') / sum(n) filter (measure = 'latency') as latency
        from {side}_cells join renumbered using (case_no) group by new_no
    )
    select case_no, 0 as system_no, measure, 1::bigint as n, value as total, value as low,
        value as high, value in (0, 1) as is_binary
    from (select *, is_errored::double as error from folded)
    unpivot (value for measure in (passed, score, error, cost, latency))
"""
_CASE_COLUMNS = {
    "case_no": "bigint", "key": "varchar", "variant": "varchar", "basis": "varchar",
    "id": "varchar", "name": "varchar", "vars": "varchar", "var_digests": "varchar",
    "match_key": "varchar", "run_id": "varchar", "expected": "varchar", "traits": "varchar",
}  # fmt: skip
_CELL_COLUMNS = {
    "case_no": "bigint", "system_no": "integer", "measure": "varchar", "n": "bigint",
    "total": "double", "low": "double", "high": "double", "is_binary": "boolean",
}  # fmt: skip


@frozen
class Side:
    """The owner of one side's tables. A step that reads them takes the side."""

    workspace: Workspace
    name: SideName
    title: str
    systems: Sequence[SystemFacts]
    runs: Sequence[Run]
    """Newest first. A baseline file has none."""
    lower_is_better: Collection[str]
    verdicts_are_scores: bool
    stored_systems: Sequence[RunSystem] = ()
    """`systems` with their prompts' text. A baseline file has none."""


def from_runs(
    workspace: Workspace, side: SideName, runs: Sequence[Run], *, newest_cases: bool = False
) -> Side:
    """Pool `runs`, newest first. With `newest_cases`, cases that the newest lacks are dropped."""
    workspace.check_holds(runs)
    check_pool(runs)
    newest, ids = runs[0], [run.id for run in runs]
    numbers = [newest.systems.index(system) for system in aligned_systems(newest)]
    systems = [
        (run.id, system.name, number)
        for run in runs
        for system, number in zip(aligned_systems(run), numbers, strict=True)
    ]
    workspace.put(f"{side}_runs", {"age": "integer", "run_id": "varchar"}, enumerate(ids))
    columns = {"run_id": "varchar", "name": "varchar", "system_no": "integer"}
    workspace.put(f"{side}_systems", columns, systems)
    for sql in (_MEMBERS, _CASES, _CELLS):
        workspace.rows(
            sql.format(
                side=side,
                cases=of_runs(ids, "c.run_id"),
                results=of_runs(ids, "r.run_id"),
                oldest=0 if newest_cases else len(runs),
                once_each=_ONCE_EACH if len(runs) > 1 else "",
            )
        )
    title = newest.sources[0].name if len(runs) == 1 else f"{len(runs)} runs of {newest.suite}"
    _refuse_overflow(workspace, side, title)
    facts = list(map(facts_of, newest.systems))
    is_assumed = "verdict" in newest.assumed
    return Side(
        workspace, side, title, facts, runs, newest.lower_is_better, is_assumed, newest.systems
    )


def from_baseline(workspace: Workspace, baseline: Baseline, title: str) -> Side:
    systems = baseline.systems if baseline.evalkit_format else [ALL_SYSTEMS]
    numbers = {system.name: number for number, system in enumerate(systems)}
    cases: list[tuple[Any, ...]] = []
    cells = []
    for case in {case.key: case for case in baseline.cases}.values():
        scores = None if case.score is None else Values(case.score)
        folded = BaselineCell(
            int(case.passed), 1, 0, scores, {}, case.cost_usd or None, case.latency_ms
        )
        variables = [json.dumps(v) if v else None for v in (case.vars, case.var_digests)]
        for test in case.tests or [BaselineTest("vars", {ALL_SYSTEMS.name: folded})]:
            name = test.name or _name_by_vars(case.vars) or case.key
            described = (case.key, test.variant, test.basis, case.key, name, *variables)
            traits = test.traits and json.dumps(asdict(test.traits))
            cases.append((len(cases), *described, case.key, None, test.expected, traits))
            cells += [
                (len(cases) - 1, numbers[system], measure, *values, measure in baseline.binary)
                for system, cell in test.systems.items()
                for measure, *values in _measures(cell)
            ]
    workspace.put("base_cases", _CASE_COLUMNS, cases)
    workspace.put("base_cells", _CELL_COLUMNS, cells)
    _refuse_overflow(workspace, "base", title)
    workspace.put("base_members", {"case_no": "bigint"}, [])
    return Side(
        workspace,
        "base",
        title,
        systems,
        (),
        baseline.lower_is_better,
        baseline.verdicts_are_scores,
    )


def _refuse_overflow(workspace: Workspace, side: SideName, title: str) -> None:
    """Sums and squares of huge values overflow, and a NaN would cross no threshold."""
    huge = f"select min(measure) from {side}_cells where greatest(-low, high) > {_LARGEST}"
    [(measure,)] = workspace.rows(huge)
    if measure:
        name = measure.removeprefix(METRIC)
        raise EvalkitError(
            f"{title}: a value of {name} is beyond ±{_LARGEST:g}, too large to judge"
        )


def _name_by_vars(variables: dict[str, Any]) -> str:
    return brief(", ".join(str(value) for value in variables.values()), 80)


def _measures(cell: BaselineCell) -> Iterator[tuple[str, int, float, float, float]]:
    if cell.trials:
        yield "passed", cell.trials, cell.passes, cell.passes // cell.trials, min(cell.passes, 1)
    singles = {"cost": cell.cost_usd, "latency": cell.latency_ms}
    measured = {name: Values(value) for name, value in singles.items() if value is not None}
    measured |= {METRIC + name: values for name, values in cell.metrics.items()}
    for name, v in (measured | ({"score": cell.scores} if cell.scores else {})).items():
        low, high = (v.mean if bound is None else bound for bound in (v.min, v.max))
        yield name, v.n, v.mean * v.n, low, high


def ignore_vars(workspace: Workspace, names: Collection[str]) -> set[str]:
    """Set both sides' `match_key` without these vars, and join the cases that become one.

    Returns the keys of the cases that the remaining vars cannot identify.
    """
    if not names:
        return set()
    runs: defaultdict[tuple[str, str | None], dict[int, StoredCase]] = defaultdict(dict)
    for side in get_args(SideName):
        for run_id, case_no, *columns in workspace.rows(_KEYED_BY_VARS.format(side=side)):
            runs[side, run_id][case_no] = StoredCase.from_columns(*columns)
    found = match_keys([list(cases.values()) for cases in runs.values()], names)
    rekeyed: defaultdict[str, list[tuple[int, str]]] = defaultdict(list)
    for ((side, _), cases), keys in zip(runs.items(), found.by_run, strict=True):
        rekeyed[side] += [(n, keys[case.key]) for n, case in cases.items() if case.key in keys]
    for side, rows in rekeyed.items():
        if rows:
            workspace.put("rekeyed", {"case_no": "bigint", "match_key": "varchar"}, rows)
            workspace.rows(_REKEY.format(side=side))
    return found.undecidable


def fold(workspace: Workspace, side: Side) -> Side:
    """One trial for each key and all systems together, as supereval counts."""
    workspace.rows(_FOLD.format(side=side.name))
    return evolve(side, systems=[ALL_SYSTEMS])
