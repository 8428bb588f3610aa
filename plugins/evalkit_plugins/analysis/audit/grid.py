"""The runs' results as one table of cases by systems."""

from collections.abc import Collection, Sequence
from typing import Any

import numpy as np
from attrs import frozen
from numpy.typing import NDArray

from evalkit import EvalkitError, Run
from evalkit_plugins.analysis.cases import read_cases
from evalkit_plugins.analysis.workspace import Workspace
from evalkit_plugins.engine.connection import literal, of_runs
from evalkit_plugins.matching.cases import match_keys
from evalkit_plugins.matching.systems import JoinedSystem, join_systems

Floats = NDArray[np.float64]
Flags = NDArray[np.bool_]
Indexes = NDArray[np.intp]

VERDICT = "pass rate"
_MOST_SYSTEMS = 1000
_MOST_CELLS = 20_000_000
_LARGEST = 1e300
"""So that sums of values do not overflow."""

# Numbers the cases across runs, by key. If a run has several cases with one key, they are told
# apart by their assertions, which survive a reworded description, or failing that by variant.
_MEMBERS = """
    create or replace temp table audit_members as
    with keyed as (
        select run_id, id, coalesce(match_key, key) as key, variant, basis, expected
        from cases left join audit_keys using (run_id, key) where {runs}
    ), marks as (
        select key, max(namesakes) = 1 as is_alone, bool_and(namesakes = assertions) as by_expected
        from (
            select key, count(distinct variant) as namesakes,
                count(distinct expected::varchar) as assertions
            from keyed group by key, run_id
        )
        group by key
    )
    select run_id, id, age, -1 + dense_rank() over (
        order by key,
            case when is_alone then '' when by_expected then expected::varchar else variant end,
            case when basis = 'position' and not {by_position} then run_id end
    ) as case_no
    from keyed join marks using (key) join audit_runs using (run_id)
"""
_TRIALS = """
    create or replace temp table audit_trials as
    select case_no, system_no, outcome, cached, cost, {value}::double as value,
        coalesce(total_tokens, input_tokens + output_tokens) as tokens
    from results r
    join audit_members m on m.run_id = r.run_id and m.id = r.case_id
    join audit_systems s on s.run_id = r.run_id and s.name = r.system
    where {runs} {once_each}
"""
_ONCE_EACH = """
    qualify row_id is null or 1 = row_number() over (
        partition by row_id, case_no, system_no order by outcome = 'error', age
    )
"""
_CASES = """
    create or replace temp table audit_cases as
    with newest as (
        select case_no, arg_min(run_id, age) as run_id, arg_min(id, (age, id)) as id
        from audit_members group by case_no
    )
    select case_no, run_id, id, key, name, producer_id, task
    from newest join cases using (run_id, id) where {runs};

    with spent as (
        select case_no, count(*) as results, printf('%.12g', sum(cost))::double as cost,
            try_cast(sum(tokens) as bigint) as tokens
        from audit_trials group by case_no
    )
    select key, id, name, producer_id, task, coalesce(results, 0), tokens, cost
    from audit_cases left join spent using (case_no) order by case_no
"""
# All the cached rows of a cell count as a single trial.
_CELLS = """
    select case_no, system_no,
        (coalesce(sum(value) filter (not cached), 0) + coalesce(avg(value) filter (cached), 0))
            / (count(*) filter (not cached) + bool_or(cached)::int) as value
    from audit_trials where isfinite(value) group by all
"""
_ERRORS = "select system_no, count(*) from audit_trials where outcome = 'error' group by 1"
_GRADED = """
    select count(passed), count(*) from results
    where {runs} and (passed is not null or score is not null) group by run_id, system
"""


@frozen
class Measure:
    name: str
    sql: str
    lower_is_better: bool


@frozen(eq=False)
class Grid:
    measure: Measure
    cases: list[tuple[Any, ...]]
    """For each row, the fields of `AuditedCase` from `key` to `cost`."""
    systems: list[JoinedSystem]
    values: Floats
    """A row for each case and a column for each system: the trials' mean, or NaN."""
    errors: dict[int, int]
    """How many results are errors, for the columns that have any."""


def choose_measure(
    workspace: Workspace, runs: Sequence[Run], metric: str | None, lower_is_better: bool
) -> Measure:
    """The named metric, else the verdict where every system mostly has one, else the score."""
    condition, name = of_runs([run.id for run in runs]), metric or "score"
    is_lower_better = lower_is_better or any(name in run.lower_is_better for run in runs)
    if metric:
        found = workspace.rows(f"select distinct name from metrics where {condition} order by 1")
        if (metric,) in found:
            values = f"[m.value for m in metrics if m.name = {literal(metric)}]"
            return Measure(metric, f"list_avg({values})", is_lower_better)
        if metric != "score":
            known = ", ".join([*(name for (name,) in found), "score"])
            raise EvalkitError(f"there is no metric {metric!r}", hint=f"The metrics are: {known}.")
    elif not (lower_is_better and any("verdict" in run.assumed for run in runs)):
        graded = workspace.rows(_GRADED.format(runs=condition))
        if all(2 * judged >= results for judged, results in graded):
            return Measure(VERDICT, "passed", lower_is_better=False)
    return Measure("score", "score", is_lower_better)


def read_grid(
    workspace: Workspace,
    runs: Sequence[Run],
    measure: Measure,
    *,
    by_position: bool,
    ignore_vars: Collection[str],
) -> Grid:
    """Build the grid. The tables `audit_members` and `audit_cases` then map cases to its rows."""
    ids = [run.id for run in sorted(runs, key=lambda run: (run.time, run.id), reverse=True)]
    systems = join_systems(runs)
    workspace.put("audit_runs", {"age": "integer", "run_id": "varchar"}, enumerate(ids))
    workspace.put(
        "audit_systems",
        {"system_no": "integer", "run_id": "varchar", "name": "varchar"},
        [(number, *member) for number, s in enumerate(systems) for member in s.members.items()],
    )
    _put_match_keys(workspace, ids, ignore_vars)
    workspace.rows(_MEMBERS.format(runs=of_runs(ids), by_position=by_position))
    once_each = _ONCE_EACH if len(runs) > 1 else ""
    workspace.rows(
        _TRIALS.format(runs=of_runs(ids, "r.run_id"), value=measure.sql, once_each=once_each)
    )
    cases = workspace.rows(_CASES.format(runs=of_runs(ids)))
    if len(systems) > _MOST_SYSTEMS or len(cases) * len(systems) > _MOST_CELLS:
        raise EvalkitError(
            f"{len(cases):,} cases by {len(systems):,} systems are too many to audit",
            hint=f"The limits are {_MOST_SYSTEMS:,} systems and {_MOST_CELLS:,} cells.",
        )
    row, column, means = workspace.arrays(_CELLS)
    values = np.full((len(cases), len(systems)), np.nan)
    values[row, column] = means
    if (abs(values) > _LARGEST).any():
        raise EvalkitError(f"a value of {measure.name} is beyond ±{_LARGEST:g}, too large to audit")
    return Grid(measure, cases, systems, values, dict(workspace.rows(_ERRORS)))


def _put_match_keys(workspace: Workspace, run_ids: list[str], ignored: Collection[str]) -> None:
    runs = [read_cases(workspace, run_id) if ignored else [] for run_id in run_ids]
    by_run = zip(run_ids, match_keys(runs, ignored).by_run, strict=True)
    rows = [(run_id, *pair) for run_id, keys in by_run for pair in keys.items()]
    workspace.put("audit_keys", dict.fromkeys(("run_id", "key", "match_key"), "varchar"), rows)
