"""Applies a resolver to a draft, and gives every case and system a unique handle."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from itertools import compress, groupby

from attrs import evolve

from evalkit._errors import EvalkitError, InputError, Location, PluginError
from evalkit._options import Options
from evalkit._pipeline.draft import RunDraft, Shard
from evalkit._pipeline.staged_run import ResolvedPart
from evalkit._plugins.descriptors import Resolver
from evalkit._records import Case, CaseId, Notice, System
from evalkit._runs import RunSystem


@contextmanager
def _blaming(resolver: Resolver) -> Iterator[None]:
    try:
        yield
    except EvalkitError:
        raise
    except (Exception, SystemExit) as error:
        raise PluginError(f"resolver {resolver.name} failed: {error!r}") from error


def identify_cases(resolver: Resolver, cases: Sequence[Case]) -> list[CaseId]:
    with _blaming(resolver):
        ids = list(map(resolver.identify_case, cases))
        if set(map(type, ids)) != {CaseId}:
            raise TypeError("identify_case must return an evalkit.CaseId")
    return ids


def resolve(
    draft: RunDraft, resolver: Resolver, options: Options
) -> tuple[list[ResolvedPart], list[RunSystem]]:
    with _blaming(resolver):
        systems, names = _resolve_systems(draft, resolver, options)
        provisional = [sighting.id for sighting in draft.sightings]
        ids = resolver.settle_cases(draft) if resolver.settle_cases else provisional
        describers = _describers(draft, provisional, ids)
    handles = [identity.key for identity in ids]
    if len(namesakes := Counter(handles[number] for number in describers)) < len(describers):
        handles = [f"{i.key}.{i.variant}" if namesakes[i.key] > 1 else i.key for i in ids]
    by_part = {
        part: list(group) for part, group in groupby(describers, draft.first_part.__getitem__)
    }
    return [
        ResolvedPart(
            indexed.part,
            [handles[sighting] for sighting in indexed.sightings],
            [names.get((indexed.shard, system), "") for system in indexed.part.systems],
            [draft.first_ref[n] for n in by_part.get(number, ())],
            [ids[n] for n in by_part.get(number, ())],
            any(ids[n].ignored != provisional[n].ignored for n in by_part.get(number, ())),
        )
        for number, indexed in enumerate(draft.parts)
    ], systems


def _describers(draft: RunDraft, provisional: Sequence[CaseId], ids: Sequence[CaseId]) -> list[int]:
    """For each case, the sighting that stands for it."""
    if len(ids) != len(provisional):
        raise ValueError("settle_cases must return one id for each sighting")
    live: Iterable[int] = range(len(ids))
    if draft.dropped_rows:
        live = compress(live, draft.result_counts())
    describers: dict[tuple[str, str], int] = {}
    for number in live:
        final = ids[number]
        first = describers.setdefault((final.key, final.variant), number)
        # A sighting whose id needed no change saw the case in full.
        if first != number and provisional[first] != final == provisional[number]:
            describers[final.key, final.variant] = number
    return sorted(describers.values())


def _resolve_systems(
    draft: RunDraft, resolver: Resolver, options: Options
) -> tuple[list[RunSystem], dict[tuple[int, System], str]]:
    """The run's systems, and the name of each system of each source."""
    assert resolver.identify_systems is not None
    seen: list[dict[System, None]] = [{} for _ in draft.shards]
    for indexed in draft.parts:
        part = indexed.part
        seen[indexed.shard] |= dict.fromkeys(part.systems[r] for r in sorted(set(part.system_refs)))
    named = [
        {system: _named(system, shard, len(draft.shards), options) for system in systems}
        for shard, systems in zip(draft.shards, seen, strict=True)
    ]
    ids = resolver.identify_systems([list(dict.fromkeys(shard.values())) for shard in named])
    if options.system and len(ids) == 1:
        ids = [evolve(ids[0], name=options.system)]
    elif options.system and all(identity.name != options.system for identity in ids):
        message = f"--system was not used, since the source names {len(ids)} systems itself"
        draft.warn(Notice("system-unused", message))

    systems = []
    names: dict[tuple[int, System], str] = {}
    for identity, name in zip(ids, _numbered([identity.name for identity in ids]), strict=True):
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


def _named(system: System, shard: Shard, shards: int, options: Options) -> System:
    """A row's system, or where the row names none: `--system`, the source's, or its name."""
    if system.name or system.provider:
        return system
    base = shard.system
    name = options.system or base.name or base.provider
    if not name and shards > 1:
        raise InputError(
            "the shard names no system, so it cannot be merged",
            location=Location(shard.source.name),
            hint="Add --system NAME if all the shards come from one system.",
        )
    shard.named_by_file = not name
    return evolve(
        base,
        name=name or shard.source.stem,
        variant=system.variant or base.variant,
        column=system.column,
    )


def _numbered(names: Sequence[str]) -> Iterator[str]:
    used: set[str] = set()
    for name in names:
        unique, number = name, 1
        while unique in used or (number > 1 and unique in names):
            number += 1
            unique = f"{name} #{number}"
        used.add(unique)
        yield unique
