"""Adds a run to a store, unless it is there already or conflicts with a stored one."""

import os
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Sequence
from functools import cached_property
from typing import Literal

from attrs import Factory, define, evolve, frozen

from evalkit._digest import digest
from evalkit._errors import EvalkitError, InputError
from evalkit._old_runs import masked_header
from evalkit._pipeline import same_run
from evalkit._pipeline.detect import Detector
from evalkit._pipeline.history import History
from evalkit._pipeline.inputs import Group
from evalkit._pipeline.logs import place_runs_of_logs
from evalkit._records import Notice
from evalkit._runs import CI_TAGS, Run, newest_first
from evalkit._secrets.text import MASK
from evalkit._source.source import Source
from evalkit._store import RunData, Store

_RUNS_PER_WRITE = 500
_RESULTS_PER_WRITE = 50_000


@frozen
class Ingested:
    run: Run
    status: Literal["added", "exists"]
    source: str
    """The name of the file that it came from this time."""
    replaced: tuple[Run, ...] = ()
    """The stored runs that were removed in its favour."""
    warning: Notice | None = None
    """Set if the stored run was read by another version of its reader."""


@define
class IngestReport:
    runs: list[Ingested] = Factory(list)
    skipped: list[InputError] = Factory(list)
    """Files in folders that gave no run, each with the reason."""
    errors: list[EvalkitError] = Factory(list)
    """Files that could not be ingested, if `keep_going` was asked for."""
    deleted: list[Run] = Factory(list)
    """Runs that `copy` left out, since they had been deleted from the target."""

    def extend(self, other: "IngestReport") -> None:
        self.runs += other.runs
        self.skipped += other.skipped
        self.errors += other.errors


@define
class Loaded(IngestReport):
    """The outcome of one group of inputs: `staged` runs to commit, and `runs` stored already."""

    staged: list[RunData] = Factory(list)


OnStored = Callable[[Sequence[Ingested]], None]


def origin_of(sources: Sequence[Source], number: int | None = None) -> str:
    """A digest of a run's source files. `number` says which run, if they hold several."""
    return digest([sorted(digest(source.hashes()) for source in sources), number])


