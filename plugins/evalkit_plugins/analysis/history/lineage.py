"""One case through a series of runs, across its edits, paired as the gate pairs it."""

from collections.abc import Iterator, Sequence
from functools import lru_cache, partial
from typing import NamedTuple

from evalkit import Run
from evalkit_plugins.analysis.cases import read_cases
from evalkit_plugins.analysis.workspace import Workspace
from evalkit_plugins.engine.connection import of_runs
from evalkit_plugins.matching.case_pairs import pair_cases
from evalkit_plugins.matching.edits import describe_edit
from evalkit_plugins.matching.system_pairs import pair_systems
from evalkit_plugins.matching.systems import current_names, facts_of

_HOLDERS = "select run_id, id from cases where {runs} and key = $key and variant = $variant"
_CONTENTS = "select run_id, sum(hash(key, variant)) from cases where {runs} group by run_id"


def lasting_names(run: Run) -> list[str]:
    """Names that identify the run's systems across runs.

    A system that is named after its file would have a new name in each run, so it is "system".
    """
    return ["system" if "system" in run.assumed else name for name in current_names(run.systems)]


def lasting_systems(runs: Sequence[Run]) -> dict[tuple[str, str], str]:
    """The newest name of each system, by run id and its name in that run. `runs` is newest first.

    If a name disappears, the system continues as the new one that the gate would pair it with.
    """
    found: dict[tuple[str, str], str] = {}
    for suite in {run.suite for run in runs}:
        series = [(run, lasting_names(run)) for run in runs if run.suite == suite]
        oldest = {name: age for age, (_, names) in enumerate(series) for name in names}
        newest_names: dict[str, str] = {}
        for age, (run, names) in enumerate(series):
            if age and not newest_names.keys() >= set(names):
                later, later_names = series[age - 1]
                before = [facts_of(system) for system in run.systems]
                after = [facts_of(system) for system in later.systems]
                for old, new in pair_systems(before, after, []):
                    is_new_name = oldest[later_names[new]] == age - 1
                    if is_new_name:
                        newest_names.setdefault(names[old], newest_names[later_names[new]])
            for system, name in zip(run.systems, names, strict=True):
                found[run.id, system.name] = newest_names.setdefault(name, name)
    return found


class Version(NamedTuple):
    """The case as one run has it."""

    run_id: str
    case_id: str
    key: str
    variant: str
    edit: Sequence[str] = ()
    """How it differs from the version in the run before."""


class Lineages:
    """Follows cases through the runs of one suite, which are given oldest first."""

    def __init__(self, workspace: Workspace, runs: Sequence[Run]) -> None:
        self._workspace = workspace
        self._run_ids = [run.id for run in runs]
        self._runs = of_runs(self._run_ids)
        self._contents = dict(workspace.rows(_CONTENTS.format(runs=self._runs)))
        self._cases = lru_cache(maxsize=2)(partial(read_cases, workspace))

    def follow(self, start: Version) -> list[Version]:
        """The versions of a case, oldest first."""
        at = self._run_ids.index(start.run_id)
        versions = [start]
        for version, edit in self._walk(start, self._run_ids[:at][::-1], is_forward=False):
            versions[-1] = versions[-1]._replace(edit=edit)
            versions.append(version)
        later = self._walk(start, self._run_ids[at + 1 :], is_forward=True)
        return versions[::-1] + [version._replace(edit=edit) for version, edit in later]

    def _walk(
        self, version: Version, run_ids: Sequence[str], *, is_forward: bool
    ) -> Iterator[tuple[Version, list[str]]]:
        holders = self._holders(version)
        searched = set()  # most runs of a suite have the same cases, and need one search
        for run_id in run_ids:
            if run_id in holders:
                version = version._replace(run_id=run_id, case_id=holders[run_id])
                yield version, []
            elif (contents := (version.key, self._contents.get(run_id))) not in searched:
                if found := self._partner(version, run_id, is_forward=is_forward):
                    yield found
                    version = found[0]
                    holders = self._holders(version)
                else:
                    searched.add(contents)

    def _holders(self, version: Version) -> dict[str, str]:
        """The case's id in each run that has exactly this version, by run id."""
        wanted = {"key": version.key, "variant": version.variant}
        return dict(self._workspace.rows(_HOLDERS.format(runs=self._runs), wanted))

    def _partner(
        self, version: Version, run_id: str, *, is_forward: bool
    ) -> tuple[Version, list[str]] | None:
        own, others = self._cases(version.run_id), self._cases(run_id)
        old, new = (own, others) if is_forward else (others, own)
        for before, after in pair_cases(old, new, by_position=True):
            this, other = (before, after) if is_forward else (after, before)
            if this.id == version.case_id:
                partner = Version(run_id, other.id, other.key, other.variant)
                return partner, describe_edit(before, after)
        return None
