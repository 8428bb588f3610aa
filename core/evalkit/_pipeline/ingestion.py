"""The whole pipeline, from the user's paths to a store or to the caller."""

import os
import tempfile
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from attrs import Factory, define

from evalkit._errors import EvalkitError, InputError
from evalkit._options import Options
from evalkit._pipeline.inputs import Readable, find_inputs
from evalkit._pipeline.loader import Loaded, Loader
from evalkit._pipeline.recording import Ingested, record
from evalkit._pipeline.scheduling import Progress, load_all
from evalkit._pipeline.staged_run import StagedRun
from evalkit._pipeline.workers import Workers
from evalkit._plugins.registry import Plugins
from evalkit._store import RunData, Store, open_store

_RUNS_PER_WRITE = 500
_RESULTS_PER_WRITE = 50_000


@define
class IngestReport:
    runs: list[Ingested] = Factory(list)
    skipped: list[InputError] = Factory(list)
    """Files in folders that no reader claims."""
    errors: list[EvalkitError] = Factory(list)
    """Files that could not be ingested, if `keep_going` was asked for."""


def ingest(
    paths: Readable | Iterable[Readable],
    store: Store | str | os.PathLike[str],
    options: Options | None = None,
    *,
    replace: bool = False,
    keep_going: bool = False,
    jobs: int = 1,
    progress: Progress | None = None,
    on_stored: Callable[[Sequence[Ingested]], None] = lambda _: None,
    plugins: Plugins | None = None,
) -> IngestReport:
    """Store the runs in files, folders or binary streams. Each is stored whole or not at all.

    The first bad file raises its error, with the runs before it stored, unless `keep_going`.
    With `jobs` above 1, large inputs are read by that many processes.
    `on_stored` is told of each group of runs as it lands, before the store is let go.
    """
    plugins = plugins or Plugins()
    opened = store if isinstance(store, Store) else open_store(store, plugins)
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
            elif _is_enough(waiting):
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


def _is_enough(runs: Sequence[StagedRun]) -> bool:
    """Small runs are written together, since a commit costs more than they do."""
    return len(runs) >= _RUNS_PER_WRITE or sum(r.run.results for r in runs) >= _RESULTS_PER_WRITE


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
