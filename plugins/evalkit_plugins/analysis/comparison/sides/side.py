"""One side of a comparison, whether it came from some runs or from a baseline.

A side of runs has temporary tables too. `{side}_members` and `{side}_systems` number each run's
cases and systems, `{side}_results` has the results with those numbers, and `{side}_cases` has the
newest version of each case.
"""

from collections.abc import Mapping, Sequence
from typing import Literal, NamedTuple

import numpy as np
from attrs import Factory, frozen

from evalkit import MASK, EvalkitError, Run, RunSystem, brief
from evalkit_plugins.analysis.comparison.baseline_file import Baseline, PooledFigure
from evalkit_plugins.analysis.comparison.measures import METRIC, Producer
from evalkit_plugins.analysis.comparison.sides.alignment import align_pool
from evalkit_plugins.analysis.comparison.sides.pool import (
    fullest,
    line_up,
    newest_first,
    pooled_figures,
)
from evalkit_plugins.analysis.comparison.sides.pooled_edits import (
    fill_edits,
    forget_what_edits_changed,
)
from evalkit_plugins.analysis.comparison.sides.results import read_producer, read_trials
from evalkit_plugins.analysis.comparison.trials import LARGEST, TrialsByMeasure
from evalkit_plugins.analysis.workspace import Workspace
from evalkit_plugins.engine.connection import of_runs
from evalkit_plugins.matching.positions import GENERATED_NAME
from evalkit_plugins.matching.systems import SystemFacts, facts_of

SideName = Literal["base", "candidate"]
ALL_SYSTEMS = SystemFacts("all systems", "all systems", "")
"""The only system in supereval's baseline."""

# An edited case counts as its newest version. Tests that share a key are the newest run's.
_MEMBERS = """
    create or replace temp table {side}_members as
    with versions as (
        select c.run_id, c.id, c.key, age, {variant} as variant
        from cases c join {side}_runs using (run_id) where {runs}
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
# 0.1.0 put a test's row number into its variant, so such a test takes its newer version's.
_POOLED_VARIANT = f"""
    coalesce(case when regexp_full_match(description, '{GENERATED_NAME}') then
        any_value(variant) filter (description is null and not contains(vars, '{MASK}'))
            over (partition by key, expected)
    end, variant)
"""
_CASES = """
    create or replace temp table {side}_cases as
    select case_no, c.name, c.key, c.id, c.variant, c.basis, c.run_id, c.task, c.metadata,
        left(md5(c.expected), 16) as expected
    from {side}_members m join cases c using (run_id, id) where {runs} and age = variant_age;

    create or replace temp view {side}_results as
    select r.*, case_no, system_no, age from (from results where {runs}) r
    join {side}_members m on m.run_id = r.run_id and m.id = r.case_id
    join {side}_systems s on s.run_id = r.run_id and s.name = r.system;

    select case_no, name, key, id, key, variant, basis, expected, run_id
    from {side}_cases order by case_no
"""


class SideCase(NamedTuple):
    """What names a case, and pairs it if it is unchanged. `case_facts` has the rest."""

    name: str
    key: str
    id: str
    match_key: str
    """Its key without the ignored vars."""
    variant: str
    basis: str
    expected: str | None
    run_id: str | None = None


@frozen
class Side:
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
    cases: Mapping[int, SideCase]
    """The cases by number, in the order of their keys."""
    trials: TrialsByMeasure
    stored_systems: Sequence[RunSystem] = ()
    """`systems` with their prompts' text. A baseline file has none."""
    baseline: Baseline | None = None
    undecidable: Mapping[str, str] = Factory(dict)
    """For each key whose case cannot be identified without the ignored vars, the reason."""
    folded_errors: Sequence[str] = ()
    """If its systems were folded into one, the `match_key` of each cell that had only errors."""

    def __attrs_post_init__(self) -> None:
        for measure, trials in self.trials.items():
            if (abs(trials.mean) + np.sqrt(trials.variance) > LARGEST).any():
                value = f"{self.title}: a value of {measure.removeprefix(METRIC)}"
                raise EvalkitError(f"{value} is beyond ±{LARGEST:g}, too large to judge")

    @property
    def is_folded(self) -> bool:
        """Whether it has all systems as one, being supereval's baseline or compared with that."""
        return self.systems == [ALL_SYSTEMS]

    @property
    def system_sql(self) -> str:
        """The number of the system of the result `r`."""
        return "0" if self.is_folded else "r.system_no"

    @property
    def run_ids(self) -> list[str]:
        return self.baseline.runs if self.baseline else [run.id for run in self.runs]


def from_runs(
    workspace: Workspace, side: SideName, runs: Sequence[Run], *, newest_cases: bool = False
) -> Side:
    """Pool `runs`. With `newest_cases`, cases that were removed since are dropped."""
    workspace.check_holds(runs)
    # By default DuckDB keeps up to 512 MB of freed memory, which the arrays could not use.
    workspace.rows("set allocator_bulk_deallocation_flush_threshold = '4MB'")
    runs = newest_first(runs)
    newest, ids, lineup = runs[0], [run.id for run in runs], line_up(runs)
    workspace.put(f"{side}_runs", {"age": "integer", "run_id": "varchar"}, enumerate(ids))
    columns = {"run_id": "varchar", "name": "varchar", "system_no": "bigint"}
    members = [(ids[age], system.name, number) for age, system, number in lineup.members]
    workspace.put(f"{side}_systems", columns, members)
    fill_edits(workspace, side, runs)
    rows = workspace.rows(
        f"{_MEMBERS}; {_CASES}".format(
            side=side,
            variant=_POOLED_VARIANT if len(runs) > 1 else "variant",
            runs=of_runs(ids),
            oldest=fullest([run.cases for run in runs]) if newest_cases else len(runs),
        )
    )
    trials = align_pool(read_trials(workspace, side, ids), runs, workspace)
    return Side(
        workspace,
        side,
        title=newest.sources[0].name if len(runs) == 1 else f"{len(runs)} runs of {newest.suite}",
        systems=list(map(facts_of, lineup.systems)),
        runs=runs,
        producer=read_producer(workspace, runs),
        run_names=[_run_name(run.id, run.tags.get("commit")) for run in runs],
        edits=lineup.edits,
        figures=pooled_figures(lineup),
        cases={row[0]: SideCase._make(row[1:]) for row in rows},
        trials=forget_what_edits_changed(workspace, side, trials),
        stored_systems=lineup.systems,
    )


def _run_name(run_id: str, commit: str | None) -> str:
    return f"commit {commit[:7]}" if commit else f"run {run_id[:8]}"


def from_baseline(workspace: Workspace, baseline: Baseline) -> Side:
    cases = {}
    for number, (case, test) in enumerate(baseline.tests):
        name = test.name or brief(", ".join(map(str, case.vars.values())), 80) or case.key
        described = test.variant, test.basis, test.expected
        cases[number] = SideCase(name, case.key, case.key, case.key, *described)
    systems = baseline.systems if baseline.evalkit_format else [ALL_SYSTEMS]
    commits = dict(enumerate(baseline.commits))
    return Side(
        workspace,
        "base",
        title=f"the baseline of {baseline.dataset}",
        systems=systems,
        runs=(),
        producer=baseline,
        run_names=[_run_name(run, commits.get(age)) for age, run in enumerate(baseline.runs)],
        edits={n: baseline.edits.get(system.name, []) for n, system in enumerate(systems)},
        figures={n: baseline.figures.get(system.name, {}) for n, system in enumerate(systems)},
        cases=cases,
        trials=baseline.trials,
        baseline=baseline,
    )
