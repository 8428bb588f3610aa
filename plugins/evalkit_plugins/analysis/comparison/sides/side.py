"""One side of a comparison, as two temporary tables, whatever it came from.

`{side}_cases` has a row for each case, numbered by `case_no` and paired by `match_key`.
`{side}_cells` has a row for each case, system, measure and run, with the count, mean and variance
of its trials. A run's `age` is 0 for the newest. The measures are `passed`, `score`, `cost`,
`latency`, `error` (1 or 0 for every trial) and `metric:NAME`.
"""

import json
from collections.abc import Mapping, Sequence
from typing import Any, Literal

import msgspec
from attrs import asdict, frozen

from evalkit import MASK, EvalkitError, Run, RunSystem, brief
from evalkit_plugins.analysis.comparison.baseline_file import (
    Baseline,
    BaselineCase,
    BaselineCell,
    BaselineTest,
    PooledFigure,
    Trials,
)
from evalkit_plugins.analysis.comparison.measures import METRIC, Producer
from evalkit_plugins.analysis.comparison.sides.pool import (
    RUNS_TO_FORGET,
    fullest,
    is_loss,
    line_up,
    pooled_figures,
)
from evalkit_plugins.analysis.comparison.sides.pooled_edits import (
    fill_edits,
    forget_what_edits_changed,
)
from evalkit_plugins.analysis.workspace import Workspace
from evalkit_plugins.engine.connection import of_runs
from evalkit_plugins.matching.positions import GENERATED_NAME
from evalkit_plugins.matching.systems import SystemFacts, facts_of

SideName = Literal["base", "candidate"]
_LARGEST = 1e100
ALL_SYSTEMS = SystemFacts("all systems", "all systems", "")

