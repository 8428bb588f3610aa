"""Gathers a reader's records into drafts, and each draft into a run."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from itertools import groupby
from pathlib import Path
from typing import Any

from evalkit._errors import InputError, RowError
from evalkit._options import Options
from evalkit._pipeline.assembly import assemble
from evalkit._pipeline.conversion import Converted, converter
from evalkit._pipeline.draft import RunDraft
from evalkit._pipeline.reading import is_fatal, located, no_results, records
from evalkit._pipeline.resolution import identify_cases
from evalkit._pipeline.staged_run import StagedRun
from evalkit._pipeline.staging import Staged, Stager
from evalkit._pipeline.workers import Workers
from evalkit._plugins.descriptors import Columns, Reader, Resolver, Rows
from evalkit._records import Notice, Result, RunInfo
from evalkit._source import limits
from evalkit._source.source import Source
from evalkit._source.unpacking import holds_more_than

_MOST_RESULTS_IN_PART = 4096


class Gathering:
    """The runs of one source, or the one run of a merge. `advance` is told of bytes read."""

    def __init__(
        self,
        resolver: Resolver,
        options: Options,
        scratch: Path,
        workers: Workers,
        advance: Callable[[int], None],
    ) -> None:
        self._resolver, self._options = resolver, options
        self._workers, self._advance = workers, advance
        self._stager = Stager(scratch, partial(identify_cases, resolver), options.ignore_vars)
        self._draft = RunDraft()
        self._runs: list[StagedRun] = []
        self.lost_runs: list[InputError] = []
        """For each run whose every row was skipped as invalid, the first fault."""

    def read(self, source: Source, reader: Reader, notices: Sequence[Notice]) -> None:
        if any(_is_copy(source, shard.source) for shard in self._draft.shards):
            return
        parts_before = len(self._draft.parts)
        self._draft.begin_shard(source, reader.name).infos.append(RunInfo(notices=tuple(notices)))
        try:
            for are_results, group in groupby(records(source, reader), _is_result):
                for item in _in_parts(group) if are_results else group:
                    self._take(item, source, reader)
        except RowError as fault:
            raise located(fault, source, reader) from None
        if not self._runs and len(self._draft.parts) == parts_before:
            raise self._draft.shards[-1].first_skipped or no_results(source.name)

    def finish(self) -> list[StagedRun]:
        self._end_run(alone=not self._runs)
        return self._runs

    def _take(self, item: object, source: Source, reader: Reader) -> None:
        if isinstance(item, Converted):
            self._keep(self._stager.stage(item), source, reader)
        elif isinstance(item, Rows | Columns):
            self._take_rows(item, source, reader)
        elif isinstance(item, RowError):
            self._keep(Staged(None, [item], None), source, reader)
        elif isinstance(item, RunInfo):
            self._draft.shards[-1].infos.append(item)
        else:
            if not self._options.merge:
                self._end_run(alone=False)
            self._draft.begin_shard(source, reader.name)

    def _take_rows(self, rows: Rows | Columns, source: Source, reader: Reader) -> None:
        holder, done = rows.source or source, 0
        convert = converter(rows, skip_invalid=self._options.skip_invalid)
        task = partial(self._stager.stage_span, convert)
        is_large = holds_more_than(limits.LARGE_FILE, holder.path)
        for staged in self._workers.map(task, rows.spans, worthwhile=is_large):
            self._keep(staged, holder, reader)
            _ = source.hash  # computed now, while the workers are busy
            if is_large and holder is source and isinstance(staged.reached, int):
                reached = staged.reached * source.size // source.path.stat().st_size
                self._advance(reached - done)
                done = reached

    def _keep(self, staged: Staged, holder: Source, reader: Reader) -> None:
        if staged.faults:
            first, shard = staged.faults[0], self._draft.shards[-1]
            if is_fatal(first, skip_invalid=self._options.skip_invalid):
                raise located(first, holder, reader)
            shard.skipped_rows += len(staged.faults)
            shard.first_skipped = shard.first_skipped or holder.error(first)
        if staged.part:
            self._draft.add(staged.part, holder)

    def _end_run(self, *, alone: bool) -> None:
        draft, self._draft = self._draft, RunDraft()
        if draft.parts:
            self._runs.append(assemble(draft, self._resolver, self._options, alone=alone))
        else:
            self.lost_runs += filter(None, (shard.first_skipped for shard in draft.shards))


def _is_copy(source: Source, other: Source) -> bool:
    """Whether a shard was given twice. Equal files are of two runs if their companions differ."""
    if source.hash != other.hash:
        return False
    namesakes = [source.companion(file.file_name) for file in other.companions]
    known = {file.hash for file in other.companions}
    return all(file.hash in known for file in (*source.companions, *namesakes) if file)


def _is_result(record: object) -> bool:
    return isinstance(record, Result)


def _in_parts(results: Iterable[Any]) -> Iterator[Converted]:
    part: list[Result] = []
    size = 0
    for result in results:
        part.append(result)
        size += sum(len(t) for t in (result.output, result.prompt) if isinstance(t, str))
        if len(part) >= _MOST_RESULTS_IN_PART or size > limits.SPAN_BYTES:
            yield Converted.of(part, [None] * len(part))
            part, size = [], 0
    if part:
        yield Converted.of(part, [None] * len(part))