@frozen(slots=False)
class Target:
    """A store that runs are being added to."""

    store: Store
    replace: bool = False
    is_copy: bool = False
    """Whether the runs come from another store, and so keep their ids."""
    incoming_paths: Sequence[str] = ()

    @cached_property
    def history(self) -> History:
        """The store's runs before this ingest. It is sent to workers, so none lists the store."""
        return History(self.stored(), self.incoming_paths)

    def stored(self, ids: Collection[str] | None = None) -> list[Run]:
        """The runs with these ids, or else all runs, newest first."""
        runs = self.store.runs() if ids is None else newest_first(self.store.find(ids))
        return list(map(masked_header, runs))

    def unchanged(self, group: Group, detector: Detector) -> Ingested | None:
        """The stored run that reading a file would give again, if that is certain."""
        if self.replace or len(group) > 1 or not self.history.ids:
            return None
        options, readers = detector.options, detector.readers
        source = group[0].open(detector.scratch, options)
        tags, origin = {**options.auto_tags, **options.tags}, origin_of([source])
        for run in self.store.find(self.history.ids.get(origin, ())):
            if (
                source.file_name in (os.path.basename(file.name) for file in run.sources)
                and (not run.is_undated or self._is_last_from(source, run))
                and any((r.name, r.version) == (run.format, run.reader_version) for r in readers)
                and all(run.tags.get(name) == tags.get(name) for name in CI_TAGS)
                and run.options == options.choices()
                and MASK not in str(run.options)  # masked tags cannot be compared
                and not run.partial
            ):
                return Ingested(run, "exists", source.name)
        return None

    def _is_last_from(self, source: Source, run: Run) -> bool:
        is_from_source = run.sources[0].name == source.name
        return is_from_source and self.history.last_from_its_path(run) == run.id

    def commit_all(
        self, files: Iterable[Loaded], keep_going: bool, on_stored: OnStored = lambda _: None
    ) -> IngestReport:
        """Store the staged runs. Small ones are batched, since each write has a high fixed cost."""
        report = IngestReport()
        waiting: list[RunData] = []

        def write() -> None:
            if waiting:
                with self.store.exclusive(waiting):
                    if not self.is_copy:
                        self._place_undated(waiting)
                        place_runs_of_logs(waiting, self.history, self.store)
                    committed = self._commit(waiting)
                    on_stored(committed.runs)
                report.extend(committed)
            while waiting:
                waiting.pop().discard()

        for loaded in files:
            waiting += loaded.staged
            results = sum(data.run.results for data in waiting)
            if loaded.runs or len(waiting) >= _RUNS_PER_WRITE or results >= _RESULTS_PER_WRITE:
                write()
            for known in loaded.runs:
                self.history.remember(known.run)
            if loaded.runs:
                on_stored(loaded.runs)
            report.extend(loaded)
            if report.errors and not keep_going:
                break
        write()
        return report

    def _place_undated(self, runs: Sequence[RunData]) -> None:
        of_files = Counter(data.run.sources for data in runs)
        for data in runs:
            if not data.run.is_undated:
                continue
            data.run = self.history.dated(data.run)
            if data.id_in_format_1 is None:  # so its rows have no ids to tell runs apart
                is_shared = of_files[data.run.sources] > 1
                data.run = self.history.placed(data.run, shares_its_file=is_shared)

    def _commit(self, runs: Sequence[RunData]) -> IngestReport:
        """Add the runs that are new, in one write, and say what became of each."""
        stored = self._candidates(runs)
        history = History(stored.values())
        new: dict[str, RunData] = {}
        replaced, amended, report = set[str](), set[str](), IngestReport()
        for data in runs:
            found = [stored[i] for i in history.possible_ids(data) if i in stored]
            same = [old for old in found if same_run.is_same_run(old, data, self.store)]
            if data.run.is_undated:  # any further matches are separate runs with equal results
                same = same[:1]
            run, source = data.run, data.run.sources[0].name
            is_in_this_write = run.id in new or (same and same[0].id in new)
            if not same or (self.replace and not is_in_this_write):
                data.run = same_run.in_place_of(same[0], run) if same else run
                replaced.update(old.id for old in same)
                new[run.id], stored[run.id] = data, data.run
                report.runs.append(Ingested(run, "added", source, tuple(same)))
            elif conflict := same_run.conflict(same[0], run):
                report.errors.append(conflict)
            else:
                old, warning = same[0], same_run.outdated(same[0], run)
                filled = old if warning and old.id != run.id else old.filled_from(run)
                if filled is not stored[old.id]:
                    stored[old.id] = filled
                    amended.add(old.id)
                report.runs.append(Ingested(old, "exists", source, (), warning))
        if new:
            self.store.add(list(new.values()), replacing=replaced)
        for run_id in amended:
            self.store.amend(stored[run_id])
        report.runs = [evolve(item, run=stored[item.run.id]) for item in report.runs]

        # Without a lock, another writer may have stored a run between the check and the write.
        found = self.store.find(new.keys() - replaced) if self.store.is_shared and new else []
        if lost := {run.id for run in found if run.ingested_at != new[run.id].run.ingested_at}:
            report.runs = [item for item in report.runs if item.run.id not in lost]
            report.extend(self._commit([data for data in runs if data.run.id in lost]))
        return report

    def _candidates(self, runs: Sequence[RunData]) -> dict[str, Run]:
        """By id, the stored runs that `runs` may duplicate. A shared store is too slow to list."""
        ids = None
        if self.store.is_shared:
            ids = {run_id for data in runs for run_id in self.history.possible_ids(data)}
        return {run.id: run for run in self.stored(ids)}
