"""Which runs may be pooled as one history, in what order, and which systems they share."""

from collections.abc import Iterable, Iterator, Sequence

from attrs import Factory, define

from evalkit import EvalkitError, Run, RunSystem
from evalkit_plugins.analysis.comparison.baseline_file import PooledFigure
from evalkit_plugins.matching.system_pairs import pair_systems
from evalkit_plugins.matching.systems import facts_of, label_of, pool_key

RUNS_TO_FORGET = 3
"""Cases or systems that this many runs in a row lack were removed, and not lost with a shard."""


def newest_first(runs: Iterable[Run]) -> list[Run]:
    """Each run once. Where their own times do not decide, the one that was read later is newer."""
    distinct = {run.id: run for run in runs}.values()
    return sorted(distinct, key=lambda run: (run.time, run.ingested_at), reverse=True)


def assumed_order(runs: Sequence[Run]) -> Iterator[str]:
    """Warn which run is taken as newest, unless each has a time or a commit of its own."""
    occasions = {run.tags.get("commit") if "time" in run.assumed else run.time for run in runs}
    if len(runs) > max(1, len(occasions - {None})):
        newest = newest_first(runs)[0].sources[0].name
        yield f"the runs lack distinct timestamps, so {newest} is taken as the newest"


@define
class Lineup:
    """The systems of some runs, each followed back through the edits of its prompt and config."""

    systems: list[RunSystem]
    members: list[tuple[int, RunSystem, int]] = Factory(list)
    """A run's age, one of its systems, and that one's place in `systems`."""
    edits: dict[int, list[int]] = Factory(dict)
    """For each system, the places in the pool of the first runs after its edits."""


def line_up(runs: Sequence[Run]) -> Lineup:
    """Follow the newest run's systems back through `runs`, which is newest first."""
    newest = runs[0]
    found = Lineup(list(newest.systems))
    found.members += [(0, system, n) for n, system in enumerate(newest.systems)]
    later = [(newest, system) for system in newest.systems]
    for age, run in enumerate(runs[1:], start=1):
        numbers = _predecessors(run, later)
        _check_pool(newest, run, shares_a_system=bool(numbers))
        may_be_lost = age < RUNS_TO_FORGET and len(run.systems) > len(newest.systems)
        for index, system in enumerate(run.systems):
            if index not in numbers and may_be_lost:
                numbers[index] = len(later)
                found.systems.append(system)
                later.append((run, system))
            if (number := numbers.get(index)) is not None:
                if pool_key(run, system) != pool_key(*later[number]):
                    found.edits.setdefault(number, []).append(age - 1)
                found.members.append((age, system, number))
                later[number] = run, system
    return found


def _predecessors(run: Run, later: Sequence[tuple[Run, RunSystem]]) -> dict[int, int]:
    """Map the run's systems to their later, perhaps edited, versions. Another model is no match."""

    def is_version(system: RunSystem, other_run: Run, other: RunSystem) -> bool:
        is_namesake = (label_of(system), system.provider) == (label_of(other), other.provider)
        return is_namesake or pool_key(run, system) == pool_key(other_run, other)

    pairs = pair_systems(list(map(facts_of, run.systems)), [facts_of(s) for _, s in later], [])
    return {old: new for old, new in pairs if is_version(run.systems[old], *later[new])}


def _check_pool(newest: Run, run: Run, *, shares_a_system: bool) -> None:
    both = " and ".join(f"run {r.id} ({r.sources[0].name})" for r in (newest, run))
    if run.tags.get("branch") != newest.tags.get("branch"):
        raise EvalkitError(f"{both} are from different branches, so they cannot be pooled")
    if run.options.get("resolver") != newest.options.get("resolver"):
        raise EvalkitError(f"{both} were read with different resolvers, so they cannot be pooled")
    if not shares_a_system:
        raise EvalkitError(
            f"{both} have different systems, so they cannot be pooled",
            hint="`evalkit compare` shows what changed.",
        )


def pooled_figures(lineup: Lineup) -> dict[int, dict[str, PooledFigure]]:
    """Each system's latest figures, with their values back to its last edit."""
    pooled: dict[int, dict[str, PooledFigure]] = {}
    for age, system, number in lineup.members:
        if system.figures and age <= min(lineup.edits.get(number, [age])):
            if number not in pooled:
                pooled[number] = {
                    name: PooledFigure([], f.lower_is_better, f.headline, f.mean_of, f.stderr)
                    for name, f in system.figures.items()
                }
            for name in system.figures.keys() & pooled[number].keys():
                pooled[number][name].values.append(system.figures[name].value)
    return pooled


def is_loss(now: int, before: int) -> bool:
    """Whether so much went at once that it is taken for an accident, and not for an edit."""
    return before - now > max(2, before / 10)


def fullest(sizes: Sequence[int]) -> int:
    """The age of the recent run with the most cases, given each run's count, newest first."""
    recent = sizes[:RUNS_TO_FORGET]
    return recent.index(max(recent))


def recent_runs(
    runs: Sequence[Run], count: int, *, suite: str | None = None, branch: str | None = None
) -> list[Run]:
    """The newest complete run of a suite and branch, and up to `count` in all that pool with it.

    `runs` is newest first. The suite and the branch are by default those of the newest.
    """
    whole = [
        run
        for run in runs
        if not run.partial
        and suite in (None, run.suite)
        and branch in (None, run.tags.get("branch"))
    ]
    if not whole:
        raise EvalkitError(
            "the store has no complete run of that suite and branch",
            hint="`evalkit history` lists them.",
        )
    newest, chosen = whole[0], [whole[0]]
    later = [(newest, system) for system in newest.systems]
    for run in whole[1:]:
        is_alike = _series(run) == _series(newest)
        if len(chosen) < count and is_alike and (numbers := _predecessors(run, later)):
            chosen.append(run)
            for index, number in numbers.items():
                later[number] = run, run.systems[index]
    return chosen


def _series(run: Run) -> tuple[str | None, ...]:
    return run.suite, run.tags.get("branch"), run.options.get("resolver")
