"""Finishes a draft: its identities, totals, warnings and id."""

import os
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from datetime import UTC, datetime
from typing import Any

from evalkit._options import Options
from evalkit._pipeline.draft import RunDraft, Shard
from evalkit._pipeline.resolution import resolve
from evalkit._pipeline.staged_run import ResolvedPart, StagedRun
from evalkit._plugins.descriptors import Resolver
from evalkit._records import Notice, RunInfo, Totals
from evalkit._runs import Run, SourceFile
from evalkit._secrets import mask
from evalkit._source.source import Source
from evalkit._values import as_time, counted, digest


def origin_of(sources: Sequence[Source], options: Options, *, named_by_file: bool) -> str:
    """Stands for these very bytes as one run, so that they are known again without being read."""
    system = sources[0].stem if named_by_file else options.system
    return digest([sorted(source.hash for source in sources), system, dict(options.tags)])


def assemble(draft: RunDraft, resolver: Resolver, options: Options, *, alone: bool) -> StagedRun:
    """`alone` says that the sources hold no other run."""
    draft.close()
    if dropped := draft.dropped_rows:
        message = f"{counted(dropped, 'row')} repeated another row's id, and each id counts once"
        draft.warn(Notice("repeated-rows", message))
    resolved, systems = resolve(draft, resolver, options)

    shards, parts = draft.shards, [indexed.part for indexed in draft.parts]
    sources = [shard.source for shard in shards]
    infos = [info for shard in shards for info in shard.infos]
    results, tally = sum(map(len, parts)), Counter[str | float]()
    for part in parts:
        tally.update(part.tally)
    lower_is_better = sorted({name for info in infos for name in info.lower_is_better})
    passing_score = None
    if not tally["passed"] + tally["failed"] and tally["graded"] == tally[0] + tally[1]:
        passing_score = 0 if "score" in lower_is_better else 1
        tally["passed"], tally["failed"] = tally[passing_score], tally[1 - passing_score]

    now = datetime.now(UTC)
    time = min(filter(None, (as_time(info.time) for info in infos)), default=None)
    suite = options.suite or _least(info.suite for info in infos)
    producer_id = _least(info.producer_id for info in infos)
    evidence: list[Any] = [str(sum(sum(p.id_digests) + p.content_digest for p in parts))]
    if sum(len(part.id_digests) for part in parts) < results:
        evidence += [sorted((s.name, s.fingerprint) for s in systems), dict(options.tags)]
        evidence += [time, producer_id]
    is_known_by_bytes = alone and not any(source.companions for source in sources)

    assumed = {
        "suite": not suite,
        "time": not time,
        "system": shards[0].named_by_file,
        "verdict": passing_score is not None and tally["graded"] > 0,
    }

    run = Run(
        id=digest(evidence),
        suite=suite or _common_stem(sources),
        format=draft.format,
        time=time or now,
        ingested_at=now,
        results=results,
        passed=tally["passed"],
        failed=tally["failed"],
        errors=tally["error"],
        unjudged=results - tally["passed"] - tally["failed"] - tally["error"],
        cases=sum(len(part.new_cases) for part in resolved),
        cells=_count_cells(resolved),
        partial=_is_unfinished(infos) or any(s.skipped_rows for s in shards),
        producer_id=producer_id,
        producer_version=_least(info.producer_version for info in infos),
        tags={**options.auto_tags, **mask(_joined(info.tags for info in infos)), **options.tags},
        warnings=tuple(dict.fromkeys([*_warnings(shards), *draft.notices])),
        lower_is_better=tuple(lower_is_better),
        fields=_joined(info.fields for info in infos),
        sources=tuple(SourceFile(source.name, source.hash) for source in sources),
        options=options.choices(),
        assumed=tuple(fact for fact, is_assumed in assumed.items() if is_assumed),
        origins=(origin_of(sources, options, named_by_file=shards[0].named_by_file),)
        if is_known_by_bytes
        else (),
        systems=tuple(systems),
    )
    return StagedRun(run, resolved, passing_score)


def _is_unfinished(infos: Sequence[RunInfo]) -> bool:
    finished = {info.job_id for info in infos if info.job_id and not info.partial}
    return any(info.partial and info.job_id not in finished for info in infos)


def _count_cells(parts: Iterable[ResolvedPart]) -> int:
    bits: dict[str, int] = {}
    systems_of_case: dict[str, int] = {}
    for part, case_ids, system_names, *_ in parts:
        of_ref = [bits.setdefault(name, 1 << len(bits)) for name in system_names]
        for case_id, seen in zip(case_ids, part.systems_seen(of_ref), strict=True):
            systems_of_case[case_id] = systems_of_case.get(case_id, 0) | seen
    return sum(map(int.bit_count, systems_of_case.values()))


def _least(values: Iterable[str | None]) -> str | None:
    """One of several shards' values, whatever their order."""
    return min(filter(None, values), default=None)


def _joined(mappings: Iterable[Any]) -> dict[str, str]:
    return {str(name): str(value) for mapping in mappings for name, value in mapping.items()}


def _common_stem(sources: Sequence[Source]) -> str:
    stems = sorted({source.stem for source in sources})
    shared = os.path.commonprefix(stems).rstrip("-_. 0123456789") if len(stems) > 1 else ""
    return shared or stems[0]


def _warnings(shards: Sequence[Shard]) -> Iterator[Notice]:
    for shard in shards:
        found = Totals(shard.tally["passed"], shard.tally["failed"], shard.tally["error"])
        for info in shard.infos:
            yield from info.notices
            if info.reported and info.reported != found and not shard.skipped_rows:
                yield Notice("totals-differ", _why_totals_differ(info.reported, found))
        if first := shard.first_skipped:
            yield Notice(
                "invalid-rows",
                f"skipped {counted(shard.skipped_rows, 'invalid row')}, so the run is partial; "
                f"the first is {first.location}: {first.message}",
            )


def _why_totals_differ(theirs: Totals, ours: Totals) -> str:
    reported, found = (t.passed + t.failed + t.errors for t in (theirs, ours))
    if reported != found:
        why = f"its summary counts {counted(reported, 'result')}, but the file holds {found:,}"
    elif theirs.passed == ours.passed and theirs.errors < ours.errors:
        why = f"it counts {counted(ours.errors - theirs.errors, 'ungraded result')} as failed"
    else:
        why = "its summary does not agree with its own rows, which are what evalkit counts"
    return (
        f"the producer reports {theirs.passed:,} passed, {theirs.failed:,} failed "
        f"and {counted(theirs.errors, 'error')}: {why}"
    )
