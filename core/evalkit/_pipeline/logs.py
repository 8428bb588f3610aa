"""Logs: files that hold several runs, and to which each night may add another."""

from collections.abc import Iterator, Mapping, Sequence
from datetime import timedelta
from itertools import groupby

from attrs import evolve

from evalkit._pipeline.history import History
from evalkit._pipeline.same_run import has_same_rows
from evalkit._runs import Run
from evalkit._store import RunData, Store


def logs_among(runs: Sequence[RunData]) -> Iterator[list[RunData]]:
    files = (list(of_file) for _, of_file in groupby(runs, lambda data: data.run.sources))
    return (log for log in files if len(log) > 1 and all(data.run.producer_id for data in log))


def recognise_first_run(log: Sequence[RunData], history: History, store: Store) -> None:
    """While it was alone in the log, nothing showed which field names it, so it got another id."""
    first = log[0]
    if first.run.id not in history.ids:
        for old in store.find(history.unnamed_like(first.run)[:1]):
            if has_same_rows(store.data(old), first):
                first.run = first.run.known_as(old.id)


def keep_order(log: Sequence[RunData], stored: Mapping[str, Run]) -> None:
    """A run without a time, such as a pruned one, goes before the stored runs that follow it."""
    first, last = (stored.get(log[end].run.id) for end in (0, -1))
    if (
        not first
        and last
        and log[-1].run.sources[0].hash not in (file.hash for file in last.sources)
    ):
        return  # the file has grown at its start
    following = None
    for data in reversed(log):
        if old := stored.get(data.run.id):
            following = old.time
        elif following and "time" in data.run.assumed:
            following -= timedelta(microseconds=1)
            data.run = evolve(data.run, time=following)
