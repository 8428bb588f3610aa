"""Decides what a store does with a run that it may have seen before."""

import os
from collections.abc import Iterable, Sequence
from functools import cached_property
from typing import Literal

from attrs import Factory, define, evolve, frozen

from evalkit._errors import EvalkitError, InputError, Location
from evalkit._options import STORED_AS, Options
from evalkit._plugins.descriptors import Reader
from evalkit._records import Notice
from evalkit._runs import Run
from evalkit._source.source import Source
from evalkit._store import RunData, Store
from evalkit._values import digest

_CI_TAGS = ("commit", "branch")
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


def origin_of(sources: Sequence[Source], number: int | None = None) -> str:
    """Stands for the bytes behind a run. `number` says which run, where they hold several."""
    return digest([sorted(digest(source.hashes()) for source in sources), number])


def fills_a_write(runs: Sequence[RunData]) -> bool:
    """Small runs are written together, since a write costs more than they do."""
    results = sum(data.run.results for data in runs)
    return len(runs) >= _RUNS_PER_WRITE or results >= _RESULTS_PER_WRITE


@frozen(slots=False)
class Target:
    """A store that runs are being added to."""

    store: Store
    replace: bool = False

    @cached_property
    def ids_by_hash(self) -> dict[str, list[str]]:
        """The runs that were stored at first. It travels to workers, so none lists the store."""
        return _ids_by_hash(self.store.runs())

    def unchanged(self, source: Source, options: Options, readers: Iterable[Reader]) -> Run | None:
        """The stored run that reading this file would give again, if that is certain."""
        if self.replace or not self.ids_by_hash:
            return None
        tags = {**options.auto_tags, **options.tags}
        for run in self.store.find(self.ids_by_hash.get(source.hash, ())):
            if (
                origin_of([source]) in run.origins
                and source.file_name in (os.path.basename(file.name) for file in run.sources)
                and any((r.name, r.version) == (run.format, run.reader_version) for r in readers)
                and all(run.tags.get(name) == tags.get(name) for name in _CI_TAGS)
                and run.options == options.choices()
                and not run.partial
            ):
                return run
        return None

    def commit(self, runs: Sequence[RunData]) -> IngestReport:
        """Add the runs that are new, in one write, and say what became of each."""
        stored = {run.id: run for run in self._candidates([data.run for data in runs])}
        by_hash = _ids_by_hash(stored.values())
        new: dict[str, RunData] = {}
        replaced, amended, report = set[str](), set[str](), IngestReport()
        for data in runs:
            run, source = data.run, data.run.sources[0]
            ids = dict.fromkeys([run.id, *by_hash.get(source.hash, ())])
            same = [stored[i] for i in ids if i in stored and _is_same_run(stored[i], run)]
            if not same or (self.replace and run.id not in new):
                data.run = _in_place_of(same[0], run) if same else run
                replaced.update(old.id for old in same)
                new[run.id], stored[run.id] = data, data.run
                report.runs.append(Ingested(run, "added", source.name, tuple(same)))
            elif differing := _differing_options(same[0], run):
                report.errors.append(_conflict(same[0], run, differing))
            else:
                filled = same[0].filled_from(run) if same[0].id == run.id else same[0]
                if filled is not same[0]:
                    stored[filled.id] = filled
                    amended.add(filled.id)
                report.runs.append(
                    Ingested(filled, "exists", source.name, (), _outdated(filled, run))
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
            report.extend(self.commit([data for data in runs if data.run.id in lost]))
        return report

    def _candidates(self, runs: Sequence[Run]) -> list[Run]:
        if not self.store.is_shared:
            return self.store.runs()
        of_same_file = (i for run in runs for i in self.ids_by_hash.get(run.sources[0].hash, ()))
        return self.store.find({*of_same_file, *(run.id for run in runs)})


def _ids_by_hash(runs: Iterable[Run]) -> dict[str, list[str]]:
    ids: dict[str, list[str]] = {}
    for run in runs:
        for source in run.sources:
            ids.setdefault(source.hash, []).append(run.id)
    return ids


def _is_same_run(stored: Run, run: Run) -> bool:
    """It has the same id; or it is the same bytes of the same occasion, read in another way."""
    if stored.id == run.id:
        return True
    is_read_alike = stored.reader_version == run.reader_version and not _differing_options(
        stored, run
    )
    return (
        not is_read_alike and _occasion(stored) == _occasion(run) and _has_same_bytes(stored, run)
    )


def _occasion(run: Run) -> tuple[object, ...]:
    """What makes a new run of the same results."""
    tags = {name: run.tags.get(name) for name in (*_CI_TAGS, *run.options.get("tag", ()))}
    named_by_file = [system.name for system in run.systems] if "system" in run.assumed else None
    return run.suite, tags, run.options.get("system"), named_by_file


def _has_same_bytes(stored: Run, run: Run) -> bool:
    if stored.reader_version is not None and run.reader_version is not None:
        return not set(stored.origins).isdisjoint(run.origins)
    # Format 1 gave no origin to a run that had companion files, or that shared its file.
    old = stored if stored.reader_version is None else run
    facts = [(r.producer_id, r.results, [s.name for s in r.systems]) for r in (stored, run)]
    hashes = [{source.hash for source in r.sources} for r in (stored, run)]
    return hashes[0] == hashes[1] and (bool(old.origins) or facts[0] == facts[1])


def _differing_options(stored: Run, run: Run) -> list[str]:
    names = (stored.options.keys() | run.options.keys()) - {"tag"}
    differing = {name for name in names if stored.options.get(name) != run.options.get(name)}
    if any(
        stored.tags.get(n) != run.tags.get(n)
        for r in (stored, run)
        for n in r.options.get("tag", ())
    ):
        differing.add("tag")  # by its value, since CI may have given the same
    if stored.id != run.id and stored.format != run.format:
        differing.add("format")
    return sorted(differing)


def _conflict(stored: Run, run: Run, differing: Sequence[str]) -> InputError:
    names = {key: name for name, key in STORED_AS.items()}
    options = ", ".join(f"`{names.get(key, key)}=...`" for key in differing)
    return InputError(
        f"run {stored.id} is stored already, with other options ({options})",
        location=Location(run.sources[0].name),
        hint=f"Add `replace=True` to remove that run from suite {stored.suite!r}, "
        "and store the file with these options instead.",
        code="conflict",
    )


def _in_place_of(stored: Run, run: Run) -> Run:
    """A run that is read again keeps its place in the history, and its commit."""
    ci_tags = {name: stored.tags[name] for name in _CI_TAGS if name in stored.tags}
    tags = run.tags | ci_tags | run.options.get("tag", {})
    return evolve(run, time=stored.time if "time" in run.assumed else run.time, tags=tags)


def _outdated(stored: Run, run: Run) -> Notice | None:
    if stored.format != run.format or stored.reader_version == run.reader_version:
        return None
    return Notice(
        "reader-changed",
        f"run {stored.id} was read by another version of reader {stored.format}, and its rows "
        "may be out of date; add `replace=True` to read the file again",
    )
