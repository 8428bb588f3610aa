"""Applies a resolver to a draft, and gives every case and system a unique name."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from itertools import compress, groupby
from typing import NamedTuple

from attrs import evolve

from evalkit._errors import EvalkitError, InputError, Location, PluginError
from evalkit._identity import SystemId, numbered
from evalkit._options import Options
from evalkit._pipeline.draft import RunDraft
from evalkit._pipeline.part import Part
from evalkit._plugins.descriptors import Resolver
from evalkit._records import Case, CaseId, Notice, System
from evalkit._runs import RunSystem
from evalkit._secrets.values import mask


class ResolvedPart(NamedTuple):
    part: Part
    case_ids: list[str]
    system_names: list[str]
    new_cases: list[int]
    """Which of the part's own cases stand for a case in the `cases` table."""
    new_ids: list[CaseId]
    ignores_more_vars: bool
    """Whether the whole run showed some of their vars to be no part of them."""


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
    return ids


def resolve(
    draft: RunDraft, resolver: Resolver, options: Options
) -> tuple[list[ResolvedPart], list[RunSystem]]:
    with _resolver_errors(resolver):
        systems, names = _resolve_systems(draft, resolver, options)
        provisional = [sighting.id for sighting in draft.sightings]
        ids = resolver.settle_cases(draft) if resolver.settle_cases else provisional
        representatives = _representatives(draft, provisional, ids)
    case_ids = [identity.key for identity in ids]
    if len(namesakes := Counter(case_ids[n] for n in representatives)) < len(representatives):
        case_ids = [f"{i.key}.{i.variant}" if namesakes[i.key] > 1 else i.key for i in ids]
    by_part = {n: list(new) for n, new in groupby(representatives, draft.first_part.__getitem__)}

    def resolved(part: Part, new: Sequence[int]) -> ResolvedPart:
        return ResolvedPart(
            part,
            [case_ids[sighting] for sighting in part.sightings],
            [names.get((part.shard, system), "") for system in part.systems],
            [draft.first_ref[n] for n in new],
            [ids[n] for n in new],
            any(ids[n].ignored != provisional[n].ignored for n in new),
        )

    return [resolved(part, by_part.get(n, ())) for n, part in enumerate(draft.parts)], systems


def shards_without_a_system(draft: RunDraft, options: Options) -> Iterator[int]:
    """The numbers of the shards with results whose system nobody named."""
    for part in () if options.system else draft.parts:
        if not (
            draft.shards[part.shard].default_system.label or all(s.label for s in part.systems)
        ):
            yield part.shard


def _representatives(
    draft: RunDraft, provisional: Sequence[CaseId], ids: Sequence[CaseId]
) -> list[int]:
    """For each case, the sighting that describes it in the `cases` table."""
    if len(ids) != len(provisional):
        raise ValueError("settle_cases must return one id for each sighting")
    with_results: Iterable[int] = range(len(ids))
    if draft.dropped_rows:
        with_results = compress(with_results, draft.result_counts())
    chosen: dict[tuple[str, str], int] = {}
    for number in with_results:
        final = ids[number]
        first = chosen.setdefault((final.key, final.variant), number)
        # A sighting whose id needed no change saw the case in full.
        if first != number and provisional[first] != final == provisional[number]:
            chosen[final.key, final.variant] = number
    return sorted(chosen.values())


def _masked(system: SystemId) -> SystemId:
    fields = ("name", "provider", "variant", "template", "config")
    return evolve(system, **{name: mask(getattr(system, name)) for name in fields})


def _resolve_systems(
    draft: RunDraft, resolver: Resolver, options: Options
) -> tuple[list[RunSystem], dict[tuple[int, System], str]]:
    """The run's systems, and the name of each system of each shard."""
    assert resolver.identify_systems is not None
    for number in shards_without_a_system(draft, options) if len(draft.shards) > 1 else ():
        raise InputError(
            "the shard names no system, so it cannot be merged",
            location=Location(draft.shards[number].source.name),
            hint="Add `system=NAME` if all the shards come from one system.",
        )
    named: list[dict[System, System]] = [{} for _ in draft.shards]
    for part in draft.parts:
        for system in (part.systems[ref] for ref in sorted(set(part.system_refs))):
            named[part.shard][system] = draft.shards[part.shard].system_of(system, options.system)
    ids = resolver.identify_systems([list(dict.fromkeys(shard.values())) for shard in named])
    if options.system and len(ids) == 1:
        ids = [evolve(ids[0], name=options.system)]
    elif options.system and all(identity.name != options.system for identity in ids):
        message = f"`system=...` was not used, since the source names {len(ids)} systems itself"
        draft.warn(Notice("system-unused", message))

    ids = list(map(_masked, ids))  # before they are numbered, so that no two become one
    systems = []
    names: dict[tuple[int, System], str] = {}
    for identity, name in zip(ids, numbered([identity.name for identity in ids]), strict=True):
        names |= dict.fromkeys(identity.members, name)
        systems.append(
            RunSystem(
                name=name,
                fingerprint=identity.fingerprint,
                provider=identity.provider,
                variant=identity.variant,
                template=identity.template,
                config=None if identity.config is None else dict(identity.config),
            )
        )
    for name, count in Counter(identity.name for identity in ids).items():
        if count > 1:
            message = (
                f"{count} systems are called {name!r} and are numbered by their order; "
                "give each a label of its own, so that they pair across runs"
            )
            draft.warn(Notice("namesake-systems", message))
    return systems, {
        (number, system): names[number, final]
        for number, shard in enumerate(named)
        for system, final in shard.items()
    }
