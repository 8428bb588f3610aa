"""What an ingest knows of the stored runs, and where an undated run stands among them.

An undated run has no time, commit or producer's id. Good, bad, then good results must still be
three runs, and only the order in which they come can show that.
"""

import os
from collections.abc import Iterable, Sequence
from datetime import datetime
from typing import NamedTuple

from attrs import evolve

from evalkit._digest import digest
from evalkit._pipeline import series
from evalkit._runs import Run
from evalkit._secrets.text import MASK
from evalkit._store import RunData


class _Undated(NamedTuple):
    id: str
    path: str
    time: datetime


class History:
    """An index of the stored runs. It holds no whole run, so it is cheap to send to workers."""

    def __init__(self, newest_first: Iterable[Run], incoming_paths: Sequence[str] = ()) -> None:
        self.ids: dict[object, list[str]] = {}
        """Stored runs' ids, newest first, under each key that a run can be looked up by."""
        self._age: dict[str, int] = {}
        self._undated: dict[str, list[_Undated]] = {}
        """The stored undated runs by their `occasion`, newest first."""
        of_paths: dict[str, datetime] = {}
        for run in newest_first:
            self._age[run.id] = len(self._age)
            slot = _slot(run)
            unnamed = not run.producer_id and _path_and_totals(run)
            for key in filter(None, [*_keys(run), slot, _format_1_hashes(run), unnamed]):
                self.ids.setdefault(key, []).append(run.id)
            if run.is_undated:
                of_paths[_path(run)] = run.time
            if slot:
                undated = _Undated(run.id, _path(run), run.time)
                self._undated.setdefault(digest(run.occasion), []).append(undated)
        self._backdated = series.backdated(incoming_paths, of_paths)
        self._seen: dict[str, set[str]] = {}
        """For each run id or origin met in this ingest, the ids that those results were given."""
        self._previous: dict[str, str] = {}
        """By occasion, the id of the undated run that this ingest gave last."""

    def possible_ids(self, data: RunData) -> list[str]:
        """The ids under which a new run may be stored already."""
        alike = (run_id for key in _keys(data.run) for run_id in self.ids.get(key, ()))
        return list(dict.fromkeys(filter(None, (data.run.id, data.id_in_format_1, *alike))))

    def unnamed_like(self, run: Run) -> list[str]:
        """The stored runs with its path and totals, but no producer's id. Newest first."""
        return self.ids.get(_path_and_totals(run), [])

    def last_from_its_path(self, run: Run) -> str | None:
        return next(iter(self.ids.get(_slot(run), ())), None)

    def placed(self, run: Run, *, shares_its_file: bool = False) -> Run:
        """An undated run, with an id of its own if its results have come back after others."""
        last = None if shares_its_file else self.last_from_its_path(run)
        same_bytes = [*self.ids.get(run.origins[0], ()), *self.ids.get(_hashes(run), ())]
        previous = self._previous.get(digest(run.occasion)) or self._stored_before(run)
        # A new reader or option gives the same bytes a new id, and other paths may hold them too.
        is_reread = last in same_bytes and len(set(same_bytes)) > 1
        if last and (is_reread or last in self.ids.get(run.id, ())):
            run = run.known_as(last)
        elif previous and self._came_before(run, previous):
            is_repeat = previous in (*self._seen.get(run.id, ()), *self.ids.get(run.id, ()))
            run = run.known_as(previous) if is_repeat else run.come_back_after(previous)
        elif last and last not in same_bytes and (run.id in self.ids or same_bytes):
            while (again := run.come_back_after(last)).id in self.ids:
                last = again.id  # it was deleted, and has come back too
            run = again
        self.remember(run)
        return run

    def dated(self, run: Run) -> Run:
        """An undated run, backdated if its file comes before one that is stored."""
        return evolve(run, time=self._backdated.get(_path(run), run.time))

    def _stored_before(self, run: Run) -> str | None:
        """The newest stored run's id, if its path precedes this one's: `night-2` and `night-3`."""
        own, stored = _path(run), self._undated.get(digest(run.occasion), [])
        if not stored or not series.is_later(own, stored[0].path):
            return None
        # A file that was there when a later one was stored is an old night, ingested again.
        is_old = any(series.is_later(s.path, own) and series.was_there(own, s.time) for s in stored)
        return None if is_old else stored[0].id

    def _came_before(self, run: Run, other_id: str) -> bool:
        """Whether its results came earlier in this ingest, or were last stored before the other."""
        ages = [self._age[run_id] for run_id in self.ids.get(run.id, ())]
        return run.id in self._seen or min(ages, default=-1) >= self._age.get(other_id, 0)

    def remember(self, run: Run) -> None:
        if run.is_undated:
            for key in (run.id, *run.origins):
                self._seen.setdefault(key, set()).add(run.id)
            self._previous[digest(run.occasion)] = run.id


def keep_apart(runs: Iterable[RunData]) -> None:
    """Give loaded runs the ids that one ingest would: good, bad, then good results are three."""
    history, of_files = History(()), {}
    for data in runs:
        if data.run.is_undated and not data.id_in_format_1:
            path = os.path.realpath(data.run.sources[0].name)
            file = data.run.id, path
            if file not in of_files or not os.path.exists(path):  # a file named twice is one run
                of_files[file] = history.placed(data.run).id
            data.run = data.run.known_as(of_files[file])


def _hashes(run: Run) -> frozenset[str]:
    return frozenset(source.hash for source in run.sources)


def _format_1_hashes(run: Run) -> object:
    """The file hashes of a run of format 1, which may have no origin. False for any other run."""
    return run.reader_version is None and _hashes(run)


def _keys(run: Run) -> list[object]:
    """A stored run can only be the same as another if they share one of these."""
    return [run.id, *run.origins, *(s.hash for s in run.sources), run.producer_id and run.time]


def _path_and_totals(run: Run) -> object:
    return _path(run), run.suite, run.results, run.passed


def _path(run: Run) -> str:
    return min(os.path.abspath(source.name) for source in run.sources)


def _slot(run: Run) -> str | None:
    """A key shared by the runs that only the order of their ingests can tell apart."""
    if not run.is_undated or MASK in str(run.options):  # masked tags cannot be compared
        return None
    return digest([_path(run), run.occasion])
