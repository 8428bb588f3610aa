"""One case over time, and when it broke."""

from collections.abc import Sequence
from datetime import datetime
from itertools import groupby, pairwise
from typing import NamedTuple

from attrs import field, frozen

from evalkit import EvalkitError, Run, RunSystem
from evalkit_plugins.analysis.history.lineage import Lineages, Version, lasting_systems
from evalkit_plugins.analysis.workspace import Workspace
from evalkit_plugins.engine.connection import of_runs
from evalkit_plugins.matching.case_search import closeness_sql, closest
from evalkit_plugins.matching.edits import changed_text, system_changes
from evalkit_plugins.matching.systems import facts_of

_LEAST_FALL = 0.1
"""For a case that never broke, a fall is shown if it is over this share of the highest value."""

_MATCHING = """
    select {closeness} as closeness, suite, run_id, id, key, variant, name
    from cases join timeline using (run_id)
    where {runs} and closeness is not null
    qualify step = max(step) over (partition by suite, key, variant)
    order by step desc, name, id
"""
_NAME = "select name from cases where {runs} and id = $id"
_OF_CASE = """
    select suite, t.name, step, min(r.system), arg_min(prompt, position),
        arg_min(output, (outcome <> 'passed', -score, position)),
        arg_min(output, (outcome <> 'failed', score, position)),
        count(*) filter (passed), count(passed), count_if(outcome = 'error'),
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
    output: str | None = field(kw_only=True)
    """The output of the worst trial."""
    system_changes: list[str] = field(kw_only=True)
    """What differs in the system's provider, prompt or config since the run before."""


@frozen
class Setback:
    """A run in which the case did worse than in the previous run that graded it."""

    run: str
    run_before: str
    output_before: str | None
    """The output of the best trial in `run_before`."""
    output: str | None
    system_changes: list[str]


class _Point(NamedTuple):
    """The case on one system in one run."""

    seen: CaseInRun
    run: Run
    system: RunSystem
    prompt: str | None
    best_output: str | None


@frozen
class CaseOnSystem:
    suite: str
    system: str
    runs: list[CaseInRun]
    """Oldest first."""
    first_broke: str | None
    """The first run in which no trial passed, after a run in which some did."""
    broken_since: str | None
    """The run in which the case last broke, if it has not passed since."""
    setbacks: list[Setback]
    """The first and the last break or, if the case never broke, its largest fall."""


@frozen
class CaseHistory:
    case: str
    key: str
    systems: list[CaseOnSystem]


def case_history(workspace: Workspace, runs: Sequence[Run], case: str) -> CaseHistory:
    """Follow one case, across its edits, through `runs`, which is newest first.

    `case` is a name that the case has had, a part of such a name, an id, or the value of a var.
    """
    _put_timeline(workspace, runs)
    versions = {version.run_id: version for version in _versions(workspace, runs, case)}
    followed = [(version.run_id, version.case_id) for version in versions.values()]
    workspace.put("followed", {"run_id": "varchar", "case_id": "varchar"}, followed)
    systems = []
    sql = _OF_CASE.format(results=of_runs([run.id for run in runs], "r.run_id"))
    for (suite, name), rows in groupby(workspace.rows(sql), lambda row: row[:2]):
        points: list[_Point] = []
        for _, _, step, own_name, prompt, best, worst, *figures in rows:
            run = runs[-1 - step]
            system = next(each for each in run.systems if each.name == own_name)
            edit = list(versions[run.id].edit)
            seen = CaseInRun(
                run.id, run.time, run.tags, *figures, edit=edit, output=worst, system_changes=[]
            )
            point = _Point(seen, run, system, prompt, best)
            if points:
                seen.system_changes.extend(_system_changes(points[-1], point))
            points.append(point)
        systems.append(_on_system(suite, name, points))
    newest = next(versions[run.id] for run in runs if run.id in versions)
    [(name,)] = workspace.rows(_NAME.format(runs=of_runs([newest.run_id])), {"id": newest.case_id})
    return CaseHistory(name, newest.key, systems)


