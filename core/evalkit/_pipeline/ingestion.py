"""The whole pipeline, from the user's paths to a store or to the caller."""

import os
import tempfile
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

from evalkit._errors import Location, StoreError
from evalkit._options import Options
from evalkit._pipeline.inputs import Readable, find_inputs
from evalkit._pipeline.loader import Loaded, Loader
from evalkit._pipeline.recording import Ingested, IngestReport, record
from evalkit._pipeline.scheduling import Progress, load_all
from evalkit._pipeline.staged_run import StagedRun
from evalkit._pipeline.workers import Workers
from evalkit._plugins.registry import Plugins
from evalkit._runs import Run
from evalkit._store import RunData, Store, open_store

if TYPE_CHECKING:
    from concurrent.futures import Executor

_RUNS_PER_WRITE = 500
_RESULTS_PER_WRITE = 50_000


def ingest(
    paths: Readable | Iterable[Readable],
    store: Store | str | os.PathLike[str],
    options: Options | None = None,
    *,
    replace: bool = False,
    keep_going: bool = False,
    jobs: int = 1,
    executor: "Executor | None" = None,
    progress: Progress | None = None,
    on_stored: Callable[[Sequence[Ingested]], None] = lambda _: None,
    plugins: Plugins | None = None,
) -> IngestReport:
    """Store the runs in files, folders or binary streams. Each is stored whole or not at all.

    The first bad file raises its error, with the runs before it stored, unless `keep_going`.
    With `jobs` above 1, large inputs are read by that many processes.
    With an `executor`, its workers read whole files and write to the store, which must be a
    shared one. Files after a bad one may then be stored too.
    `on_stored` is told of each group of runs as it lands, before the store is let go.
    """
    plugins = plugins or Plugins()
    opened = store if isinstance(store, Store) else open_store(store, plugins)
    if executor:
        report = _distributed(
            executor, paths, opened, options, replace, keep_going, progress, plugins
        )
        if report.runs:
            on_stored(report.runs)
        if report.errors and not keep_going:
            raise report.errors[0]
        return report
    report = IngestReport()
    waiting: list[StagedRun] = []

    def write() -> None:
        if not waiting:
            return
        with opened.exclusive(waiting):
            landed, conflicts = record(opened, waiting, replace=replace)
            on_stored(landed)
        report.runs += landed
        report.errors += conflicts
        for staged in waiting:
            staged.discard()
        waiting.clear()

    with _loading(paths, options, jobs, progress, plugins, None if replace else opened) as files:
        for loaded in files:
            waiting += loaded.runs
            report.skipped += loaded.unclaimed
            if loaded.known:
                write()
                report.runs.append(loaded.known)
                on_stored([loaded.known])
            elif loaded.error:
                report.errors.append(loaded.error)
            elif is_enough([staged.run for staged in waiting]):
                write()
            if report.errors and not keep_going:
                break
        write()
    if report.errors and not keep_going:
        raise report.errors[0]
    return report


@contextmanager
def load(
    paths: Readable | Iterable[Readable],
    options: Options | None = None,
    *,
    jobs: int = 1,
    plugins: Plugins | None = None,
) -> Iterator[list[RunData]]:
    """Read and resolve runs without storing them. Their tables last until the block ends."""
    runs: list[RunData] = []
    with _loading(paths, options, jobs, None, plugins or Plugins(), None) as files:
        for loaded in files:
            if loaded.error:
                raise loaded.error
            runs += loaded.runs
        yield runs


def is_enough(runs: Sequence[Run]) -> bool:
    """Small runs are written together, since a commit costs more than they do."""
    return len(runs) >= _RUNS_PER_WRITE or sum(r.results for r in runs) >= _RESULTS_PER_WRITE


def _distributed(
    executor: "Executor",
    paths: Readable | Iterable[Readable],
    store: Store,
    options: Options | None,
    replace: bool,
    keep_going: bool,
    progress: Progress | None,
    plugins: Plugins,
) -> IngestReport:
    from evalkit._pipeline.distribution import distribute

    if not store.is_shared:
        raise StoreError(
            "this kind of store takes one writer at a time, so workers cannot write to it",
            location=Location(str(store)),
            hint="Ingest into a store that machines can share, then `evalkit copy` from it.",
        )
    with tempfile.TemporaryDirectory(prefix="evalkit-") as scratch:
        loader = Loader.using(plugins, options or Options(), Path(scratch))
        inputs = list(find_inputs(paths, loader.scratch))
        tell = progress or (lambda *_: None)
        return distribute(
            executor, loader, inputs, store, tell, replace=replace, keep_going=keep_going
        )


@contextmanager
def _loading(
    paths: Readable | Iterable[Readable],
    options: Options | None,
    jobs: int,
    progress: Progress | None,
    plugins: Plugins,
    store: Store | None,
) -> Iterator[Iterator[Loaded]]:
    with (
        tempfile.TemporaryDirectory(prefix="evalkit-") as scratch,
        Workers(jobs, scratch) as workers,
    ):
        loader = Loader.using(plugins, options or Options(), Path(scratch))
        inputs = list(find_inputs(paths, loader.scratch))
        yield load_all(loader, inputs, workers, progress or (lambda *_: None), store)
