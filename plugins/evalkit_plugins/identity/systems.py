"""Systems: kept apart within a source, joined across shards, and given readable names."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any

from attrs import define

from evalkit import System, SystemId, digest, mask, mask_urls, safe_config
from evalkit_plugins.matching.systems import is_same_system, system_names


@define
class _Candidate:
    label: str
    provider: str | None
    variant: str | None
    column: int
    template: str | None
    config: dict[str, Any] | None
    members: list[tuple[int, System]]

    @property
    def fingerprint(self) -> str:
        known = self.members[0][1].fingerprint
        return known or digest((self.provider, self.config or {}, self.template or self.variant))

    def absorb(self, other: "_Candidate") -> None:
        self.column = min(self.column, other.column)
        self.template = other.template if self.template is None else self.template
        self.config = other.config if self.config is None else self.config
        self.members += other.members


def identify_systems(sources: Sequence[Sequence[System]]) -> list[SystemId]:
    joined: defaultdict[tuple[str, str | None], list[_Candidate]] = defaultdict(list)
    for number, systems in enumerate(sources):
        for candidate in _columns(number, systems):
            namesakes = joined[candidate.label, candidate.variant]
            free = [
                c for c in namesakes if c.members[-1][0] != number and is_same_system(c, candidate)
            ]
            if free:
                min(free, key=lambda c: c.column != candidate.column).absorb(candidate)
            else:
                namesakes.append(candidate)

    candidates = [candidate for namesakes in joined.values() for candidate in namesakes]
    candidates.sort(key=lambda c: (c.column, c.label, c.variant or "", c.fingerprint))
    names = system_names([c.label for c in candidates], candidates)
    return [
        SystemId(
            name=name,
            fingerprint=c.fingerprint,
            members=tuple(c.members),
            provider=c.provider,
            variant=c.variant,
            template=c.template,
            config=c.config,
        )
        for name, c in zip(names, candidates, strict=True)
    ]


def _columns(source: int, systems: Sequence[System]) -> list[_Candidate]:
    """A source's systems in column order, joining rows with and without a column's config."""
    columns: dict[tuple[Any, ...], _Candidate] = {}
    for system in systems:
        # Without credentials, so that rotating a key changes no name and no fingerprint.
        candidate = _Candidate(
            label=mask(mask_urls(system.name or system.provider or "")),
            provider=system.provider and mask(mask_urls(system.provider)),
            variant=mask(system.variant),
            column=system.column or 0,
            template=mask(system.template),
            config=None if system.config is None else safe_config(system.config),
            members=[(source, system)],
        )
        # If the fingerprint is known, the column only gives the order.
        column = None if system.fingerprint else system.column
        place = (column, system.name, system.provider, system.variant)
        if columns.setdefault(place, candidate) is not candidate:
            columns[place].absorb(candidate)
    return sorted(columns.values(), key=lambda candidate: candidate.column)
