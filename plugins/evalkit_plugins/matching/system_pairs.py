"""Which system of one run took the place of which system of another."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterator, Sequence

from evalkit import digest
from evalkit_plugins.matching.prompts import is_prompt_text
from evalkit_plugins.matching.systems import SystemFacts, unnumbered

_Trait = Callable[[SystemFacts], Hashable]

_TRAITS: tuple[tuple[_Trait, bool], ...] = (
    # What two systems must share, and whether several that share it are paired in their order.
    (lambda s: (s.label, s.variant, s.fingerprint), True),
    (lambda s: (s.label, s.variant), True),
    (lambda s: unnumbered(s.name), True),
    (lambda s: s.provider and s.fingerprint, False),
    (lambda s: s.prompt and (s.label, s.prompt), True),
    (lambda s: s.provider and s.prompt and (s.provider, s.prompt), False),
    (lambda s: (s.label, s.provider, str(s.config)), False),
    (lambda s: s.provider or s.label, False),
)


def pair_systems(
    base: Sequence[SystemFacts], candidate: Sequence[SystemFacts], given: Sequence[tuple[int, int]]
) -> list[tuple[int, int]]:
    """The `given` pairs of indexes and those that can be inferred, in the candidate's order."""
    pairs = list(given)
    are_renamed = _has_one_name(base) and _has_one_name(candidate)
    for trait, in_order in (*_TRAITS, (lambda s: are_renamed and s.variant, False)):
        old = _grouped(base, trait, {index for index, _ in pairs})
        new = _grouped(candidate, trait, {index for _, index in pairs})
        for key, members in old.items():
            if key and len(members) == len(new[key]) and (in_order or len(members) == 1):
                pairs += zip(members, new[key], strict=True)
    if len(base) == len(candidate) == 1:
        return [(0, 0)]
    pairs += list(_unnamed_in_place(base, candidate, pairs))
    return sorted(pairs, key=lambda pair: pair[1])


def _has_one_name(systems: Sequence[SystemFacts]) -> bool:
    """Whether all are variants of one system with no provider, whose name may be its file's."""
    return len({s.label for s in systems}) == 1 and not any(s.provider for s in systems)


def _unnamed_in_place(
    base: Sequence[SystemFacts], candidate: Sequence[SystemFacts], pairs: Sequence[tuple[int, int]]
) -> Iterator[tuple[int, int]]:
    """Pair prompts that are known only by their text by position, if no other prompt has moved.

    In a baseline of format 1, file prompts are known only by a digest of their text too.
    """
    old, new = (_grouped(side, lambda system: system.label, set()) for side in (base, candidate))
    befores, afters = {before for before, _ in pairs}, {after for _, after in pairs}
    for label, members in old.items():
        if len(members) == len(new[label]):
            left = [pair for pair in zip(members, new[label], strict=True) if pair not in pairs]
            if all(
                before not in befores and after not in afters and _is_unnamed(base[before])
                for before, after in left
            ):
                yield from left


def _is_unnamed(system: SystemFacts) -> bool:
    name = unnumbered(system.prompt_name)
    is_label = (
        digest(name) == system.variant
        and system.variant != system.template
        and not is_prompt_text(name, None)
    )
    return not system.prompt and not is_label


def pair_across(
    base: Sequence[SystemFacts], candidate: Sequence[SystemFacts], old: str, new: str
) -> list[tuple[int, int]]:
    """Pair two providers prompt by prompt, or two prompts provider by provider."""
    ways: tuple[tuple[_Trait, Sequence[_Trait]], ...] = (
        (lambda s: s.label, (lambda s: s.variant, lambda s: s.prompt_name, lambda s: s.prompt)),
        (lambda s: s.prompt_name, (lambda s: s.label,)),
    )
    pairs: list[tuple[int, int]] = []
    for named, traits in ways:
        for trait in traits:
            befores = {n for n, s in enumerate(base) if named(s) != old} | {b for b, _ in pairs}
            afters = {n for n, s in enumerate(candidate) if named(s) != new} | {a for _, a in pairs}
            partners = _grouped(candidate, trait, afters)
            for key, members in _grouped(base, trait, befores).items():
                if key and len(members) == len(partners[key]) == 1:
                    pairs.append((members[0], partners[key][0]))
    return pairs


def _grouped(
    systems: Sequence[SystemFacts], trait: _Trait, taken: set[int]
) -> defaultdict[Hashable, list[int]]:
    groups = defaultdict(list)
    for index, system in enumerate(systems):
        if index not in taken:
            groups[trait(system)].append(index)
    return groups
