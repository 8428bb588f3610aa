"""A run as it is stored, apart from its cases and results."""

from collections.abc import Iterable
from datetime import UTC, datetime
from typing import Any

from attrs import Factory, evolve, frozen

from evalkit._digest import digest
from evalkit._records import Notice

CI_TAGS = ("commit", "branch")


@frozen
class SourceFile:
    name: str
    hash: str


@frozen
class RunFigure:
    """One of the producer's own numbers. The fields are those of `Figure`."""

    value: float
    lower_is_better: bool | None = False
    headline: bool = False
    mean_of: str | None = None
    """Given only if the figure proved equal to the mean of that measure."""
    stderr: float | None = None


@frozen(kw_only=True)
class RunSystem:
    name: str
    fingerprint: str
    provider: str | None
    variant: str | None
    template: str | None
    config: dict[str, Any] | None
    figures: dict[str, RunFigure] = Factory(dict)
    """By name, with the headlines first."""


@frozen(kw_only=True)
class Run:
    """One evaluation. The fields are the columns of the `runs` table, and its systems."""

    id: str
    suite: str
    format: str
    time: datetime
    ingested_at: datetime
    results: int
    passed: int
    failed: int
    errors: int
    unjudged: int
    cases: int
    cells: int
    partial: bool
    producer_id: str | None
    producer_version: str | None
    tags: dict[str, str]
    warnings: tuple[Notice, ...]
    lower_is_better: tuple[str, ...]
    fields: dict[str, str]
    sources: tuple[SourceFile, ...]
    options: dict[str, Any]
    assumed: tuple[str, ...]
    """What evalkit filled in: `suite` or `system` (the file's name), `time` or `verdict`."""
    origins: tuple[str, ...]
    """A digest of each set of files that the run was read from, and any other id that it had."""
    reader_version: str | None = None
    """None for a run that was stored in format 1."""
    systems: tuple[RunSystem, ...]

    @property
    def occasion(self) -> tuple[object, ...]:
        """The suite, tags and system names. If any differs, equal results are a separate run."""
        tags = {name: self.tags.get(name) for name in (*CI_TAGS, *self.options.get("tag", ()))}
        named_by_file = [s.name for s in self.systems] if "system" in self.assumed else None
        return self.suite, tags, self.options.get("system"), named_by_file

    @property
    def is_undated(self) -> bool:
        """Whether it has no time, commit or producer's id to say which evaluation it is."""
        return "time" in self.assumed and not (self.producer_id or self.tags.get("commit"))

    @property
    def has_come_back(self) -> bool:
        """Whether it is undated, and repeats an earlier run's results after other ones."""
        return self.is_undated and len(self.origins) > 1

    @property
    def source_key(self) -> str:
        """A digest of its files and `occasion`. Unlike `id`, no evalkit version changes it."""
        return digest([sorted({s.hash for s in self.sources}), self.producer_id, self.occasion])

    def has_same_bytes(self, other: "Run") -> bool:
        """Whether both were read from the same files, whatever the options, suite or commit."""
        if self.reader_version is not None and other.reader_version is not None:
            return not set(self.origins).isdisjoint(other.origins)
        # Format 1 gave no origin to a run that had companion files, or that shared its file.
        facts = [(r.producer_id, r.results, [s.name for s in r.systems]) for r in (self, other)]
        hashes = [{source.hash for source in r.sources} for r in (self, other)]
        have_origins = bool(self.origins and other.origins)
        return hashes[0] == hashes[1] and (have_origins or facts[0] == facts[1])

    def come_back_after(self, run_id: str) -> "Run":
        """This undated run under a new id, since it repeats old results after the run `run_id`."""
        return evolve(self, id=digest([self.id, run_id]), origins=(*self.origins, self.id))

    def known_as(self, run_id: str) -> "Run":
        """This run under the id that a store has for it. Its own id becomes one of its origins."""
        if run_id == self.id:
            return self
        return evolve(self, id=run_id, origins=(*self.origins, self.id))

    def read_now(self) -> "Run":
        """This run, stamped as ingested now. An assumed `time` becomes now too."""
        now = datetime.now(UTC)
        return evolve(self, ingested_at=now, time=now if "time" in self.assumed else self.time)

    def filled_from(self, later: "Run") -> "Run":
        """This run, with its gaps filled from another file of the same run."""
        learnt = {"suite", "time"}.intersection(self.assumed).difference(later.assumed)
        described = {system.name: system for system in later.systems}
        filled = evolve(
            self,
            suite=later.suite if "suite" in learnt else self.suite,
            time=later.time if "time" in learnt else self.time,
            assumed=tuple(fact for fact in self.assumed if fact not in learnt),
            producer_id=self.producer_id or later.producer_id,
            producer_version=self.producer_version or later.producer_version,
            systems=tuple(_filled(own, described.get(own.name, own)) for own in self.systems),
        )
        if filled == self:
            return self
        return evolve(
            filled,
            tags=later.tags | self.tags,
            warnings=tuple(dict.fromkeys(self.warnings + later.warnings)),
            sources=tuple(dict.fromkeys(self.sources + later.sources)),
            origins=tuple(dict.fromkeys(self.origins + later.origins)),
        )


def newest_first(runs: Iterable[Run]) -> list[Run]:
    return sorted(runs, key=lambda run: (run.time, run.ingested_at, run.id), reverse=True)


def _filled(system: RunSystem, later: RunSystem) -> RunSystem:
    # A figure with `mean_of` is skipped, since the stored results lack that metric.
    gained = {n: f for n, f in later.figures.items() if n not in system.figures and not f.mean_of}
    figures = system.figures | gained if system.figures else later.figures
    return evolve(max(system, later, key=_facts_known), figures=figures)


def _facts_known(system: RunSystem) -> int:
    return (system.template is not None) + (system.config is not None)
