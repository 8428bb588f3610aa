"""Which runs may be pooled as trials of the same systems."""

from collections.abc import Sequence

from evalkit import EvalkitError, Run, RunSystem
from evalkit_plugins.matching.systems import pool_key


def aligned_systems(run: Run) -> list[RunSystem]:
    """The systems in an order that is the same in all runs that pool."""
    return sorted(run.systems, key=lambda system: pool_key(run, system))


def _systems(run: Run) -> list[tuple[str, str]]:
    return sorted(pool_key(run, system) for system in run.systems)


def check_pool(runs: Sequence[Run]) -> None:
    first = runs[0]
    for run in runs:
        one, other = (f"run {r.id} ({r.sources[0].name})" for r in (first, run))
        if run.tags.get("branch") != first.tags.get("branch"):
            raise EvalkitError(
                f"{one} and {other} are from different branches, so they cannot be pooled"
            )
        if _systems(run) != _systems(first):
            raise EvalkitError(
                f"{one} and {other} have different systems, so they cannot be pooled",
                hint="`evalkit compare` shows what changed.",
            )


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
    marks = [(run.suite, run.tags.get("branch"), _systems(run)) for run in whole]
    return [run for run, mark in zip(whole, marks, strict=True) if mark == marks[0]][:count]
