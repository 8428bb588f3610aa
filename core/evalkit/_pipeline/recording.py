"""Decides what a store does with a run that it may have seen before."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import Literal

from attrs import Factory, define, evolve, frozen

from evalkit._errors import EvalkitError, InputError, Location
from evalkit._runs import Run
from evalkit._store import RunData, Store


@frozen
class Ingested:
    run: Run
    status: Literal["added", "exists"]
    source: str
    """The name of the file that it came from this time."""


@define
class IngestReport:
    runs: list[Ingested] = Factory(list)
    skipped: list[InputError] = Factory(list)
    """Files in folders that no reader claims."""
    errors: list[EvalkitError] = Factory(list)
    """Files that could not be ingested, if `keep_going` was asked for."""


def by_origin(runs: Iterable[Run]) -> dict[str, Run]:
    return {origin: run for run in runs for origin in run.origins}


def ids_by_origin(runs: Iterable[Run]) -> dict[str, list[str]]:
    ids: dict[str, list[str]] = {}
    for run in runs:
        for origin in run.origins:
            ids.setdefault(origin, []).append(run.id)
    return ids


def record(
    store: Store, runs: Sequence[RunData], *, replace: bool, among: Collection[str] | None = None
) -> tuple[list[Ingested], list[InputError]]:
    """Add the runs that are new, in one write, and say what became of each.

    `among` holds the id of every stored run that may be one of them, if the caller knows.
    """
    stored = {run.id: run for run in (store.runs() if among is None else store.find(among))}
    origins = ids_by_origin(stored.values())
    new: dict[str, RunData] = {}
    replaced, amended = set[str](), set[str]()
    landed, conflicts = [], []
    for data in runs:
        run, source = data.run, data.run.sources[0].name
        same_bytes = [run_id for origin in run.origins for run_id in origins.get(origin, ())]
        twins = [stored[run_id] for run_id in (run.id, *same_bytes) if run_id in stored]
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
    landed = [evolve(item, run=stored[item.run.id]) for item in landed]
    if store.is_shared and (lost := _overtaken(store, new) - replaced):
        late = [data for data in runs if data.run.id in lost]
        relanded, more = record(store, late, replace=replace, among=lost)
        return [item for item in landed if item.run.id not in lost] + relanded, conflicts + more
    return landed, conflicts


def _overtaken(store: Store, added: Mapping[str, RunData]) -> set[str]:
    """Without a lock, a rival may have stored a run between our look and our write."""
    found = store.find(added) if added else ()
    return {run.id for run in found if run.ingested_at != added[run.id].run.ingested_at}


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
