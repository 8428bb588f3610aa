"""Decides what a store does with a run that it may have seen before."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Literal

from attrs import evolve, frozen

from evalkit._errors import InputError, Location
from evalkit._runs import Run
from evalkit._store import RunData, Store


@frozen
class Ingested:
    run: Run
    status: Literal["added", "exists"]
    source: str
    """The name of the file that it came from this time."""


def by_origin(runs: Iterable[Run]) -> dict[str, Run]:
    return {origin: run for run in runs for origin in run.origins}


def record(
    store: Store, runs: Sequence[RunData], *, replace: bool
) -> tuple[list[Ingested], list[InputError]]:
    """Add the runs that are new, in one write, and say what became of each."""
    stored = {run.id: run for run in store.runs()}
    origins = by_origin(stored.values())
    new: dict[str, RunData] = {}
    replaced, amended = set[str](), set[str]()
    landed, conflicts = [], []
    for data in runs:
        run, source = data.run, data.run.sources[0].name
        twins = [twin for twin in (stored.get(run.id), _same_bytes(run, origins)) if twin]
        if not twins or (replace and run.id not in new):
            replaced.update(twin.id for twin in twins)
            new[run.id], stored[run.id] = data, run
            landed.append(Ingested(run, "added", source))
        elif conflict := _conflict(twins[0], run):
            conflicts.append(conflict)
        else:
            if (filled := twins[0].filled_from(run)) is not twins[0]:
                stored[filled.id] = filled
                amended.add(filled.id)
            landed.append(Ingested(filled, "exists", source))
    if new:
        store.add(list(new.values()), replacing=replaced)
    for run_id in amended:
        store.amend(stored[run_id])
    return [evolve(item, run=stored[item.run.id]) for item in landed], conflicts


def _same_bytes(run: Run, origins: Mapping[str, Run]) -> Run | None:
    return next((origins[origin] for origin in run.origins if origin in origins), None)


def _conflict(stored: Run, run: Run) -> InputError | None:
    names = sorted(stored.options.keys() | run.options.keys())
    differing = [f"--{name}" for name in names if stored.options.get(name) != run.options.get(name)]
    if stored.id != run.id and stored.format != run.format:
        differing.append("--format")
    if not differing:
        return None
    return InputError(
        f"run {stored.id} is stored already, with other options ({', '.join(differing)})",
        location=Location(run.sources[0].name),
        hint="Add --replace to store it again with these options.",
    )
