"""Adds a run to a store, unless it is there already or conflicts with a stored one."""

import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import cached_property
from typing import Literal

from attrs import Factory, define, evolve, frozen

from evalkit._digest import digest
from evalkit._errors import EvalkitError, InputError
from evalkit._pipeline import same_run
from evalkit._pipeline.detect import Detector
from evalkit._pipeline.inputs import Group
from evalkit._records import Notice
from evalkit._runs import CI_TAGS, Run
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
    """That the stored run was read by another version of its reader."""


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
    """The runs and errors of one group of inputs. `runs` has those that are stored already."""

    staged: list[RunData] = Factory(list)


OnStored = Callable[[Sequence[Ingested]], None]


def origin_of(sources: Sequence[Source], number: int | None = None) -> str:
    """Stands for the bytes behind a run. `number` says which run, where they hold several."""
    return digest([sorted(digest(source.hashes()) for source in sources), number])


@frozen(slots=False)
class Target:
    """A store that runs are being added to."""

    store: Store
    replace: bool = False
    from_memory: bool = False

    @cached_property
    def ids_by_hash(self) -> dict[str, list[str]]:
        """The runs that were stored at first. It travels to workers, so none lists the store."""
        return _ids_by_hash(self.store.runs())

    def unchanged(self, group: Group, detector: Detector) -> Ingested | None:
        """The stored run that reading a file would give again, if that is certain."""
        if self.replace or len(group) > 1 or not self.ids_by_hash:
            return None
        options, readers = detector.options, detector.readers
        source = group[0].open(detector.scratch, options)
        tags = {**options.auto_tags, **options.tags}
        for run in self.store.find(self.ids_by_hash.get(source.hash, ())):
            if (
                origin_of([source]) in run.origins
                and source.file_name in (os.path.basename(file.name) for file in run.sources)
                and any((r.name, r.version) == (run.format, run.reader_version) for r in readers)
                and all(run.tags.get(name) == tags.get(name) for name in CI_TAGS)
                and run.options == options.choices()
                and MASK not in str(run.options)  # masked tags cannot be compared
                and not run.partial
            ):
                return Ingested(run, "exists", source.name)
        return None

    def commit_all(
        self, files: Iterable[Loaded], keep_going: bool, on_stored: OnStored = lambda _: None
    ) -> IngestReport:
        """Small runs are written together, since a write costs more than they do."""
        report = IngestReport()
        waiting: list[RunData] = []

        def write() -> None:
            if waiting:
                with self.store.exclusive(waiting):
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
            if loaded.runs:
                on_stored(loaded.runs)
            report.extend(loaded)
            if report.errors and not keep_going:
                break
        write()
        return report

    def _commit(self, runs: Sequence[RunData]) -> IngestReport:
        """Add the runs that are new, in one write, and say what became of each."""
        for data in runs if self.from_memory and not self.replace else ():
            self._follow_newest(data)
        stored = self._candidates(runs)
        by_hash = _ids_by_hash(stored.values())
        new: dict[str, RunData] = {}
        replaced, amended, report = set[str](), set[str](), IngestReport()
        for data in runs:
            run, source = data.run, data.run.sources[0]
            ids = dict.fromkeys(_possible_ids(data, by_hash))
            same = [stored[i] for i in ids if i in stored and same_run.is_same_run(stored[i], data)]
            if not same or (self.replace and run.id not in new):
                data.run = same_run.in_place_of(same[0], run) if same else run
                replaced.update(old.id for old in same)
                new[run.id], stored[run.id] = data, data.run
                report.runs.append(Ingested(run, "added", source.name, tuple(same)))
            elif conflict := same_run.conflict(same[0], run):
                report.errors.append(conflict)
            else:
                filled = same[0].filled_from(run) if same[0].id == run.id else same[0]
                if filled is not same[0]:
                    stored[filled.id] = filled
                    amended.add(filled.id)
                report.runs.append(
                    Ingested(filled, "exists", source.name, (), same_run.outdated(filled, run))
                )
        if new:
            self.store.add(list(new.values()), replacing=replaced)
        for run_id in amended:
            self.store.amend(stored[run_id])
        report.runs = [evolve(item, run=stored[item.run.id]) for item in report.runs]

        # Without a lock, a rival may have stored a run between our look and our write.
        found = self.store.find(new.keys() - replaced) if self.store.is_shared and new else ()
        if lost := {run.id for run in found if run.ingested_at != new[run.id].run.ingested_at}:
            report.runs = [item for item in report.runs if item.run.id not in lost]
            report.extend(self._commit([data for data in runs if data.run.id in lost]))
        return report

    def _candidates(self, runs: Sequence[RunData]) -> dict[str, Run]:
        """By id, the stored runs that these may be. Listing a shared store is slow."""
        if not self.store.is_shared:
            return {run.id: run for run in self.store.runs()}
        ids = {run_id for data in runs for run_id in _possible_ids(data, self.ids_by_hash)}
        return {run.id: run for run in self.store.find(ids)}

    def _follow_newest(self, data: RunData) -> None:
        """Results in memory have just happened, so only the suite's newest run can be theirs."""
        run = data.run
        if "time" in run.assumed and self.store.find([run.id]):
            newest = next((other for other in self.store.runs() if other.suite == run.suite), run)
            is_repeat = run.id in (newest.id, *newest.origins)
            data.run = evolve(run, id=newest.id if is_repeat else digest([run.id, newest.id]))


def _possible_ids(data: RunData, ids_by_hash: Mapping[str, Sequence[str]]) -> list[str]:
    of_same_file = ids_by_hash.get(data.run.sources[0].hash, ())
    return list(filter(None, (data.run.id, data.id_in_format_1, *of_same_file)))


def _ids_by_hash(runs: Iterable[Run]) -> dict[str, list[str]]:
    ids: dict[str, list[str]] = {}
    for run in runs:
        for source in run.sources:
            ids.setdefault(source.hash, []).append(run.id)
    return ids
