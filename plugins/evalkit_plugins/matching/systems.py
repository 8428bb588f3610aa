"""Whether two systems are the same, and which system took the place of which.

| Question | Asked by | Answer |
|---|---|---|
| Is this the same system? | Merging shards, the audit | `is_same_system`, `join_systems` |
| Is it provably unchanged? | Pooling runs into a baseline | `pool_key` |
| Which one replaced it? | A comparison | `pair_systems` |
"""

import re
from collections import defaultdict
from collections.abc import Callable, Hashable, Mapping, Sequence
from typing import Any, Protocol

from attrs import define, frozen

from evalkit import Run, RunSystem, brief, digest, numbered

_VARIANT_WIDTH = 48


class Described(Protocol):
    """What a source says about a system. None means that it does not say."""

    @property
    def fingerprint(self) -> str: ...
    @property
    def provider(self) -> str | None: ...
    @property
    def variant(self) -> str | None: ...
    @property
    def template(self) -> str | None: ...
    @property
    def config(self) -> Mapping[str, Any] | None: ...


def name_with_variant(label: str, variant: str) -> str:
    return f"{label} / {brief(variant, _VARIANT_WIDTH)}"


def label_of(system: RunSystem) -> str:
    """A stored system's name without its prompt's label and its number."""
    return _unnumbered(system.name).removesuffix(name_with_variant("", system.variant or ""))


def _unnumbered(name: str) -> str:
    return re.sub(r" #\d+$", "", name)


def is_same_system(one: Described, other: Described) -> bool:
    """For two systems with the same label.

    Their fingerprints may differ only because one source leaves out the config or the prompt.
    """
    if one.fingerprint == other.fingerprint:
        return True
    facts = (one.template, other.template), (one.config, other.config)
    differing = [pair for pair in facts if pair[0] != pair[1]]
    return (
        (one.provider, one.variant) == (other.provider, other.variant)
        and bool(differing)
        and all(None in pair for pair in differing)
    )


def pool_key(run: Run, system: RunSystem) -> tuple[str, str]:
    """Equal for systems whose results are trials of one another.

    A run's only system may be renamed if it has a provider, or is just named after its file.
    """
    name_may_change = len(run.systems) == 1 and (system.provider or "system" in run.assumed)
    return system.fingerprint, "" if name_may_change else label_of(system)


@define
class JoinedSystem:
    name: str
    facts: RunSystem
    members: dict[str, str]
    """Its name in each run, by the run's id."""


def join_systems(runs: Sequence[Run]) -> list[JoinedSystem]:
    """The distinct systems of several runs, by name. What one run keeps apart stays apart."""
    namesakes: defaultdict[str, list[JoinedSystem]] = defaultdict(list)
    # Runs that describe their systems go first, so that vaguer ones have something to match.
    for run in sorted(runs, key=lambda run: (sum(map(_unknowns, run.systems)), run.time, run.id)):
        for system in run.systems:
            known = namesakes[label_of(system)]
            free = [j for j in known if run.id not in j.members and is_same_system(j.facts, system)]
            if free:
                closest = min(free, key=lambda joined: _distance(joined.facts, system))
                closest.members[run.id] = system.name
            else:
                known.append(JoinedSystem(system.name, system, {run.id: system.name}))
    systems = [joined for known in namesakes.values() for joined in known]
    for joined, name in zip(systems, numbered([s.name for s in systems]), strict=True):
        joined.name = name
    return sorted(systems, key=lambda joined: joined.name)


def _unknowns(system: RunSystem) -> int:
    return (system.template is None) + (system.config is None)


def _distance(one: RunSystem, other: RunSystem) -> tuple[bool, ...]:
    is_rival = one.config is not None and other.config is not None
    return (
        is_rival and one.fingerprint != other.fingerprint,
        one.variant != other.variant,
        one.name != other.name,
    )


@frozen
class SystemFacts:
    """What pairs a system, and what tells how it changed. Prompts are digests."""

    name: str
    label: str
    fingerprint: str
    provider: str | None = None
    variant: str | None = None
    template: str | None = None
    config: dict[str, Any] | None = None


def facts_of(system: RunSystem) -> SystemFacts:
    variant, template = (text and digest(text) for text in (system.variant, system.template))
    label = label_of(system)
    return SystemFacts(
        system.name, label, system.fingerprint, system.provider, variant, template, system.config
    )


_Trait = Callable[[SystemFacts], Hashable]

_TRAITS: tuple[tuple[_Trait, bool], ...] = (
    # What two systems must share, and whether several that share it are paired in their order.
    (lambda s: (s.label, s.variant, s.fingerprint), True),
    (lambda s: (s.label, s.variant), True),
    (lambda s: _unnumbered(s.name), True),
    (lambda s: s.provider and s.fingerprint, False),
    (lambda s: (s.label, s.provider, str(s.config)), False),
    (lambda s: s.provider or s.label, False),
)


def pair_systems(
    base: Sequence[SystemFacts], candidate: Sequence[SystemFacts], given: Sequence[tuple[int, int]]
) -> list[tuple[int, int]]:
    """The `given` pairs of indexes and those that can be inferred, in the candidate's order."""
    pairs = list(given)
    for trait, in_order in _TRAITS:
        old = _grouped(base, trait, {index for index, _ in pairs})
        new = _grouped(candidate, trait, {index for _, index in pairs})
        for key, members in old.items():
            if key and len(members) == len(new[key]) and (in_order or len(members) == 1):
                pairs += zip(members, new[key], strict=True)
    if len(base) == len(candidate) == 1:
        return [(0, 0)]
    return sorted(pairs, key=lambda pair: pair[1])


def _grouped(
    systems: Sequence[SystemFacts], trait: _Trait, taken: set[int]
) -> defaultdict[Hashable, list[int]]:
    groups = defaultdict(list)
    for index, system in enumerate(systems):
        if index not in taken:
            groups[trait(system)].append(index)
    return groups
