"""The public calls `read`, `load`, `ingest` and `copy`."""

import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager
from itertools import accumulate, chain
from typing import TYPE_CHECKING

from attrs import define, evolve

from evalkit._errors import InputError, Location, StoreError
from evalkit._old_runs import mask_old_runs
from evalkit._options import Options
from evalkit._pipeline.commit import Ingested, IngestReport, Loaded, OnStored, Target
from evalkit._pipeline.detect import PART_OF_ANOTHER, Detector
from evalkit._pipeline.history import keep_apart
from evalkit._pipeline.inputs import Group, scratch_folder, size_of
from evalkit._pipeline.loader import Loader, reloaded
from evalkit._pipeline.parallel import Workers
from evalkit._pipeline.stream import stream
from evalkit._plugins.registry import Plugins, given_or_installed, open_store
from evalkit._readable import Readable
from evalkit._records import Notice, Result
from evalkit._runs import Run
from evalkit._store import RunData, Store

if TYPE_CHECKING:
    from concurrent.futures import Executor

__all__ = ["IngestReport", "Ingested", "copy", "ingest", "keep_apart", "load", "read"]

Progress = Callable[[int, int], None]
"""Called with the bytes read so far, and the bytes in all."""


def read(
    paths: Readable, options: Options | None = None, *, plugins: Plugins | None = None
) -> Iterator[Result]:
    """Iterate lazily over the results in files, folders, binary streams or memory.

    Identity is not resolved, and secrets are not masked.
    """
    with scratch_folder() as scratch:
        detector = Detector.using(given_or_installed(plugins), options, scratch)
        for group in detector.groups(paths):
            # A second pass may be needed, which an iterator of results would not survive.
            inputs = [evolve(item, records=item.records and list(item.records)) for item in group]
            found, _ = detector.detect(inputs)
            yield from stream(found, detector.options)


@contextmanager
def load(
    paths: Readable,
    options: Options | None = None,
    *,
    jobs: int = 1,
    plugins: Plugins | None = None,
) -> Iterator[list[RunData]]:
    """Read and resolve runs without storing them. Their tables last until the block ends."""
    with scratch_folder() as scratch:
        loader = Loader.using(given_or_installed(plugins), options, scratch)
        runs: list[RunData] = []
        skipped: list[InputError] = []
        with closing(Workers(jobs, scratch)) as workers:
            for loaded in loader.load_all(loader.detector.groups(paths), workers):
                if loaded.errors:
                    raise loaded.errors[0]
                runs += loaded.staged
                skipped += loaded.skipped
        if runs:  # there is no report here, so the first run warns of the skipped files
            first = runs[0].run
            runs[0].run = evolve(first, warnings=(*first.warnings, *_skip_warnings(skipped)))
        yield runs


def _skip_warnings(skipped: Sequence[InputError]) -> list[Notice]:
    files: dict[str, list[str]] = {}
    for error in skipped:
        if error.code != PART_OF_ANOTHER:
            files.setdefault(error.message, []).append(str(error.location))
    return [Notice("skipped-file", f"skipped {', '.join(files[why])}: {why}") for why in files]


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
    plugins, meter = given_or_installed(plugins), _ProgressMeter(progress)
    store = open_store(store, plugins)
    with scratch_folder() as scratch, closing(Workers(jobs, scratch, meter.advance)) as workers:
        loader = Loader.using(plugins, options, scratch)
        groups = loader.detector.groups(paths)
        target = Target(store, replace, incoming_paths=[group[0].name for group in groups])
        if executor:
            loaded = meter.counting(groups, loader.ingest_on(executor, groups, target))
            report = reloaded(target.commit_all(loaded, keep_going), target)
            on_stored(report.runs)
        else:
            loaded = meter.counting(groups, loader.load_all(groups, workers, target))
            report = target.commit_all(loaded, keep_going, on_stored)
    if report.errors and not keep_going:
        raise report.errors[0]
    return report


def copy(
    source: Store | str | os.PathLike[str],
    target: Store | str | os.PathLike[str],
    *,
    restore: bool = False,
    plugins: Plugins | None = None,
) -> IngestReport:
    """Give `target` the runs of `source` that it lacks, and the facts that its own runs lack.

    Runs that the target holds with other options are left alone, and listed as errors.
    Runs that were deleted from the target are not brought back, unless `restore`.
    """
    source, target = open_store(source, plugins), open_store(target, plugins)
    if str(source) == str(target):
        raise StoreError("the source and the target are one store", location=Location(str(source)))
    deleted = set(() if restore else target.deleted())
    with source.snapshot() as snapshot:
        if not (runs := sorted(snapshot.runs(), key=lambda run: run.ingested_at)):
            raise StoreError("there are no runs to copy", location=Location(str(source)))
        gone = {run.id: run for run in runs if deleted.intersection(_deletion_keys(run))}
        wanted = [run for run in runs if run.id not in gone]
        masked = mask_old_runs(snapshot, wanted)
        staged = (Loaded(staged=[masked.get(run.id) or snapshot.data(run)]) for run in wanted)
        report = Target(target, is_copy=True).commit_all(staged, keep_going=True)
    for conflict in report.errors:
        conflict.location, conflict.hint = None, "The target keeps its own version of the run."
    return evolve(report, deleted=list(gone.values()))


def _deletion_keys(run: Run) -> list[str]:
    """The keys that mark a run as deleted. A repeat of old results counts only by its own id."""
    return [run.id] if run.has_come_back else [run.id, run.source_key]


@define
class _ProgressMeter:
    progress: Progress | None
    total: int = 0
    done: int = 0

    def advance(self, size: int) -> None:
        self.done = min(self.done + size, self.total)
        if self.progress:
            self.progress(self.done, self.total)

    def counting(self, groups: Sequence[Group], answers: Iterator[Loaded]) -> Iterator[Loaded]:
        self.total = size_of(chain(*groups))
        for end in accumulate(map(size_of, groups)):
            yield next(answers)
            self.advance(max(end - self.done, 0))
