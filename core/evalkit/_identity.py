"""The input and output of a resolver, which decides the case and system of each result."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple, Protocol

from attrs import frozen

from evalkit._errors import Location
from evalkit._records import Case, CaseId, Notice, System


@frozen
class SystemId:
    """One system of a run. Systems with the same name are numbered in the order given."""

    name: str
    fingerprint: str
    members: tuple[tuple[int, System], ...]
    """The systems that were joined into this one, each with the number of its source."""
    provider: str | None = None
    variant: str | None = None
    template: str | None = None
    config: Mapping[str, Any] | None = None
    """Its settings without secrets, as `safe_config` returns them."""


class Sighting(NamedTuple):
    """A case as one or more rows of one source describe it."""

    id: CaseId
    """The provisional id, which `identify_case` gave it without seeing the rest of the run."""
    source: int
    test: int | None


class PromptSeen(NamedTuple):
    sighting: int
    system: System
    prompt: str
    row: int


class Draft(Protocol):
    """A run that has been read. Only the compact parts are in memory."""

    @property
    def format(self) -> str: ...

    @property
    def sightings(self) -> Sequence[Sighting]: ...

    @property
    def runtime_vars(self) -> frozenset[str]:
        """The `runtime_vars` of all cases."""

    def systems_seen(self) -> Sequence[int]:
        """For each sighting, a bit mask of the systems that have a result on it."""

    def result_counts(self) -> Sequence[int]:
        """For each sighting, how many results it has."""

    def cases(self, sightings: Iterable[int]) -> Iterator[tuple[int, Case]]:
        """Load the cases behind some sightings, in the order in which they were read."""

    def prompts(self, sightings: Iterable[int]) -> Iterator[PromptSeen]:
        """Load the prompts of the results on some sightings, where they have one."""

    def first_row(self, sighting: int) -> int:
        """The number of the first result on a sighting."""

    def locate(self, row: int) -> Location:
        """The file and line of a result, by its number. It is slow, so keep it for errors."""

    def warn(self, notice: Notice) -> None:
        """Add a warning to the run."""


def numbered(names: Sequence[str]) -> Iterator[str]:
    """The names made unique: the second `gpt` is `gpt #2`, unless that is taken."""
    used: set[str] = set()
    for name in names:
        unique, number = name, 1
        while unique in used or (number > 1 and unique in names):
            number += 1
            unique = f"{name} #{number}"
        used.add(unique)
        yield unique
