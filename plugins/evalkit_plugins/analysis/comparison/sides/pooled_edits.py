"""Follows each case of some pooled runs back through its edits, so that it keeps its history."""

from collections import defaultdict
from collections.abc import Sequence

from evalkit import Run
from evalkit_plugins.analysis.workspace import Workspace
from evalkit_plugins.engine.connection import of_runs
from evalkit_plugins.matching.case_pairs import pair_cases
from evalkit_plugins.matching.cases import FACT_COLUMNS, CaseFacts
from evalkit_plugins.matching.edits import describe_edit

_Version = tuple[str, str]
"""A case's key and variant."""

_LAST_SEEN = """
    select min(age), key, variant from cases join {side}_runs using (run_id) where {runs}
    group by key, variant having min(age) > 0
"""
_FACTS = f"select c.key, {FACT_COLUMNS} from cases c where {{run}}"
_COLUMNS = dict.fromkeys(("key", "variant", "new_key", "new_variant"), "varchar")
_FORGET = """
    delete from {side}_cells c using (
        with earlier as (
            select distinct case_no, age from {side}_members where is_before_edit
        ), spans as (
            select case_no, system_no, measure,
                (case_no, age) in (select (case_no, age) from earlier) as is_before_edit,
                sum(n * mean) / sum(n) as level,
                greatest(sum(n * (variance + mean ** 2)) / sum(n) - level ** 2, 0) as spread
            from {side}_cells semi join earlier using (case_no)
            where measure not in ('error', 'cost', 'latency') group by 1, 2, 3, 4
        )
        select case_no, system_no, age
        from (from spans where is_before_edit) before
        left join (from spans where not is_before_edit) after using (case_no, system_no, measure)
        join earlier using (case_no)
        where coalesce(abs(after.level - before.level) > 3 * sqrt(before.spread) + 1e-9, true)
    ) stale
    where (c.case_no, c.system_no, c.age) = (stale.case_no, stale.system_no, stale.age)
"""


def fill_edits(workspace: Workspace, side: str, runs: Sequence[Run]) -> bool:
    """Make the table `{side}_edits`, which leads from a case's old versions to its newest.

    `runs` is newest first. Returns whether any case was edited.
    """
    gone: defaultdict[int, set[_Version]] = defaultdict(set)
    sql = _LAST_SEEN.format(side=side, runs=of_runs([run.id for run in runs]))
    for age, key, variant in workspace.rows(sql) if len(runs) > 1 else ():
        gone[age].add((key, variant))
    # If most cases change time and again, a var differs in every run. That is for `ignore_vars`.
    if sum(len(versions) > runs[age].cases / 2 for age, versions in gone.items()) > 1:
        gone.clear()

    newest: dict[_Version, tuple[str, str, bool]] = {}
    for age in sorted(gone):
        for old, new in pair_cases(_facts(workspace, runs[age]), _facts(workspace, runs[age - 1])):
            if (old.key, old.variant) in gone[age]:
                key, variant, is_edited = newest.get(
                    (new.key, new.variant), (new.key, new.variant, False)
                )
                is_edited = is_edited or bool(describe_edit(old, new))
                newest[old.key, old.variant] = key, variant, is_edited
    rows = [old + new for old, new in newest.items()]
    workspace.put(f"{side}_edits", _COLUMNS | {"is_edited": "boolean"}, rows)
    return bool(rows)


def _facts(workspace: Workspace, run: Run) -> list[CaseFacts]:
    rows = workspace.rows(_FACTS.format(run=of_runs([run.id], "c.run_id")))
    return [CaseFacts(number, *row) for number, row in enumerate(rows)]


def forget_what_edits_changed(workspace: Workspace, side: str) -> None:
    """Drop a cell's runs from before an edit, if it now does what it never used to."""
    workspace.rows(_FORGET.format(side=side))
