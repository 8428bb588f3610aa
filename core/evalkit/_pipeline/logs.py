"""Logs: files that hold several runs, and to which each night may add another."""

import json
from collections.abc import Sequence
from datetime import timedelta
from itertools import groupby, takewhile

from attrs import evolve

from evalkit._pipeline.history import History
from evalkit._pipeline.same_run import has_same_numbers
from evalkit._store import RunData, Store
from evalkit._tables import rows_of


def place_runs_of_logs(runs: Sequence[RunData], history: History, store: Store) -> None:
    for _, of_file in groupby(runs, lambda data: data.run.sources):
        log = list(of_file)
        if len(log) > 1 and all(data.run.producer_id for data in log):
            _recognise_first_run(log[0], history, store)
            _backdate_pruned_runs(log, history, store)


def _recognise_first_run(first: RunData, history: History, store: Store) -> None:
    """While a log had one run, the field that names its runs was stored as mere metadata."""
    if first.run.id in history.ids:
        return
    for old in store.find(history.unnamed_like(first.run)[:1]):
        stored = store.data(old)
        metadata = json.loads(next(iter(rows_of(stored.batches("results"))))["metadata"] or "{}")
        has_its_name = first.run.producer_id in set(map(str, metadata.values()))
        if has_its_name and old.options == first.run.options and has_same_numbers(stored, first):
            first.run = first.run.known_as(old.id)


def _backdate_pruned_runs(log: Sequence[RunData], history: History, store: Store) -> None:
    """Runs without a time, that the log has before all its stored ones, go before those."""
    pruned = list(takewhile(lambda data: data.run.id not in history.ids, log))
    if not 0 < len(pruned) < len(log):
        return
    last = log[-1].run
    if last.id in history.ids and last.sources[0].hash not in history.ids:
        return  # the file has changed, but not at its end: it grows at its start
    for following in store.find(history.ids[log[len(pruned)].run.id][:1]):
        for steps, data in enumerate(reversed(pruned), 1):
            if "time" in data.run.assumed:
                data.run = evolve(data.run, time=following.time - timedelta(microseconds=steps))
