"""Finishes a draft: the run's totals, warnings and id, and its tables."""

import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from datetime import UTC, datetime
from functools import partial
from typing import Any

from arro3.core import Array
from attrs import define, evolve

from evalkit import _tables as tables
from evalkit._options import Options
from evalkit._pipeline.case_rows import describe_again
from evalkit._pipeline.draft import RunDraft
from evalkit._pipeline.figures import checked_shares, with_figures
from evalkit._pipeline.means import contradicts_verdicts
from evalkit._pipeline.resolve import ResolvedPart, resolve, shards_without_a_system
from evalkit._pipeline.tally import Tally
from evalkit._plugins.descriptors import Resolver
from evalkit._records import OUTCOME_OF_VERDICT, Notice, RunInfo, Totals
from evalkit._runs import Run, SourceFile
from evalkit._secrets.text import mask_text
from evalkit._secrets.values import mask, mask_name
from evalkit._store import RunData
from evalkit._values import as_time, counted, digest


@define
class StagedRun(RunData):
    """A resolved run on disk, which streams its tables with the final references in place."""

    run: Run
    parts: Sequence[ResolvedPart]
    passing_score: float | None
    """The score that counts as a pass, in a run whose scores are its only verdicts."""

    def batches(self, table: tables.Table) -> Iterator[tables.Batch]:
        if table == "results":
            start = 0
            for resolved in self.parts:
                if len(resolved.part):
                    yield self._results(resolved, start)
                start += len(resolved.part)
        elif table == "cases":
            yield from (self._cases(resolved) for resolved in self.parts if resolved.new_cases)
        else:
            yield tables.run_batch(table, [self.run])

    def sizes(self, table: tables.Table) -> list[tuple[int, int]]:
        if table == "cases":
            return [(len(r.new_cases), r.part.case_bytes) for r in self.parts if r.new_cases]
        return [(len(r.part), r.part.result_bytes) for r in self.parts if table == "results"]

    def discard(self) -> None:
        for resolved in self.parts:
            resolved.part.discard()

    def _results(self, resolved: ResolvedPart, start: int) -> tables.Batch:
        part, staged = resolved.part, resolved.part.results()
        columns: dict[str, Any] = dict(zip(staged.column_names, staged.columns, strict=True))
        columns["run_id"] = [self.run.id] * len(part)
        columns["position"] = range(start, start + len(part))
        columns["case_id"] = Array(resolved.case_ids, tables.TEXT).take(part.case_refs)
        columns["system"] = Array(resolved.system_names, tables.TEXT).take(part.system_refs)
        if self.passing_score is not None:
            scores, outcomes = staged["score"].to_pylist(), staged["outcome"].to_pylist()
            columns["passed"] = [s if s is None else s == self.passing_score for s in scores]
            columns["outcome"] = [
                outcome if passed is None else OUTCOME_OF_VERDICT[passed]
                for passed, outcome in zip(columns["passed"], outcomes, strict=True)
            ]
        return tables.batch(tables.SCHEMAS["results"], columns)

    def _cases(self, resolved: ResolvedPart) -> tables.Batch:
        refs, ids = resolved.new_cases, resolved.new_ids
        described = resolved.part.cases(refs)
        if resolved.ignores_more_vars:
            described = describe_again(described, ids)
        columns: dict[str, Any] = dict(zip(described.column_names, described.columns, strict=True))
        columns["key"], columns["basis"], columns["variant"], _ = zip(*ids, strict=True)
        columns["run_id"] = [self.run.id] * len(refs)
        columns["id"] = [resolved.case_ids[ref] for ref in refs]
        return tables.batch(tables.SCHEMAS["cases"], columns)


