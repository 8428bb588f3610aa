"""Finishes a draft: the run's totals, warnings and id, and its tables."""

import os
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from datetime import UTC, datetime, timedelta
from functools import partial
from typing import Any

from arro3.core import Array
from attrs import define, evolve

from evalkit import _tables as tables
from evalkit._digest import digest
from evalkit._figures.means import Measured, contradict_pass_rate
from evalkit._options import Options
from evalkit._pipeline import resolve
from evalkit._pipeline.convert import Tally
from evalkit._pipeline.draft import Part, RunDraft
from evalkit._pipeline.figures import figures_of_shards, figures_of_systems
from evalkit._pipeline.read import Shard
from evalkit._plugins.descriptors import Resolver
from evalkit._records import OUTCOME_OF_VERDICT, Notice, RunInfo, Totals
from evalkit._runs import Run, SourceFile
from evalkit._secrets.records import mask_header
from evalkit._store import RunData
from evalkit._stored_form import describe
from evalkit._values import as_time, counted

_NO_VERDICTS = Notice(
    "no-verdicts",
    "scores of 0 and 1 are not treated as fail and pass, because the producer's figures disagree",
)


@define
class StagedRun(RunData):
    """A resolved run on disk, which streams its tables with the final references in place."""

    run: Run
    parts: Sequence[Part]
    case_rows: Sequence[tuple[Part, list[int]]]
    """The rows of each part's cases that stand for a case of the run."""
    cases: resolve.Cases
    system_names: Mapping[int, str]
    passing_score: int | None
    """The score that counts as a pass, in a run whose scores are its only verdicts."""
    id_in_format_1: str | None

    def batches(self, table: tables.Table) -> Iterator[tables.Batch]:
        if table == "results":
            start = 0
            for part in filter(len, self.parts):
                yield self._results(part, start)
                start += len(part)
        elif table == "cases":
            yield from (self._cases(part, rows) for part, rows in self.case_rows)
        else:
            yield tables.run_batch(table, [self.run])

    def sizes(self, table: tables.Table) -> list[tuple[int, int]]:
        if table == "cases":
            return [(len(rows), part.widest[table]) for part, rows in self.case_rows]
        if table == "results":
            return [(len(part), part.widest[table]) for part in self.parts]
        return []

    def discard(self) -> None:
        for part in self.parts:
            part.discard()

    def _results(self, part: Part, start: int) -> tables.Batch:
        staged = part.read("results", part.kept)
        columns = tables.columns_by_name(staged)
        case_ids = list(map(self.cases.ids.__getitem__, part.sightings))
        names = list(map(self.system_names.get, part.system_numbers))
        columns["run_id"] = [self.run.id] * len(part)
        columns["position"] = range(start, start + len(part))
        columns["case_id"] = tables.column(case_ids, tables.TEXT).take(Array(part.row_cases))
        columns["system"] = tables.column(names, tables.TEXT).take(Array(part.row_systems))
        if self.passing_score is not None:
            scores, outcomes = staged["score"].to_pylist(), staged["outcome"].to_pylist()
            columns["passed"] = [s if s is None else s == self.passing_score for s in scores]
            columns["outcome"] = [
                outcome if passed is None else OUTCOME_OF_VERDICT[passed]
                for passed, outcome in zip(columns["passed"], outcomes, strict=True)
            ]
        return tables.batch(tables.SCHEMAS["results"], columns)

    def _cases(self, part: Part, rows: list[int]) -> tables.Batch:
        sightings = [part.sightings[row] for row in rows]
        ids = list(map(self.cases.identities.__getitem__, sightings))
        if self.cases.ignoring_more_vars.isdisjoint(sightings):
            described = part.read("cases", rows)
        else:
            described = describe(*part.original_cases(rows), ids)
        columns = tables.columns_by_name(described)
        columns["key"], columns["basis"], columns["variant"], _ = zip(*ids, strict=True)
        columns["run_id"] = [self.run.id] * len(rows)
        columns["id"] = list(map(self.cases.ids.__getitem__, sightings))
        return tables.batch(tables.SCHEMAS["cases"], columns)


