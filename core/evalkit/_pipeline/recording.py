"""Decides what a store does with a run that it may have seen before."""

from collections.abc import Mapping, Sequence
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


def by_origin(runs: Sequence[Run]) -> dict[str, Run]:
    return {origin: run for run in runs for origin in run.origins}


def record(store: Store, runs: Sequence[RunData], *, replace: bool) -> list[Ingested | InputError]:
    """Add the runs that are new, in one write, and say what became of each."""
    outcomes: list[Ingested | InputError] = []
    new: dict[str, RunData] = {}
    replaced: set[str] = set()
    with store.exclusive():
        stored = {run.id: run for run in store.runs()}
        origins = by_origin(list(stored.values()))
        amended = {}
        for data in runs:
            run = data.run
            twin = stored.get(run.id) or _same_bytes(run, origins)
            if twin is None or (replace and run.id not in new):
                replaced.update(t.id for t in (twin, _same_bytes(run, origins)) if t)
                new[run.id], stored[run.id] = data, run
                outcomes.append(Ingested(run, "added", run.sources[0].name))
            elif conflict := _conflict(twin, run):
                outcomes.append(conflict)
            else:
                if (filled := twin.filled_from(run)) is not twin:
                    stored[twin.id] = amended[twin.id] = filled
                outcomes.append(Ingested(filled, "exists", run.sources[0].name))
        if new:
            store.add(list(new.values()), replacing=replaced)
        for run in amended.values():
            store.amend(run)
    return [evolve(o, run=stored[o.run.id]) if isinstance(o, Ingested) else o for o in outcomes]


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
