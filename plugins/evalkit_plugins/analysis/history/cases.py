"""Cases over time: when one broke, and which are unstable."""

from collections.abc import Sequence
from datetime import datetime
from itertools import groupby, pairwise

from attrs import frozen

from evalkit import EvalkitError, Run
from evalkit_plugins.analysis.workspace import Workspace
from evalkit_plugins.engine.connection import of_runs

_MATCHING = """
    select key, arg_max(name, step),
        bool_or(lower($text) in (lower(name), lower(producer_id), key, id))
    from cases join timeline using (run_id)
    where {runs} and (contains(lower(name), lower($text)) or starts_with(id, $text)
        or lower(producer_id) = lower($text))
    group by key order by 2
"""
_OF_CASE = """
    select suite, t.name, step, count_if(passed), count(passed), count_if(outcome = 'error'),
        avg(score), min(coalesce(error, reason)) filter (outcome in ('failed', 'error'))
    from results r
    join cases c on c.run_id = r.run_id and c.id = r.case_id
    join timeline_systems t on t.run_id = r.run_id and t.system = r.system
    join timeline on timeline.run_id = r.run_id
    where {results} and {cases} and c.key = $key and ($id is null or c.id = $id)
    group by all order by 1, 2, 3
"""
_NAMESAKES = """
    select distinct id, name from cases where {runs} and key = $key and id <> key order by name, id
"""
# Another branch, prompt, config or assertion explains a flip, so each has its own series.
_FLAKY = """
    with cells as (
        select suite, t.name as system, fingerprint, key, variant, branch, step,
            any_value(c.name) as name, any_value(c.id) as id,
            count_if(passed) as passes, count(passed) as trials,
            passes > 0 and passes < trials as is_mixed
        from results r
        join cases c on c.run_id = r.run_id and c.id = r.case_id
        join timeline_systems t on t.run_id = r.run_id and t.system = r.system
        join timeline on timeline.run_id = r.run_id
        where {results} and {cases} and passed is not null
        group by suite, t.name, fingerprint, key, variant, branch, step
    ), flips as (
        select *, abs(passes / trials - lag(passes / trials) over series) = 1 as has_flipped
        from cells
        window series as (
            partition by suite, system, fingerprint, key, variant, branch order by step
        )
    )
    select arg_max(name, step) as case_name, arg_max(id, step), suite, system, count(*) as runs,
        sum(passes)::bigint as all_passes, sum(trials)::bigint as all_trials,
        count(*) filter (has_flipped) as flipped, count_if(is_mixed) as mixed
    from flips group by suite, system, fingerprint, key, variant
    having flipped > 1 or mixed > 0
    order by (flipped + mixed) / runs desc, abs(all_passes / all_trials - 0.5), case_name, system
"""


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


@frozen
class Flaky:
    case: str
    case_id: str
    suite: str
    system: str
    runs: int
    passes: int
    trials: int
    flips: int
    """How often it went from always passing to never, or back, between runs."""
    mixed_runs: int
    """In how many runs it both passed and failed."""


def case_history(workspace: Workspace, runs: Sequence[Run], case: str) -> CaseHistory:
    """One case in `runs`, which is newest first. `case` is a name, a part of one, or an id."""
    conditions = _timeline(workspace, runs)
    matches = workspace.rows(_MATCHING.format(**conditions), {"text": case})
    key, name = _the_one(case, [m[:2] for m in matches if m[2]] or [m[:2] for m in matches])
    case_id = None
    if namesakes := workspace.rows(_NAMESAKES.format(**conditions), {"key": key}):
        named = [n for n in namesakes if n[0].startswith(case) or case.lower() in n[1].lower()]
        case_id, name = _the_one(case, named or namesakes)
    rows = workspace.rows(_OF_CASE.format(**conditions), {"key": key, "id": case_id})
    systems = []
    for (suite, system), group in groupby(rows, lambda row: row[:2]):
        seen = [
            CaseInRun(run.id, run.time, run.tags, *figures)
            for _, _, step, *figures in group
            if (run := runs[-1 - step])
        ]
        judged = [point for point in seen if point.trials]
        breaks = [now.run for before, now in pairwise(judged) if before.passes and not now.passes]
        since = breaks[-1] if breaks and not judged[-1].passes else None
        systems.append(CaseOnSystem(suite, system, seen, next(iter(breaks), None), since))
    return CaseHistory(name, key, systems)


def _the_one(text: str, found: Sequence[tuple[str, ...]]) -> tuple[str, ...]:
    if not found:
        raise EvalkitError(f"no case in these runs has {text!r} in its name, or as its id")
    if len(found) > 1:
        listed = "\n".join(f"{id_}  {name}" for id_, name in found[:10])
        raise EvalkitError(f"{len(found):,} cases match {text!r}; name one by its id", hint=listed)
    return found[0]


def flaky_cases(workspace: Workspace, runs: Sequence[Run]) -> list[Flaky]:
    """Cells that flip to and fro, or that pass and fail within a run, most unstable first."""
    return [Flaky(*row) for row in workspace.rows(_FLAKY.format(**_timeline(workspace, runs)))]


def _timeline(workspace: Workspace, runs: Sequence[Run]) -> dict[str, str]:
    steps = [(n, run.id, run.suite, run.tags.get("branch")) for n, run in enumerate(reversed(runs))]
    texts = dict.fromkeys(("run_id", "suite", "branch"), "varchar")
    workspace.put("timeline", {"step": "integer"} | texts, steps)
    # A system that is named after its file has another name in each run.
    systems = [
        (run.id, s.name, "system" if "system" in run.assumed else s.name, s.fingerprint)
        for run in runs
        for s in run.systems
    ]
    columns = dict.fromkeys(("run_id", "system", "name", "fingerprint"), "varchar")
    workspace.put("timeline_systems", columns, systems)
    ids = [run.id for run in runs]
    return {
        "runs": of_runs(ids),
        "results": of_runs(ids, "r.run_id"),
        "cases": of_runs(ids, "c.run_id"),
    }