def finish(draft: RunDraft, resolver: Resolver, options: Options) -> StagedRun:
    # These come first, since a producer counts its repeated rows too.
    draft.notices += _shard_warnings(draft)
    draft.notices += _hide_var_warnings(draft, options.hide_vars)
    pieces = figures_of_shards(draft)
    passing = passing_score(dict(enumerate(draft.shards)), draft.measured)
    given = Tally.total(shard.tally for shard in draft.shards)
    if passing is None and given.looks_like_verdicts:
        draft.warn(_NO_VERDICTS)

    tally = given - draft.drop_repeats()
    if dropped := given.results - tally.results:
        message = f"{counted(dropped, 'row')} repeated another row's id, and each id counts once"
        draft.warn(Notice("repeated-rows", message))
    passed, failed = tally.passed, tally.failed
    if passing is not None:
        passed, failed = (tally.ones, tally.zeros) if passing else (tally.zeros, tally.ones)

    systems, system_names = resolve.resolve_systems(draft, resolver, options)
    cases = resolve.resolve_cases(draft, resolver)
    draft.notices += _merge_warnings(draft, cases.ids, system_names)

    sources = list(dict.fromkeys(shard.source for shard in draft.shards))
    infos = [info for shard in draft.shards for info in shard.infos]
    figures = figures_of_systems(draft, pieces, system_names)
    now = datetime.now(UTC)
    time = min(filter(None, (as_time(info.time) for info in infos)), default=None)
    suite = options.suite or _first_sorted(info.suite for info in infos)
    lower_is_better = sorted({name for info in infos for name in info.lower_is_better})
    has_skipped_rows = any(shard.skipped_rows for shard in draft.shards)
    assumed = {
        "suite": not suite,
        "time": not time,
        "system": bool(resolve.shards_without_a_system(draft, options)),
        "verdict": passing is not None,
    }
    run = Run(
        id="",
        suite=suite or _common_stem({source.stem for source in sources}),
        format=draft.format,
        time=time or now,
        ingested_at=now,
        results=tally.results,
        passed=passed,
        failed=failed,
        errors=tally.errors,
        unjudged=tally.results - passed - failed - tally.errors,
        cases=len(cases.representatives),
        cells=_count_cells(draft, cases.ids, system_names),
        partial=options.partial or _is_unfinished(infos) or has_skipped_rows,
        producer_id=_first_sorted(info.producer_id for info in infos),
        producer_version=_first_sorted(info.producer_version for info in infos),
        tags=_joined([options.auto_tags, *(info.tags for info in infos), options.tags]),
        warnings=tuple(dict.fromkeys(draft.notices)),
        lower_is_better=tuple(lower_is_better),
        fields=_fields(infos),
        sources=tuple(SourceFile(source.name, source.hash) for source in sources),
        options=options.choices(),
        assumed=tuple(fact for fact, is_assumed in assumed.items() if is_assumed),
        origins=(),
        reader_version="+".join(sorted({shard.reader.version for shard in draft.shards})),
        systems=tuple(evolve(system, figures=figures.get(system.name, {})) for system in systems),
    )
    has_row_ids = options.trusts_row_ids and all(all(part.id_digests) for part in draft.parts)
    checksum = str(sum(sum(part.content_digests) for part in draft.parts))
    run_id = digest([checksum] if has_row_ids else [checksum, *_facts_for_id(run, options, infos)])
    run = evolve(mask_header(run), id=run_id)
    old_id = digest([str(sum(sum(p.id_digests) for p in draft.parts))]) if has_row_ids else None
    case_rows = list(draft.first_seen(cases.representatives))
    return StagedRun(run, draft.parts, case_rows, cases, system_names, passing, old_id)


def passing_score(
    shards: Mapping[int, Shard], measured: Callable[[int], Iterable[Measured]]
) -> int | None:
    """Which of 0 and 1 passes, in a run whose only verdicts are such scores. Otherwise None."""
    if not Tally.total(shard.tally for shard in shards.values()).looks_like_verdicts:
        return None
    for number, shard in shards.items():
        if shard.is_whole and shard.tally.scores:
            rate = shard.tally.ones / shard.tally.scores
            if contradict_pass_rate(shard.figures, partial(measured, number), rate):
                return None
    infos = (info for shard in shards.values() for info in shard.infos)
    return 0 if any("score" in info.lower_is_better for info in infos) else 1


