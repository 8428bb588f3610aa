"""Hands whole files to an executor's workers, which read them and write to the store themselves."""

import tempfile
from collections import deque
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import Executor, Future
from pathlib import Path
from typing import NamedTuple

from attrs import evolve

from evalkit._errors import EvalkitError, Location, StoreError
from evalkit._pipeline.inputs import Input
from evalkit._pipeline.loader import Loader
from evalkit._pipeline.recording import IngestReport, ids_by_origin, record
from evalkit._pipeline.scheduling import Progress, in_tasks, is_large
from evalkit._runs import Run
from evalkit._store import Store
from evalkit._values import brief, counted


class _ByOrigin(Mapping[str, Run]):
    """Stored runs, each fetched only if it is asked for."""

    def __init__(self, store: Store, ids: Mapping[str, Sequence[str]]) -> None:
        self._store, self._ids = store, ids

    def __getitem__(self, origin: str) -> Run:
        for run in self._store.find(self._ids[origin]):
            return run
        raise KeyError(origin)

    def __iter__(self) -> Iterator[str]:
        return iter(self._ids)

    def __len__(self) -> int:
        return len(self._ids)


class _Job(NamedTuple):
    """What travels to a worker."""

    loader: Loader
    store: Store
    origins: Mapping[str, Sequence[str]]
    """Of the runs that were stored at the start, so that no worker has to list the store."""
    replace: bool

    def ingest(self, inputs: Sequence[Input]) -> IngestReport:
        report = IngestReport()
        stored = None if self.replace else _ByOrigin(self.store, self.origins)
        for shards in [inputs] if self.loader.options.merge else [[item] for item in inputs]:
            with tempfile.TemporaryDirectory(prefix="evalkit-") as scratch:
                loader = self.loader._replace(scratch=Path(scratch))
                loaded = loader.load(shards, stored=stored if is_large(shards[0]) else None)
                report.skipped += loaded.unclaimed
                report.errors += filter(None, [loaded.error])
                report.runs += filter(None, [loaded.known])
                if loaded.runs:
                    ids = {data.run.id for data in loaded.runs}
                    for origin in (o for data in loaded.runs for o in data.run.origins):
                        ids.update(self.origins.get(origin, ()))
                    landed, conflicts = record(
                        self.store, loaded.runs, replace=self.replace, among=ids
                    )
                    report.runs += landed
                    report.errors += conflicts
        return report


def distribute(
    executor: Executor,
    loader: Loader,
    inputs: list[Input],
    store: Store,
    progress: Progress,
    *,
    replace: bool,
    keep_going: bool,
) -> IngestReport:
    job = _Job(loader, store, ids_by_origin(store.runs()), replace)
    tasks = [inputs] if loader.options.merge and inputs else list(in_tasks(inputs))
    running = deque((task, _submit(executor, job, task)) for task in tasks)
    report, done, total = IngestReport(), 0, sum(item.size for item in inputs)
    try:
        while running and (keep_going or not report.errors):
            task, future = running.popleft()
            try:
                answer = future.result()
            except EvalkitError:  # not a file's, since those come in the answer
                raise
            except Exception as failure:
                if len(task) > 1 and not loader.options.merge:  # one file may be to blame
                    alone = [([item], _submit(executor, job, [item])) for item in task]
                    running.extendleft(reversed(alone))
                    continue
                answer = IngestReport(errors=[_unfinished(task[0], failure)])
            report.runs += answer.runs
            report.skipped += answer.skipped
            report.errors += answer.errors
            progress(done := done + sum(item.size for item in task), total)
    finally:
        for _, future in running:
            future.cancel()
    return _confirmed(report, store)


def _submit(executor: Executor, job: _Job, task: Sequence[Input]) -> Future[IngestReport]:
    """A broken executor fails the task. What was piped in is here alone, so it is read here."""
    future: Future[IngestReport] = Future()
    try:
        if not any(item.file.is_relative_to(job.loader.scratch) for item in task):
            return executor.submit(job.ingest, task)
        future.set_result(job.ingest(task))
    except Exception as failure:
        future.set_exception(failure)
    return future


def _unfinished(item: Input, failure: Exception) -> EvalkitError:
    cause = f"{type(failure).__name__}: {brief(str(failure), 200)}".removesuffix(": ")
    return EvalkitError(
        f"no worker finished this file ({cause})",
        location=Location(item.name),
        hint="Run the same command again: it adds only what is missing.",
    )


def _confirmed(report: IngestReport, store: Store) -> IngestReport:
    """The report with each run as it ended up, since other workers may have added facts."""
    ids = {item.run.id for item in report.runs}
    stored = {run.id: run for run in store.find(ids)}
    if unseen := ids.difference(stored):
        raise StoreError(
            f"the workers stored {counted(len(unseen), 'run')} that cannot be seen from here",
            location=Location(str(store)),
            hint="Every worker must reach the same store by this name.",
        )
    return evolve(report, runs=[evolve(item, run=stored[item.run.id]) for item in report.runs])
