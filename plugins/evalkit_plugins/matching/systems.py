"""What a system is called, and whether two are the same.

| Question | Asked by | Answer |
|---|---|---|
| Is this the same system? | Merging shards, the audit | `is_same_system`, `join_systems` |
| Is it provably unchanged? | Pooling runs into a baseline | `pool_key` |
| Which one replaced it? | A comparison | `system_pairs.pair_systems` |
"""

import re
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from typing import Any, Protocol

from attrs import define
from msgspec import Struct
from msgspec.structs import replace

from evalkit import Run, RunSystem, digest, numbered
from evalkit_plugins.matching.prompts import file_prompt, is_prompt_text, prompt_names, short_label

_SEPARATOR = " / "


class Described(Protocol):
    """What a source says about a system. None means unknown."""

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


def system_names(labels: Sequence[str], systems: Sequence[Described]) -> list[str]:
    """Each system's label, plus its prompt's name where that label has several prompts."""
    prompts = prompt_names([(system.variant, system.template) for system in systems])
    keys = [(label, system.variant) for label, system in zip(labels, systems, strict=True)]
    prompts_per_label = Counter(label for label, _ in set(keys))
    names, from_files = {}, {}
    for key, prompt, system in zip(keys, prompts, systems, strict=True):
        label = key[0]
        is_needed = prompt and prompts_per_label[label] > 1
        names[key] = f"{label}{_SEPARATOR}{prompt}" if is_needed else label
        if file_prompt(system.variant, system.template):
            from_files[key] = names[key]
    # A user cannot label the prompts of one file apart, so they are numbered without a warning.
    names |= zip(from_files, numbered(list(from_files.values())), strict=True)
    return [names[key] for key in keys]


def current_names(systems: Sequence[RunSystem]) -> list[str]:
    """A stored run's system names, with file prompts renamed if 0.1.0 named them by their text."""
    renamed = system_names(list(map(label_of, systems)), systems)
    names = [
        name if file_prompt(system.variant, system.template) else system.name
        for name, system in zip(renamed, systems, strict=True)
    ]
    return list(numbered(names))


def label_of(system: RunSystem) -> str:
    """A stored system's name without its prompt's name and its number."""
    name = unnumbered(system.name)
    prompts = [short_label(system.variant or "")]
    if file := file_prompt(system.variant, system.template):
        parts = file.name.split("/")
        prompts += ["/".join(parts[start:]) for start in range(len(parts))]
    for prompt in prompts:
        for written in (system.name, name):
            if written.endswith(_SEPARATOR + prompt):
                return written.removesuffix(_SEPARATOR + prompt)
    return name


def unnumbered(name: str) -> str:
    return re.sub(r"( #\d+)+$", "", name)


def is_same_system(one: Described, other: Described) -> bool:
    """Whether two systems with the same label are the same.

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
    """A key that is equal for systems whose results can be pooled as trials.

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
    """The distinct systems of several runs, sorted by name. Two of one run are never joined."""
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


class SystemFacts(Struct, frozen=True, omit_defaults=True):
    """What is needed to pair a system and to describe its changes. Prompts are given as digests."""

    name: str
    label: str
    fingerprint: str
    provider: str | None = None
    variant: str | None = None
    template: str | None = None
    config: dict[str, Any] | None = None
    prompt: str | None = None
    """A digest of the prompt's own label or file name, which stays the same if it is edited."""

    @property
    def prompt_name(self) -> str:
        """Empty where the provider has only one prompt."""
        return self.name.partition(self.label + _SEPARATOR)[2]


def facts_of(system: RunSystem) -> SystemFacts:
    prompt = None
    if file := file_prompt(system.variant, system.template):
        prompt = file.name.rpartition("/")[2] if file.is_path else file.name
    elif system.variant and not is_prompt_text(system.variant, system.template):
        prompt = system.variant
    return SystemFacts(
        name=system.name,
        label=label_of(system),
        fingerprint=system.fingerprint,
        provider=system.provider,
        variant=system.variant and digest(system.variant),
        template=system.template and digest(system.template),
        config=system.config,
        prompt=prompt and digest(prompt),
    )


def facts_without_text(systems: Sequence[RunSystem]) -> list[SystemFacts]:
    """The systems as a baseline holds them: an unlabelled inline prompt is named by its digest."""
    found = []
    for system, name in zip(systems, current_names(systems), strict=True):
        facts = replace(facts_of(system), name=name)
        if facts.prompt_name and not facts.prompt:
            number = name.removeprefix(unnumbered(name))
            hidden = f"{facts.label}{_SEPARATOR}prompt {str(facts.variant)[:6]}{number}"
            facts = replace(facts, name=hidden)
        found.append(facts)
    return found