def _facts_for_id(run: Run, options: Options, infos: Sequence[RunInfo]) -> list[Any]:
    """What tells apart runs with equal rows, where the rows have no ids of their own."""
    figures = [(s.name, name, f.value) for s in run.systems for name, f in s.figures.items()]
    own_tags = _joined([*(info.tags for info in infos), options.tags])
    return [
        sorted((system.name, system.fingerprint) for system in run.systems),
        sorted((system, name, f"{value:.9g}") for system, name, value in figures),
        None if "time" in run.assumed else run.time,
        (run.producer_id, run.producer_version, run.partial, run.lower_is_better),
        own_tags if run.producer_id else (run.tags, run.suite),
    ]


def _is_unfinished(infos: Sequence[RunInfo]) -> bool:
    finished = {info.job_id for info in infos if info.job_id and not info.partial}
    return any(info.partial and info.job_id not in finished for info in infos)


def _count_cells(draft: RunDraft, case_ids: Sequence[str], names: Mapping[int, str]) -> int:
    systems_of_case = dict.fromkeys(case_ids, 0)
    for case_id, systems in zip(case_ids, draft.systems_seen(), strict=True):
        systems_of_case[case_id] |= systems
    return sum(
        cases * len({name for number, name in names.items() if systems >> number & 1})
        for systems, cases in Counter(systems_of_case.values()).items()
    )


def _first_sorted(values: Iterable[str | None]) -> str | None:
    """The least of the shards' values, so that the choice does not depend on their order."""
    return min(filter(None, values), default=None)


def _joined(mappings: Iterable[Mapping[str, str]]) -> dict[str, str]:
    return {str(name): str(value) for mapping in mappings for name, value in mapping.items()}


def _fields(infos: Sequence[RunInfo]) -> dict[str, str]:
    """The shards' field mappings, merged. `score` lists every shard's field, for comparisons."""
    scores = {str(info.fields["score"]) for info in infos if "score" in info.fields}
    all_scores = {"score": ",".join(sorted(scores - {""}))} if scores else {}
    return _joined(info.fields for info in infos) | all_scores


def _common_stem(stems: set[str]) -> str:
    shared = os.path.commonprefix(list(stems)).rstrip("-_. 0123456789") if len(stems) > 1 else ""
    return shared or min(stems)


def _shard_warnings(draft: RunDraft) -> Iterator[Notice]:
    for shard in draft.shards:
        found = Totals(shard.tally.passed, shard.tally.failed, shard.tally.errors)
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


def _merge_warnings(
    draft: RunDraft, case_ids: Sequence[str], names: Mapping[int, str]
) -> Iterator[Notice]:
    """Warn if the shards look like separate runs, since merging those hides the newest."""
    times = [t for shard in draft.shards for info in shard.infos if (t := as_time(info.time))]
    if len(draft.shards) > 1 and times and max(times) - min(times) > timedelta(hours=1):
        shards: dict[tuple[str, str], int] = {}
        for sighting, system in draft.cells():
            shard = draft.sightings[sighting].source
            if shards.setdefault((case_ids[sighting], names[system]), shard) != shard:
                when = f"{min(times):%Y-%m-%d %H:%M} to {max(times):%Y-%m-%d %H:%M}"
                cause = f"files from {when} repeat the same cases, which count as trials of one run"
                yield Notice("merged-runs", f"{cause}; to judge the newest run, name it alone")
                return


def _hide_var_warnings(draft: RunDraft, names: Sequence[str]) -> Iterator[Notice]:
    hidden = {str(name).lower() for part in draft.parts for name in part.hidden_vars}
    for name in names:
        if name.lower() not in hidden:
            message = f"no case has a var {name!r}, so nothing was hidden for it"
            yield Notice("nothing-hidden", message)


def _why_totals_differ(theirs: Totals, ours: Totals) -> str:
    reported, found = (t.passed + t.failed + t.errors for t in (theirs, ours))
    if reported != found:
        why = f"its summary counts {counted(reported, 'result')}, but the file holds {found:,}"
    elif theirs.passed == ours.passed and theirs.errors < ours.errors:
        why = f"it counts {counted(ours.errors - theirs.errors, 'ungraded result')} as failed"
    else:
        why = "its summary does not agree with its rows, and evalkit counts the rows"
    return (
        f"the producer reports {theirs.passed:,} passed, {theirs.failed:,} failed "
        f"and {counted(theirs.errors, 'error')}: {why}"
    )