def _on_system(suite: str, system: str, points: Sequence[_Point]) -> CaseOnSystem:
    judged = [point for point in points if point.seen.trials]
    breaks = [
        (old, new) for old, new in pairwise(judged) if old.seen.passes and not new.seen.passes
    ]
    shown = [breaks[0], breaks[-1]] if len(breaks) > 2 else breaks
    setbacks = [
        Setback(new.run.id, old.run.id, old.best_output, new.seen.output, _system_changes(old, new))
        for old, new in shown or _furthest_fall(points)
    ]
    first_broke = setbacks[0].run if breaks else None
    since = setbacks[-1].run if breaks and not judged[-1].seen.passes else None
    return CaseOnSystem(suite, system, [p.seen for p in points], first_broke, since, setbacks)


def _furthest_fall(points: Sequence[_Point]) -> list[tuple[_Point, _Point]]:
    """The two runs, if any, between which the pass rate or else the score fell furthest."""
    run = points[-1].run
    sign = -1 if {"score", run.fields.get("score")} & set(run.lower_is_better) else 1
    rates = [(p.seen.passes / p.seen.trials, p) for p in points if p.seen.trials]
    scores = [(sign * p.seen.score, p) for p in points if p.seen.score is not None]
    for levels in rates, scores:
        falls = [(was - now, old, new) for (was, old), (now, new) in pairwise(levels)]
        least = _LEAST_FALL * max((abs(level) for level, _ in levels), default=0)
        if falls := [fall for fall in falls if fall[0] > least]:
            _, old, new = max(falls, key=lambda fall: fall[0])
            return [(old, new)]
    return []


def _system_changes(old: _Point, new: _Point) -> list[str]:
    changes = system_changes(facts_of(old.system), facts_of(new.system))
    is_renamed = old.system.name != new.system.name and "system" not in new.run.assumed
    if is_renamed and not changes:
        changes = [f"name: {old.system.name} → {new.system.name}"]
    # Without both templates, compare the rendered prompts, unless an edit of the case changed them.
    before, after = old.system.template, new.system.template
    if not (before and after) and not new.seen.edit:
        before, after = old.prompt, new.prompt
    if before and after and before != after:
        changes = [change for change in changes if change != "prompt changed"]
        changes.append(f"prompt: {changed_text(before, after)}")
    return changes


def _versions(workspace: Workspace, runs: Sequence[Run], text: str) -> list[Version]:
    """The versions of the one case that `text` names, in each suite that has it."""
    of_all = of_runs([run.id for run in runs])
    # Vars and inputs are slow to search, so skip them if a name or an id matches exactly.
    for closeness in closeness_sql(vars="null", input="null"), closeness_sql():
        rows = workspace.rows(_MATCHING.format(closeness=closeness, runs=of_all), {"text": text})
        if any(row[0] == 0 for row in rows):
            break
    ranked = [
        (closeness, _Match(suite, Version(*version), name))
        for closeness, suite, *version, name in rows
    ]
    if not (matches := closest(ranked, lambda match: match.version.case_id)):
        raise EvalkitError(f"no case in these runs has {text!r} in its name, id, vars or input")
    by_suite: dict[str, list[Version]] = {}
    keys = {matches[0].version.key}
    for suite, version, _ in matches:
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
        listed = sorted((name, case_id) for case_id, name in found.items())[:10]
        raise EvalkitError(
            f"{len(found):,} cases match {text!r}; name one by its id",
            hint="\n".join(f"{case_id}  {name}" for name, case_id in listed),
        )
    return versions


def _put_timeline(workspace: Workspace, runs: Sequence[Run]) -> None:
    steps = [(n, run.id, run.suite) for n, run in enumerate(reversed(runs))]
    workspace.put("timeline", {"step": "integer", "run_id": "varchar", "suite": "varchar"}, steps)
    systems = [(*system, name) for system, name in lasting_systems(runs).items()]
    columns = dict.fromkeys(("run_id", "system", "name"), "varchar")
    workspace.put("timeline_systems", columns, systems)
