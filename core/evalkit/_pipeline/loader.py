"""From sources to staged runs."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from itertools import groupby
from pathlib import Path
from typing import NamedTuple

from attrs import evolve

from evalkit._errors import EvalkitError, InputError, Location, RowError, UnclaimedError
from evalkit._options import DEFAULT_RESOLVER, Options
from evalkit._pipeline.assembly import assemble, origin_of
from evalkit._pipeline.conversion import Converted, converter
from evalkit._pipeline.detection import candidates, detect, is_skipped
from evalkit._pipeline.draft import RunDraft, Shard
from evalkit._pipeline.inputs import Input
from evalkit._pipeline.reading import is_fatal, located, no_results, records
from evalkit._pipeline.recording import Ingested
from evalkit._pipeline.resolution import identify_cases
from evalkit._pipeline.staged_run import StagedRun
from evalkit._pipeline.staging import Staged, Stager
from evalkit._pipeline.workers import Workers
from evalkit._plugins.descriptors import Columns, Reader, Resolver, Rows
from evalkit._plugins.registry import Plugins
from evalkit._records import Result, RunInfo
from evalkit._runs import Run
from evalkit._source import limits
from evalkit._source.source import Source
from evalkit._source.unpacking import holds_more_than

LARGE_FILE = 8 * limits.MIB
"""Past this size, a file repays starting workers and asking the store whether it has it."""
_MOST_RESULTS_IN_PART = 4096


class Loaded(NamedTuple):
    """What came of one file, or of all the shards of a merge."""

    runs: Sequence[StagedRun] = ()
    known: Ingested | None = None
    """The stored run that came from the very same bytes, which were therefore not read."""
    unclaimed: Sequence[InputError] = ()
    error: EvalkitError | None = None


class Loader(NamedTuple):
    readers: Sequence[Reader]
    resolver: Resolver
    options: Options
    scratch: Path

    @classmethod
    def using(cls, plugins: Plugins, options: Options, scratch: Path) -> "Loader":
        resolver = plugins.get(Resolver, options.resolver)
        if resolver.identify_systems is None:
            default = plugins.get(Resolver, DEFAULT_RESOLVER)
            resolver = evolve(resolver, identify_systems=default.identify_systems)
        return cls(candidates(plugins, options), resolver, options, scratch)

    def load(
        self,
        inputs: Sequence[Input],
        workers: Workers | None = None,
        advance: Callable[[int], None] = lambda _: None,
        stored: Mapping[str, Run] | None = None,
    ) -> Loaded:
        """Read one file, or the shards of one run.

        `advance` is told of each stretch of bytes read. `stored` holds runs by their origins.
        """
        unclaimed: list[InputError] = []
        try:
            sources = [(item.open(self.scratch, self.options), item) for item in inputs]
            if stored and (known := self._known([source for source, _ in sources], stored)):
                return Loaded(known=Ingested(known, "exists", inputs[0].name))
            runs = list(self._runs(sources, unclaimed, workers or Workers(1), advance))
        except EvalkitError as error:
            return Loaded(unclaimed=unclaimed, error=error)
        except OSError as error:
            cause = f"cannot stage the run in {self.scratch.parent}: {error.strerror or error}"
            hint = "Make room there, or point TMPDIR at a larger disk."
            return Loaded(error=EvalkitError(cause, location=Location(inputs[0].name), hint=hint))
        return Loaded(runs, unclaimed=unclaimed)

    def load_each(self, inputs: Sequence[Input], workers: Workers | None = None) -> list[Loaded]:
        return [self.load([item], workers) for item in inputs]

    def _known(self, sources: Sequence[Source], stored: Mapping[str, Run]) -> Run | None:
        for named_by_file in (False,) if self.options.system else (False, True):
            run = stored.get(origin_of(sources, self.options, named_by_file=named_by_file))
            if run and run.options == self.options.choices() and not run.partial:
                return run if self.options.format in (None, run.format) else None
        return None

    def _runs(
        self,
        sources: Sequence[tuple[Source, Input]],
        unclaimed: list[InputError],
        workers: Workers,
        advance: Callable[[int], None],
    ) -> Iterator[StagedRun]:
        draft, alone, forced = RunDraft(), True, bool(self.options.format)
        for source, found in sources:
            try:
                reader, notices = detect(source, found, self.readers, forced=forced)
            except UnclaimedError as error:
                if not is_skipped(found, error):
                    raise
                unclaimed.append(error)
                continue
            if any(_is_copy(source, other.source) for other in draft.shards):
                continue  # a shard that was given twice
            shard, done = draft.begin_shard(source, reader.name), 0
            shard.infos.append(RunInfo(notices=tuple(notices)))
            for item in self._staged(source, reader, workers):
                if isinstance(item, Staged):
                    self._keep(item, draft, shard, reader)
                    _ = source.hash  # computed now, while the workers are busy
                    if isinstance(item.reached, int) and item.companion in (None, source):
                        reached = item.reached * source.size // source.path.stat().st_size
                        advance(reached - done)
                        done = reached
                elif isinstance(item, RunInfo):
                    shard.infos.append(item)
                else:
                    if not self.options.merge:
                        if draft.parts:
                            yield assemble(draft, self.resolver, self.options, alone=False)
                        elif shard.first_skipped:  # no run is left to carry the warning
                            unclaimed.append(shard.first_skipped)
                        draft, alone = RunDraft(), alone and not draft.parts
                    shard = draft.begin_shard(source, reader.name)
            if alone and not any(s.tally for s in draft.shards if s.source is source):
                raise shard.first_skipped or no_results(source.name)
        if draft.parts:
            yield assemble(draft, self.resolver, self.options, alone=alone)

    def _staged(self, source: Source, reader: Reader, workers: Workers) -> Iterator[object]:
        """The reader's records, with all results staged."""
        identify = partial(identify_cases, self.resolver)
        stager = Stager(self.scratch, identify, self.options.ignore_vars)
        try:
            for are_results, group in groupby(records(source, reader), _is_result):
                if are_results:
                    for results in _in_parts(group):  # type: ignore[arg-type]
                        yield stager.stage(Converted.of(results, [None] * len(results)))
                    continue
                for record in group:
                    if isinstance(record, Rows | Columns):
                        is_large = holds_more_than(LARGE_FILE, (record.source or source).path)
                        convert = converter(record, skip_invalid=self.options.skip_invalid)
                        task = partial(stager.stage_span, convert)
                        for staged in workers.map(task, record.spans, worthwhile=is_large):
                            yield staged._replace(companion=record.source)
                    else:
                        yield (
                            Staged(None, [record], None) if isinstance(record, RowError) else record
                        )
        except RowError as fault:
            raise located(fault, source, reader) from None

    def _keep(self, staged: Staged, draft: RunDraft, shard: Shard, reader: Reader) -> None:
        source = staged.companion or shard.source
        if staged.faults:
            first = staged.faults[0]
            if is_fatal(first, skip_invalid=self.options.skip_invalid):
                raise located(first, source, reader)
            shard.skipped_rows += len(staged.faults)
            shard.first_skipped = shard.first_skipped or source.error(first)
        if staged.part:
            draft.add(staged.part, source)


def _is_copy(source: Source, other: Source) -> bool:
    """Equal files are of different runs if their companions differ."""
    if source.hash != other.hash:
        return False
    namesakes = [source.companion(file.file_name) for file in other.companions]
    known = {file.hash for file in other.companions}
    return all(file.hash in known for file in (*source.companions, *namesakes) if file)


def _is_result(record: object) -> bool:
    return isinstance(record, Result)


def _in_parts(results: Iterator[Result]) -> Iterator[list[Result]]:
    part: list[Result] = []
    size = 0
    for result in results:
        part.append(result)
        size += sum(len(t) for t in (result.output, result.prompt) if isinstance(t, str))
        if len(part) >= _MOST_RESULTS_IN_PART or size > limits.SPAN_BYTES:
            yield part
            part, size = [], 0
    if part:
        yield part