def finish(draft: RunDraft, resolver: Resolver, options: Options) -> StagedRun:
    # These come first, since a producer counts its repeated rows too.
    warnings, shares = list(_shard_warnings(draft)), checked_shares(draft)
    may_guess_verdicts = _may_guess_verdicts(draft)
    draft.drop_repeats()
    if dropped := draft.dropped_rows:
        message = f"{counted(dropped, 'row')} repeated another row's id, and each id counts once"
        draft.warn(Notice("repeated-rows", message))
    resolved, systems = resolve(draft, resolver, options)
    systems = with_figures(systems, shares, resolved, draft)

    sources = list(dict.fromkeys(shard.source for shard in draft.shards))
    infos = [info for shard in draft.shards for info in shard.infos]
    results, tally = sum(map(len, draft.parts)), Tally.total(part.tally for part in draft.parts)
    passed, failed = tally.passed, tally.failed
    passing_score = tally.passing_score(infos) if may_guess_verdicts else None
    if passing_score is not None:
        passed, failed = (tally.ones, tally.zeros) if passing_score else (tally.zeros, tally.ones)

    has_skipped_rows = any(shard.skipped_rows for shard in draft.shards)
    now = datetime.now(UTC)
    time = min(filter(None, (as_time(info.time) for info in infos)), default=None)
    suite = options.suite or _least(info.suite for info in infos)
    assumed = {
        "suite": not suite,
        "time": not time,
        "system": bool(list(shards_without_a_system(draft, options))),
        "verdict": passing_score is not None,
    }
    run = Run(
        id="",
        suite=suite or _common_stem({source.stem for source in sources}),
        format=draft.format,
        time=time or now,
        ingested_at=now,
        results=results,
        passed=passed,
        failed=failed,
        errors=tally.errors,
        unjudged=results - passed - failed - tally.errors,
        cases=sum(len(part.new_cases) for part in resolved),
        cells=_count_cells(resolved),
        partial=options.partial or _is_unfinished(infos) or has_skipped_rows,
        producer_id=_least(info.producer_id for info in infos),
        producer_version=_least(info.producer_version for info in infos),
        tags={**options.auto_tags, **_joined(info.tags for info in infos), **options.tags},
        warnings=tuple(dict.fromkeys([*warnings, *draft.notices])),
        lower_is_better=tuple(sorted({name for info in infos for name in info.lower_is_better})),
        fields=_joined(info.fields for info in infos),
        sources=tuple(SourceFile(source.name, source.hash) for source in sources),
        options=options.choices(),
        assumed=tuple(fact for fact, is_assumed in assumed.items() if is_assumed),
        origins=(),
        reader_version="+".join(sorted({shard.reader.version for shard in draft.shards})),
        systems=tuple(systems),
    )
    run = _masked(run)
    return StagedRun(evolve(run, id=_run_id(run, draft, options, infos)), resolved, passing_score)


def _may_guess_verdicts(draft: RunDraft) -> bool:
    if not Tally.total(part.tally for part in draft.parts).has_only_binary_scores:
        return False
    for number, shard in enumerate(draft.shards):
        results = partial(draft.measured, number)
        if shard.figures and contradicts_verdicts(shard, draft.tally(number), results):
            message = (
                "the results are unjudged: their scores are all 0 or 1, but reading those as "
                "failed and passed would contradict the producer's figures"
            )
            draft.warn(Notice("no-verdicts", message))
            return False
    return True


def _masked(run: Run) -> Run:
    return evolve(
        run,
        suite=mask_text(run.suite),
        producer_id=mask_name(run.producer_id),
        producer_version=mask(run.producer_version),
        tags=mask(run.tags),
        warnings=tuple(
            evolve(notice, message=mask_text(notice.message)) for notice in run.warnings
        ),
        lower_is_better=tuple(map(mask_name, run.lower_is_better)),
        fields={name: mask_text(path) for name, path in run.fields.items()},
        sources=tuple(evolve(source, name=mask_text(source.name)) for source in run.sources),
    )


def _run_id(run: Run, draft: RunDraft, options: Options, infos: Sequence[RunInfo]) -> str:
    """The producer's own ids say which evaluation this is. Without them, everything else must."""
    evidence: list[Any] = [str(sum(sum(p.id_digests) + p.content_digest for p in draft.parts))]
    if sum(len(part.id_digests) for part in draft.parts) == run.results:
        return digest(evidence)
    evidence += [
        sorted((system.name, system.fingerprint) for system in run.systems),
        None if "time" in run.assumed else run.time,
        (run.producer_id, run.producer_version, run.partial, run.lower_is_better),
        _joined([*(info.tags for info in infos), options.tags])
        if run.producer_id
        else (run.tags, run.suite),
    ]
    return digest(evidence)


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


def _joined(mappings: Iterable[Mapping[str, str]]) -> dict[str, str]:
    return {str(name): str(value) for mapping in mappings for name, value in mapping.items()}


def _common_stem(stems: set[str]) -> str:
    shared = os.path.commonprefix(list(stems)).rstrip("-_. 0123456789") if len(stems) > 1 else ""
    return shared or min(stems)


def _shard_warnings(draft: RunDraft) -> Iterator[Notice]:
    for number, shard in enumerate(draft.shards):
        for info in shard.infos:
            yield from info.notices
            if info.reported and not shard.skipped_rows:
                tally = draft.tally(number)
                if info.reported != (found := Totals(tally.passed, tally.failed, tally.errors)):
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
