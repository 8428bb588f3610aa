"""From one store to another."""

import os
from collections.abc import Iterator, Sequence

from evalkit._errors import EvalkitError, Location, StoreError
from evalkit._pipeline.ingestion import is_enough
from evalkit._pipeline.recording import IngestReport, record
from evalkit._plugins.registry import Plugins
from evalkit._runs import Run
from evalkit._store import Store, open_store

_CONFLICT_HINT = "The target keeps its own. Delete the run there to take the source's."


def copy(
    source: Store | str | os.PathLike[str],
    target: Store | str | os.PathLike[str],
    *,
    plugins: Plugins | None = None,
) -> IngestReport:
    """Give `target` the runs of `source` that it lacks, and the facts that its own runs lack.

    Runs that the target holds with other options are left alone, and listed as errors.
    """
    giver, taker = (s if isinstance(s, Store) else open_store(s, plugins) for s in (source, target))
    if str(giver) == str(taker):
        raise StoreError("the source and the target are one store", location=Location(str(giver)))
    held = {run.id for run in taker.runs()}
    report = IngestReport()
    with giver.snapshot() as snapshot:
        if not (runs := sorted(snapshot.runs(), key=lambda run: run.ingested_at)):
            raise StoreError("there are no runs to copy", location=Location(str(giver)))
        for group in _in_writes(runs, held):
            incoming = [snapshot.data(run) for run in group]
            with taker.exclusive(incoming):
                landed, conflicts = record(taker, incoming, replace=False)
            report.runs += landed
            report.errors += [EvalkitError(c.message, hint=_CONFLICT_HINT) for c in conflicts]
    return report


def _in_writes(runs: Sequence[Run], held: set[str]) -> Iterator[list[Run]]:
    if known := [run for run in runs if run.id in held]:
        yield known
    group: list[Run] = []
    for run in runs:
        if run.id not in held:
            group.append(run)
            if is_enough(group):
                yield group
                group = []
    if group:
        yield group