# An edited case counts as its newest version. Of a key's other tests, the newest run's stand.
_MEMBERS = """
    create or replace temp table {side}_members as
    with versions as (
        select c.run_id, c.id, c.key, age, {variant} as variant
        from cases c join {side}_runs using (run_id) where {cases}
    ), followed as (
        select run_id, id, age, coalesce(is_edited, false) as is_before_edit,
            coalesce(new_key, v.key) as key, coalesce(new_variant, v.variant) as variant
        from versions v left join {side}_edits e using (key, variant)
        qualify new_key is null or count(*) over (
            partition by run_id, coalesce(new_key, v.key), coalesce(new_variant, v.variant)
        ) = 1
    )
    select dense_rank() over (order by key, variant) as case_no, *
    from (
        select c.run_id, c.id, c.key, c.variant, age, is_before_edit,
            min(age) over (partition by c.key, c.variant) as variant_age,
            min(age) over (partition by c.key) as key_age
        from followed c
    )
    where variant_age = key_age and key_age <= {oldest}
"""
# 0.1.0 put a test's row number into its variant, so such a test takes that of its newer self.
_POOLED_VARIANT = f"""
    coalesce(case when regexp_full_match(description, '{GENERATED_NAME}') then
        any_value(variant) filter (description is null and not contains(vars, '{MASK}'))
            over (partition by key, expected)
    end, variant)
"""
_CASES = """
    create or replace temp table {side}_cases as
    select case_no, c.key, c.variant, c.basis, c.id, c.name, c.producer_id, c.task, c.metadata,
        c.key as match_key, c.run_id, c.var_digests::varchar as var_digests,
        c.vars::varchar as vars, left(md5(c.expected), 16) as expected,
        c.description is null and c.input is not null and c.basis <> 'id' as named_by_input
    from {side}_members m join cases c using (run_id, id) where {cases} and age = variant_age
"""
# Means are rounded, since their last digits depend on the order in which rows were summed.
_CELLS = """
    create or replace temp table {side}_cells as
    with trials as (
        select case_no, system_no, age, outcome, passed, score, cost, latency_ms, cached, metrics
        from results r
        join {side}_members m on m.run_id = r.run_id and m.id = r.case_id
        join {side}_systems s on s.run_id = r.run_id and s.name = r.system
        where {results} {once_each}
    ), observed as (
        select case_no, system_no, age, 'passed' as measure, passed::double as value, cached
            from trials
        union all select case_no, system_no, age, 'score', score, cached from trials
        union all select case_no, system_no, age, 'error', (outcome = 'error')::double,
            cached and outcome <> 'error' from trials
        union all select case_no, system_no, age, 'cost', cost, false
            from trials where cost <> 0 or not (cached or outcome = 'error')
        union all select case_no, system_no, age, 'latency', latency_ms, false
            from trials where not cached and outcome <> 'error'
        union all select case_no, system_no, age, 'metric:' || metric.name, metric.value, cached
            from (select case_no, system_no, age, cached, unnest(metrics) as metric from trials)
    ), cached as (  -- Cached rows are one trial. Where their graders split evenly, it failed.
        select case_no, system_no, age, measure, quantile_disc(value, 0.5) as value, true
        from observed where value is not null and cached group by case_no, system_no, age, measure
        qualify measure = 'error' or age = min(age) over (partition by case_no, system_no, measure)
    ), counted as (
        select * replace (greatest(least(value, {huge}), -{huge}) as value)
        from (from observed where value is not null and not cached union all from cached)
    )
    select case_no, system_no, measure, age, count(*) as n, min(value) as low,
        if(low = max(value), low, printf('%.12g', avg(value))::double) as mean,
        if(low = max(value), 0, printf('%.9g', var_pop(value))::double) as variance
    from counted group by case_no, system_no, measure, age
"""
_STORED_CELLS = """
    create or replace temp table base_cells as
    with measures as (
        select case_no, system_no,
            unnest(map_entries(cell::json::map(varchar, double[][]))) as entry
        from stored_cells
    ), runs as (
        select case_no, system_no, entry.key as measure, unnest(entry.value) as trials,
            generate_subscripts(entry.value, 1)::integer - 1 as age
        from measures
    )
    select case_no, system_no, measure, age, trials[2]::bigint as n, null::double as low,
        trials[1] as mean, trials[3] as variance
    from runs where trials is not null;
    drop table stored_cells;

    -- The file leaves out the rows of `error` that the other measures imply.
    insert into base_cells (case_no, system_no, measure, age, n, mean, variance)
    select case_no, system_no, 'error', age, coalesce(max(n) filter (measure <> 'cost'), 1), 0, 0
    from base_cells group by case_no, system_no, age having count_if(measure = 'error') = 0
"""
_LAST_SEEN = """
    select key, min(age) from base_cases join base_cells using (case_no)
    group by key having min(age) > 0
"""
_CASES_BY_RUN = "select age, count(distinct case_no) from base_cells group by age"
_ONCE_EACH = """
    qualify row_id is null
        or row_number() over (partition by row_id order by outcome = 'error', age) = 1
"""
_CASE_COLUMNS = {
    "case_no": "bigint", "key": "varchar", "variant": "varchar", "basis": "varchar",
    "id": "varchar", "name": "varchar", "vars": "varchar", "var_digests": "varchar",
    "match_key": "varchar", "run_id": "varchar", "expected": "varchar", "traits": "varchar",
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
    producer: Producer
    run_names: Sequence[str]
    """What to call each pooled run, newest first."""
    edits: Mapping[int, Sequence[int]]
    """For each system, the ages of the first runs after its prompt or config changed."""
    figures: Mapping[int, dict[str, PooledFigure]]
    """The producer's figures, for the systems that have any."""
    stored_systems: Sequence[RunSystem] = ()
    """`systems` with their prompts' text. A baseline file has none."""
    run_ids: Sequence[str] = ()
    """Those of a baseline file's runs."""


def from_runs(
    workspace: Workspace, side: SideName, runs: Sequence[Run], *, newest_cases: bool = False
) -> Side:
    """Pool `runs`, newest first. With `newest_cases`, cases that were removed since are dropped."""
    workspace.check_holds(runs)
    newest, ids, lineup = runs[0], [run.id for run in runs], line_up(runs)
    workspace.put(f"{side}_runs", {"age": "integer", "run_id": "varchar"}, enumerate(ids))
    columns = {"run_id": "varchar", "name": "varchar", "system_no": "integer"}
    workspace.put(f"{side}_systems", columns, lineup.members)
    has_edits = fill_edits(workspace, side, runs)
    for sql in (_MEMBERS, _CASES, _CELLS):
        workspace.rows(
            sql.format(
                side=side,
                variant=_POOLED_VARIANT if len(runs) > 1 else "variant",
                cases=of_runs(ids, "c.run_id"),
                results=of_runs(ids, "r.run_id"),
                huge=10 * _LARGEST,
                oldest=fullest([run.cases for run in runs]) if newest_cases else len(runs),
                once_each=_ONCE_EACH if len(runs) > 1 else "",
            )
        )
    if has_edits:
        forget_what_edits_changed(workspace, side)
    title = newest.sources[0].name if len(runs) == 1 else f"{len(runs)} runs of {newest.suite}"
    _refuse_overflow(workspace, side, title)
    facts = list(map(facts_of, lineup.systems))
    producer = Producer(
        newest.format,
        newest.lower_is_better,
        newest.fields.get("score"),
        "verdict" in newest.assumed,
    )
    names = [_run_name(run.id, run.tags.get("commit")) for run in runs]
    edits, figures = lineup.edits, pooled_figures(runs, lineup)
    return Side(
        workspace, side, title, facts, runs, producer, names, edits, figures, lineup.systems
    )


def _run_name(run_id: str, commit: str | None) -> str:
    return f"commit {commit[:7]}" if commit else f"run {run_id[:8]}"


def from_baseline(workspace: Workspace, baseline: Baseline, title: str) -> Side:
    systems = baseline.systems if baseline.evalkit_format else [ALL_SYSTEMS]
    numbers = {system.name: number for number, system in enumerate(systems)}
    cases: list[tuple[Any, ...]] = []
    cells = []
    for case in {case.key: case for case in baseline.cases}.values():
        variables = [json.dumps(v) if v else None for v in (case.vars, case.var_digests)]
        for test in case.tests or [BaselineTest("vars", {ALL_SYSTEMS.name: _as_cell(case)})]:
            name = test.name or _name_by_vars(case.vars) or case.key
            described = (case.key, test.variant, test.basis, case.key, name, *variables)
            traits = test.traits and json.dumps(asdict(test.traits))
            cases.append((len(cases), *described, case.key, None, test.expected, traits))
            cells += [
                (len(cases) - 1, numbers[system], msgspec.json.encode(cell).decode())
                for system, cell in test.systems.items()
            ]
    workspace.put("base_cases", _CASE_COLUMNS, cases)
    columns = {"case_no": "bigint", "system_no": "integer", "cell": "varchar"}
    workspace.put("stored_cells", columns, cells)
    workspace.rows(_STORED_CELLS)
    _refuse_overflow(workspace, "base", title)
    workspace.put("base_members", {"case_no": "bigint"}, [])
    producer = Producer(
        baseline.format, baseline.lower_is_better, baseline.score_name, baseline.verdicts_are_scores
    )
    commits = dict(enumerate(baseline.commits))
    names = [_run_name(run_id, commits.get(age)) for age, run_id in enumerate(baseline.runs)]
    edits = {number: baseline.edits.get(name, []) for name, number in numbers.items()}
    figures = {number: baseline.figures.get(name, {}) for name, number in numbers.items()}
    return Side(
        workspace,
        "base",
        title,
        systems,
        (),
        producer,
        names,
        edits,
        figures,
        run_ids=baseline.runs,
    )


def _refuse_overflow(workspace: Workspace, side: SideName, title: str) -> None:
    """Sums and squares of huge values overflow, and a NaN would cross no threshold."""
    huge = f"abs(mean) + sqrt(variance) > {_LARGEST}"
    [(measure,)] = workspace.rows(f"select min(measure) from {side}_cells where {huge}")
    if measure:
        name = measure.removeprefix(METRIC)
        raise EvalkitError(
            f"{title}: a value of {name} is beyond ±{_LARGEST:g}, too large to judge"
        )


def _name_by_vars(variables: dict[str, Any]) -> str:
    return brief(", ".join(str(value) for value in variables.values()), 80)


def _as_cell(case: BaselineCase) -> BaselineCell:
    """supereval's figures for all systems together."""
    figures = {"passed": float(case.passed), "score": case.score}
    figures |= {"cost": case.cost_usd or None, "latency": case.latency_ms}
    return {name: [Trials(value)] for name, value in figures.items() if value is not None}


def retired_keys(base: Side) -> set[str]:
    """The cases that the baseline's newest run lacks by intent, and so a later run may lack too.

    A run that lacks many cases at once is taken to have lost a shard.
    """
    if len(base.run_names) < 2:
        return set()
    by_age = dict(base.workspace.rows(_CASES_BY_RUN))
    sizes = [by_age.get(age, 0) for age in range(RUNS_TO_FORGET)]
    oldest_needed = fullest(sizes) if is_loss(sizes[0], max(sizes)) else 0
    return {key for key, age in base.workspace.rows(_LAST_SEEN) if age > oldest_needed}
