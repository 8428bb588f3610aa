"""Applies a resolver to a draft, and gives every case and system a unique name."""

from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import compress
from typing import NamedTuple

from attrs import asdict, evolve

from evalkit._errors import EvalkitError, InputError, Location, PluginError
from evalkit._identity import SystemId, numbered
from evalkit._options import Options
from evalkit._pipeline.draft import RunDraft
from evalkit._plugins.descriptors import Resolver
from evalkit._records import Case, CaseId, Notice, System
from evalkit._runs import RunSystem
from evalkit._secrets.records import mask_system


@contextmanager
def _resolver_errors(resolver: Resolver) -> Iterator[None]:
    try:
        yield
    except EvalkitError:
        raise
    except (Exception, SystemExit) as error:
        raise PluginError(f"resolver {resolver.name} failed: {error!r}") from error


def identify_cases(resolver: Resolver, cases: Sequence[Case]) -> list[CaseId]:
    with _resolver_errors(resolver):
        ids = list(map(resolver.identify_case, cases))
        if set(map(type, ids)) != {CaseId}:
            raise TypeError("identify_case must return an evalkit.CaseId")
        if {type(case.key) for case in ids} != {str}:
            raise TypeError("the key of each CaseId must be text")
    return ids


class Cases(NamedTuple):
    identities: Sequence[CaseId]
    """The final identity of each sighting."""
    ids: Sequence[str]
    """Each sighting's key, with its variant where several cases have that key."""
    representatives: Sequence[int]
    """For each case, the sighting that best describes it."""
    ignoring_more_vars: set[int]
    """The representatives for which `settle_cases` ignored more vars than `identify_case` did."""


def resolve_cases(draft: RunDraft, resolver: Resolver) -> Cases:
    provisional = [sighting.id for sighting in draft.sightings]
    with _resolver_errors(resolver):
        final = resolver.settle_cases(draft) if resolver.settle_cases else provisional
        if len(final) != len(provisional):
            raise ValueError("settle_cases must return one id for each sighting")
        counts = draft.result_counts()
        with_results = list(compress(final, counts))
        variants = {case.key: case.variant for case in with_results}
        shared = {case.key for case in with_results if case.variant != variants[case.key]}
        ids = [f"{case.key}.{case.variant}" if case.key in shared else case.key for case in final]
    chosen: dict[str, int] = {}
    for number, case_id in compress(enumerate(ids), counts):
        first = chosen.setdefault(case_id, number)
        # Prefer a sighting whose id did not change, since it describes the case in full.
        if first != number and provisional[first] != final[number] == provisional[number]:
            chosen[case_id] = number
    ignoring_more = {n for n in chosen.values() if final[n].ignored != provisional[n].ignored}
    return Cases(final, ids, list(chosen.values()), ignoring_more)


def shards_without_a_system(draft: RunDraft, options: Options) -> list[int]:
    """The numbers of the shards with results whose system nobody named."""
    return [
        shard
        for shard, system in draft.systems
        if not (options.system or system.label or draft.shards[shard].default_system.label)
    ]


def resolve_systems(
    draft: RunDraft, resolver: Resolver, options: Options
) -> tuple[list[RunSystem], dict[int, str]]:
    """The run's systems; and the name of each of the draft's that has results, by its number."""
    if len(draft.shards) > 1 and (unnamed := shards_without_a_system(draft, options)):
        raise InputError(
            "the shard names no system, so it cannot be merged",
            location=Location(draft.shards[unnamed[0]].source.name),
            hint="Add `system=NAME` if all the shards come from one system.",
        )
    members: dict[int, tuple[int, System]] = {}
    for number in sorted(draft.results_of_systems()):
        shard, system = draft.systems[number]
        members[number] = shard, draft.shards[shard].system_of(system, options.system)
    of_shards: list[list[System]] = [[] for _ in draft.shards]
    for shard, system in dict.fromkeys(members.values()):
        of_shards[shard].append(system)

    with _resolver_errors(resolver):
        assert resolver.identify_systems is not None
        ids = resolver.identify_systems(of_shards)
        if options.system and len(ids) == 1:
            ids = [evolve(ids[0], name=options.system)]
        elif options.system and all(s.label != options.system for _, s in members.values()):
            message = f"`system=...` was not used, because the file already has {len(ids)} systems"
            draft.warn(Notice("system-unused", message))
        systems = _with_unique_names(list(map(_as_run_system, ids)), draft)
        names = {m: s.name for i, s in zip(ids, systems, strict=True) for m in i.members}
        return systems, {number: names[member] for number, member in members.items()}


def _as_run_system(system: SystemId) -> RunSystem:
    facts = asdict(system, recurse=False, filter=lambda field, _: field.name != "members")
    return mask_system(RunSystem(**facts))


def _with_unique_names(systems: Sequence[RunSystem], draft: RunDraft) -> list[RunSystem]:
    """Number the systems that share a name. Do it after masking, which can make names equal."""
    names = [system.name for system in systems]
    for name, count in Counter(names).items():
        if count > 1:
            message = (
                f"{count} systems are called {name!r} and are numbered by their order; "
                "give each a label of its own, so that they pair across runs"
            )
            draft.warn(Notice("namesake-systems", message))
    return [evolve(s, name=name) for s, name in zip(systems, numbered(names), strict=True)]
