"""One case over time, and when it broke."""

from collections.abc import Sequence
from datetime import datetime
from itertools import groupby, pairwise
from typing import NamedTuple

from attrs import field, frozen

from evalkit import EvalkitError, Run
from evalkit_plugins.analysis.history.lineage import Lineages, Version, lasting_names
from evalkit_plugins.analysis.workspace import Workspace
from evalkit_plugins.engine.connection import of_runs

_MATCHING = """
    select suite, run_id, id, key, variant, name,
        coalesce(lower($text) in (lower(name), lower(producer_id), key, id), false)
    from cases join timeline using (run_id)
    where {runs} and (contains(lower(name), lower($text)) or starts_with(id, $text)
        or lower(producer_id) = lower($text))
    qualify step = max(step) over (partition by suite, key, variant)
    order by step desc, name, id
"""
_NAME = "select name from cases where {runs} and id = $id"
_OF_CASE = """
    select suite, t.name, step, count_if(passed), count(passed), count_if(outcome = 'error'),
        avg(score), min(coalesce(error, reason)) filter (outcome in ('failed', 'error'))
    from results r
    semi join followed f on f.run_id = r.run_id and f.case_id = r.case_id
    join timeline_systems t on t.run_id = r.run_id and t.system = r.system
    join timeline on timeline.run_id = r.run_id
    where {results}
    group by all order by 1, 2, 3
"""


class _Match(NamedTuple):
    suite: str
    version: Version
    name: str
    is_whole_name: bool


@frozen
class CaseInRun:
    run: str
    time: datetime
    tags: dict[str, str]
    passes: int
    trials: int
    errors: int
    score: float | None
    reason: str | None
    edit: list[str] = field(kw_only=True)
    """How the case was edited since the run before."""


@frozen
class CaseOnSystem:
    suite: str
    system: str
    runs: list[CaseInRun]
    """Oldest first."""
    first_broke: str | None
    """The first run in which it never passed, after one in which it did."""
    broken_since: str | None
    """The run since which it has not passed, if it once did."""


@frozen
class CaseHistory:
    case: str
    key: str
    systems: list[CaseOnSystem]


def case_history(workspace: Workspace, runs: Sequence[Run], case: str) -> CaseHistory:
    """One case in `runs`, which is newest first, across its edits.

    `case` is a name that it has had, a part of one, or an id.
    """
    conditions = _timeline(workspace, runs)
    versions = {version.run_id: version for version in _versions(workspace, runs, case, conditions)}
    followed = [(version.run_id, version.case_id) for version in versions.values()]
    workspace.put("followed", {"run_id": "varchar", "case_id": "varchar"}, followed)
    rows = workspace.rows(_OF_CASE.format(**conditions))
    systems = []
    for (suite, system), group in groupby(rows, lambda row: row[:2]):
        seen = [
            CaseInRun(run.id, run.time, run.tags, *figures, edit=list(versions[run.id].edit))
            for _, _, step, *figures in group
            if (run := runs[-1 - step])
        ]
        judged = [point for point in seen if point.trials]
        breaks = [now.run for before, now in pairwise(judged) if before.passes and not now.passes]
        since = breaks[-1] if breaks and not judged[-1].passes else None
        systems.append(CaseOnSystem(suite, system, seen, next(iter(breaks), None), since))
    newest = next(versions[run.id] for run in runs if run.id in versions)
    [(name,)] = workspace.rows(_NAME.format(runs=of_runs([newest.run_id])), {"id": newest.case_id})
    return CaseHistory(name, newest.key, systems)


def _versions(
    workspace: Workspace, runs: Sequence[Run], text: str, conditions: dict[str, str]
) -> list[Version]:
    """The versions of the one case that `text` names, in each suite that has it."""
    rows = workspace.rows(_MATCHING.format(**conditions), {"text": text})
    matches = [_Match(row[0], Version(*row[1:5]), *row[5:]) for row in rows]
    matches = [match for match in matches if match.is_whole_name] or matches
    if not matches:
        raise EvalkitError(f"no case in these runs has {text!r} in its name, or as its id")
    by_suite: dict[str, list[Version]] = {}
    keys = {matches[0].version.key}
    for suite, version, *_ in matches:
        if suite not in by_suite and version.key in keys:
            series = [run for run in reversed(runs) if run.suite == suite]
            by_suite[suite] = Lineages(workspace, series).follow(version)
            keys |= {each.key for each in by_suite[suite]}
    versions = [version for lineage in by_suite.values() for version in lineage]
    seen = {(version.key, version.variant) for version in versions}
    others = [m for m in matches if (m.version.key, m.version.variant) not in seen]
    # An id that was reused for another input names the case that has it now.
    found = {match.version.case_id: match.name for match in [*others, matches[0]]}
    if len(found) > 1:
        listed = sorted(found.items(), key=lambda item: item[::-1])[:10]
        raise EvalkitError(
            f"{len(found):,} cases match {text!r}; name one by its id",
            hint="\n".join(f"{case_id}  {name}" for case_id, name in listed),
        )
    return versions


def _timeline(workspace: Workspace, runs: Sequence[Run]) -> dict[str, str]:
    steps = [(n, run.id, run.suite) for n, run in enumerate(reversed(runs))]
    workspace.put("timeline", {"step": "integer", "run_id": "varchar", "suite": "varchar"}, steps)
    systems = [
        (run.id, system.name, name)
        for run in runs
        for system, name in zip(run.systems, lasting_names(run), strict=True)
    ]
    columns = dict.fromkeys(("run_id", "system", "name"), "varchar")
    workspace.put("timeline_systems", columns, systems)
    ids = [run.id for run in runs]
    return {"runs": of_runs(ids), "results": of_runs(ids, "r.run_id")}
