"""The one driver that commits runs, for files and for another store's."""

import os
import tempfile
from collections.abc import Callable, Generator, Iterable, Sequence
from contextlib import closing
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from attrs import evolve

from evalkit._errors import EvalkitError, Location, StoreError
from evalkit._options import Options
from evalkit._pipeline.commit import Ingested, IngestReport, Target, fills_a_write
from evalkit._pipeline.inputs import Readable
from evalkit._pipeline.load import Group, Loaded, Loader, Progress, in_tasks, size_of
from evalkit._pipeline.parallel import Workers, in_order
from evalkit._pipeline.run import StagedRun
from evalkit._plugins.registry import Plugins, open_store
from evalkit._store import RunData, Store
from evalkit._values import brief, counted

if TYPE_CHECKING:
    from concurrent.futures import Executor, Future

OnStored = Callable[[Sequence[Ingested]], None]


def ingest(
    paths: Readable,
    store: Store | str | os.PathLike[str],
    options: Options | None = None,
    *,
    replace: bool = False,
    keep_going: bool = False,
    jobs: int = 1,
    executor: "Executor | None" = None,
    progress: Progress | None = None,
    on_stored: OnStored = lambda _: None,
    plugins: Plugins | None = None,
) -> IngestReport:
    """Store the runs in files, folders, binary streams or memory, each whole or not at all.

    The first bad file raises its error, with the runs before it stored, unless `keep_going`.
    With `jobs` above 1, large inputs are read by that many processes.
    With an `executor`, its workers read whole files and write to the store, which must be a
    shared one. Files after a bad one may then be stored too.
    `on_stored` is told of each batch of runs as it lands, before the store's lock is released.
    """
    plugins, progress = plugins or Plugins(), progress or (lambda *_: None)
    target = Target(open_store(store, plugins), replace)
    with (
        tempfile.TemporaryDirectory(prefix="evalkit-") as scratch,
        Workers(jobs, scratch) as workers,
    ):
        loader = Loader.using(plugins, options, Path(scratch))
        groups = loader.detector.groups(paths)
        if executor:
            report = _on_executor(executor, loader, groups, target, progress, keep_going)
            on_stored(report.runs)
        else:
            loaded = loader.load_all(groups, workers, progress, target)
            report = _commit_all(loaded, target, keep_going, on_stored)
    if report.errors and not keep_going:
        raise report.errors[0]
    return report


def copy(
    source: Store | str | os.PathLike[str],
    target: Store | str | os.PathLike[str],
    *,
    plugins: Plugins | None = None,
) -> IngestReport:
    """Give `target` the runs of `source` that it lacks, and the facts that its own runs lack.

    Runs that the target holds with other options are left alone, and listed as errors.
    Runs that were deleted from the target are not brought back.
    """
    source, target = open_store(source, plugins), open_store(target, plugins)
    if str(source) == str(target):
        raise StoreError("the source and the target are one store", location=Location(str(source)))
    deleted = set(target.deleted())
    with source.snapshot() as snapshot:
        if not (runs := sorted(snapshot.runs(), key=lambda run: run.ingested_at)):
            raise StoreError("there are no runs to copy", location=Location(str(source)))
        wanted = (Loaded(staged=[snapshot.data(run)]) for run in runs if run.id not in deleted)
        report = _commit_all(wanted, Target(target), keep_going=True)
    for conflict in report.errors:
        conflict.location, conflict.hint = None, "The target keeps its own version of the run."
    return evolve(report, deleted=[run for run in runs if run.id in deleted])


def _commit_all(
    files: Iterable[Loaded], target: Target, keep_going: bool, on_stored: OnStored = lambda _: None
) -> IngestReport:
    report = IngestReport()
    waiting: list[RunData] = []

    def write() -> None:
        if waiting:
            with target.store.exclusive(waiting):
                committed = target.commit(waiting)
                on_stored(committed.runs)
            report.extend(committed)
        while waiting:
            if isinstance(data := waiting.pop(), StagedRun):
                data.discard()

    for loaded in files:
        waiting += loaded.staged
        if loaded.runs or fills_a_write(waiting):  # a known run keeps its place in the report
            write()
        if loaded.runs:
            on_stored(loaded.runs)
        report.extend(loaded)
        if report.errors and not keep_going:
            break
    write()
    return report


def _ingest_task(loader: Loader, target: Target, task: Sequence[Group]) -> IngestReport:
    """What an executor's worker does."""
    with tempfile.TemporaryDirectory(prefix="evalkit-") as scratch:
        loader = evolve(loader, detector=evolve(loader.detector, scratch=Path(scratch)))
        return _commit_all(
            loader.load_all(task, Workers(1), target=target), target, keep_going=True
        )


def _on_executor(
    executor: "Executor",
    loader: Loader,
    groups: Sequence[Group],
    target: Target,
    progress: Progress,
    keep_going: bool,
) -> IngestReport:
    from concurrent.futures import Future

    if not target.store.is_shared:
        raise StoreError(
            "this kind of store takes one writer at a time, so workers cannot write to it",
            location=Location(str(target.store)),
            hint="Ingest into a store that machines can share, then `evalkit copy` from it.",
        )
    _ = target.ids_by_hash  # listed once, here
    work = partial(_ingest_task, loader, target)

    def submit(task: Sequence[Group]) -> "Future[IngestReport]":
        """A broken executor fails the task. What is only in this process is read here."""
        future: Future[IngestReport] = Future()
        try:
            if not any(i.file.is_relative_to(loader.detector.scratch) for g in task for i in g):
                return executor.submit(work, task)
            future.set_result(work(task))
        except Exception as failure:
            future.set_exception(failure)
        return future

    def answers(
        tasks: Sequence[Sequence[Group]],
    ) -> Generator[tuple[IngestReport, int], None, None]:
        for task, future in zip(tasks, in_order(submit, tasks, ahead=len(tasks)), strict=True):
            try:
                yield future.result(), size_of(task)
            except EvalkitError:  # not a file's, since those are in the report
                raise
            except Exception as failure:
                if len(task) > 1:  # one file may be to blame
                    yield from answers([[group] for group in task])
                else:
                    yield IngestReport(errors=[_unfinished(task[0], failure)]), size_of(task)

    report, done, total = IngestReport(), 0, size_of(groups)
    with closing(answers(list(in_tasks(groups)))) as reports:
        for answer, size in reports:
            report.extend(answer)
            progress(done := done + size, total)
            if report.errors and not keep_going:
                break
    return _confirmed(report, target.store)


def _unfinished(group: Group, failure: BaseException) -> EvalkitError:
    cause = f"{type(failure).__name__}: {brief(str(failure), 200)}".removesuffix(": ")
    return EvalkitError(
        f"no worker finished this file ({cause})",
        location=Location(group[0].name),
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
