"""Hands whole files to an executor's workers, which load them and commit them themselves."""

import tempfile
from collections.abc import Iterator, Sequence
from concurrent.futures import Executor, Future
from functools import partial
from itertools import chain
from pathlib import Path

from attrs import evolve

from evalkit._errors import EvalkitError, Location, StoreError
from evalkit._pipeline.commit import IngestReport, Loaded, Target
from evalkit._pipeline.inputs import Group
from evalkit._pipeline.load import Loader, in_tasks
from evalkit._pipeline.parallel import Workers, in_order
from evalkit._store import Store
from evalkit._values import brief, counted


def ingest_on(
    executor: Executor, loader: Loader, groups: Sequence[Group], target: Target
) -> Iterator[Loaded]:
    """What came of each group in turn, with nothing left to commit."""
    if not target.store.is_shared:
        raise StoreError(
            "this kind of store takes one writer at a time, so workers cannot write to it",
            location=Location(str(target.store)),
            hint="Ingest into a store that machines can share, then `evalkit copy` from it.",
        )
    _ = target.ids_by_hash  # listed once, here
    work = partial(_ingest_each, loader, target)

    def submit(task: Sequence[Group]) -> Future[list[Loaded]]:
        """A broken executor fails the task. What is only in this process is read here."""
        future: Future[list[Loaded]] = Future()
        try:
            if not any(item.file.is_relative_to(loader.detector.scratch) for item in chain(*task)):
                return executor.submit(work, task)
            future.set_result(work(task))
        except Exception as failure:
            future.set_exception(failure)
        return future

    def answers(tasks: Sequence[Sequence[Group]]) -> Iterator[Loaded]:
        for task, future in zip(tasks, in_order(submit, tasks, ahead=len(tasks)), strict=True):
            try:
                yield from future.result()
            except EvalkitError:  # not a file's, since those are in the answer
                raise
            except Exception as failure:
                if len(task) > 1:  # one file may be to blame
                    yield from answers([[group] for group in task])
                else:
                    yield Loaded(errors=[_unfinished(task[0], failure)])

    return answers(list(in_tasks(groups)))


def _ingest_each(loader: Loader, target: Target, groups: Sequence[Group]) -> list[Loaded]:
    with tempfile.TemporaryDirectory(prefix="evalkit-") as scratch:
        loader = evolve(loader, detector=evolve(loader.detector, scratch=Path(scratch)))
        loaded = loader.load_all(groups, Workers(1), target)
        reports = [target.commit_all([one], keep_going=True) for one in loaded]
    return [Loaded(report.runs, report.skipped, report.errors) for report in reports]


def _unfinished(group: Group, failure: BaseException) -> EvalkitError:
    cause = f"{type(failure).__name__}: {brief(str(failure), 200)}".removesuffix(": ")
    return EvalkitError(
        f"no worker finished this file ({cause})",
        location=Location(group[0].name),
        hint="Run the same command again: it adds only what is missing.",
    )


def confirmed(report: IngestReport, store: Store) -> IngestReport:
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
