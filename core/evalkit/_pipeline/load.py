"""Takes inputs through the steps up to a staged run: large files by spans, small ones in groups."""

import tempfile
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from itertools import chain, groupby
from pathlib import Path

from attrs import define, evolve, frozen

from evalkit._errors import EvalkitError, InputError, Location
from evalkit._options import DEFAULT_RESOLVER, Options
from evalkit._pipeline.commit import Ingested, IngestReport, Target, origin_of
from evalkit._pipeline.detect import Detector
from evalkit._pipeline.draft import RunDraft
from evalkit._pipeline.inputs import Input, Readable
from evalkit._pipeline.parallel import Workers, is_large
from evalkit._pipeline.part import Part
from evalkit._pipeline.read import Shard, read_shards
from evalkit._pipeline.run import finish
from evalkit._pipeline.stage import stage
from evalkit._plugins.descriptors import Resolver
from evalkit._plugins.registry import Plugins
from evalkit._records import Notice
from evalkit._source import limits
from evalkit._source.source import Source
from evalkit._store import RunData

Progress = Callable[[int, int], None]
"""Is told the bytes read so far and the bytes in all."""
Group = Sequence[Input]
"""What is read together: one input, or all the shards of a merge."""
_Parts = Iterable[tuple[Part, Source]]

_FILE_OVERHEAD = 1 << 17
"""Opening and resolving a file takes about as long as reading this many bytes."""


@contextmanager
def load(
    paths: Readable,
    options: Options | None = None,
    *,
    jobs: int = 1,
    plugins: Plugins | None = None,
) -> Iterator[list[RunData]]:
    """Read and resolve runs without storing them. Their tables last until the block ends."""
    with tempfile.TemporaryDirectory(prefix="evalkit-") as scratch:
        loader = Loader.using(plugins or Plugins(), options, Path(scratch))
        runs: list[RunData] = []
        skipped: list[InputError] = []
        with Workers(jobs, scratch) as workers:
            for loaded in loader.load_all(loader.detector.groups(paths), workers):
                if loaded.errors:
                    raise loaded.errors[0]
                runs += loaded.staged
                skipped += loaded.skipped
        warnings = [
            Notice("skipped-file", f"skipped {error.location}: {error.message}")
            for error in skipped
            if error.code != "part-of-another"
        ]
        for data in runs[:1]:  # there is no report to list them in
            data.run = evolve(data.run, warnings=(*data.run.warnings, *warnings))
        yield runs


@define
class Loaded(IngestReport):
    """What came of one group. `runs` has any that was known without being read."""

    staged: Sequence[RunData] = ()


@frozen
class Loader:
    detector: Detector
    resolver: Resolver

    @classmethod
    def using(cls, plugins: Plugins, options: Options | None, scratch: Path) -> "Loader":
        detector = Detector.using(plugins, options, scratch)
        resolver = plugins.get(Resolver, detector.options.resolver)
        if resolver.identify_systems is None:
            default = plugins.get(Resolver, DEFAULT_RESOLVER)
            resolver = evolve(resolver, identify_systems=default.identify_systems)
        return cls(detector, resolver)

    def load_all(
        self,
        groups: Sequence[Group],
        workers: Workers,
        progress: Progress = lambda *_: None,
        target: Target | None = None,
    ) -> Iterator[Loaded]:
        """What came of each group in turn. A large file that `target` has is not read again."""
        done, total = 0, size_of(groups)

        def advance(read: int) -> None:
            progress(done + read, total)

        for are_large, alike in groupby(groups, _is_large):
            tasks = list(in_tasks(alike))
            if are_large or len(tasks) <= 2:  # then the workers share the spans of each file
                for group in chain.from_iterable(tasks):
                    yield self._load(group, workers, advance, target if are_large else None)
                    progress(done := done + size_of([group]), total)
            else:
                for task, loaded in zip(tasks, workers.map(self._load_each, tasks), strict=True):
                    yield from loaded
                    progress(done := done + size_of(task), total)

    def _load_each(self, groups: Sequence[Group]) -> list[Loaded]:
        return [self._load(group, Workers(1), lambda _: None, None) for group in groups]

    def _load(
        self, group: Group, workers: Workers, advance: Callable[[int], None], target: Target | None
    ) -> Loaded:
        options, scratch = self.detector.options, self.detector.scratch
        first, skipped, runs = group[0], list[InputError](), []
        try:
            if target and len(group) == 1:
                source = first.open(scratch, options)
                if known := target.unchanged(source, options, self.detector.readers):
                    return Loaded(runs=[Ingested(known, "exists", first.name)])
            found, skipped = self.detector.detect(group)
            for draft in self._drafts(found, workers, advance, skipped):
                if draft.parts:
                    runs.append(finish(draft, self.resolver, options))
                else:  # every row was skipped as invalid
                    skipped += filter(None, (shard.first_skipped for shard in draft.shards))
            sources = [shard.source for shard in found]
            for number, data in enumerate(runs):
                origin = origin_of(sources, number if len(runs) > 1 else None)
                data.run = evolve(data.run, origins=(origin,))
        except EvalkitError as error:
            return Loaded(skipped=skipped, errors=[error])
        except OSError as error:
            cause = f"cannot write temporary files in {scratch.parent}: {error.strerror or error}"
            hint = "Make room there, or point TMPDIR at a larger disk."
            return Loaded(errors=[EvalkitError(cause, location=Location(first.name), hint=hint)])
        return Loaded(skipped=skipped, staged=runs)

    def _drafts(
        self,
        found: Sequence[Shard],
        workers: Workers,
        advance: Callable[[int], None],
        skipped: list[InputError],
    ) -> Iterator[RunDraft]:
        """One for each run in a source, or one for all the shards of a merge."""
        options, merged, read = self.detector.options, RunDraft(), 0
        first_with: dict[str, Source] = {}
        stage_chunk = partial(stage, self.detector.scratch, self.resolver, options)

        def reported(parts: _Parts, source: Source) -> _Parts:
            for part, holder in parts:
                yield part, holder
                if holder is source and isinstance(part.last_place, int) and source.size:
                    share = min(1, part.last_place / source.path.stat().st_size)
                    advance(read + int(share * source.size))

        for detected in found:
            source = detected.source
            shards = read_shards(
                detected, stage_chunk, workers.map_spans, skip_invalid=options.skip_invalid
            )
            if not options.merge:
                for shard, parts in shards:
                    draft = RunDraft()
                    draft.add(shard, reported(parts, source))
                    yield draft
                continue
            # Only reading a shard shows its companions, and so whether it was given twice.
            whole = [(shard, list(reported(parts, source))) for shard, parts in shards]
            original = first_with.setdefault(origin_of([source]), source)
            if original is source:
                for shard, staged in whole:
                    merged.add(shard, staged)
            else:
                cause = f"it is a copy of {original.name}"
                skipped.append(InputError(cause, location=Location(source.name)))
            read += source.size
        yield merged


def _is_large(group: Group) -> bool:
    return len(group) > 1 or is_large(group[0].file)


def size_of(groups: Iterable[Group]) -> int:
    return sum(item.size for group in groups for item in group)


def in_tasks(groups: Iterable[Group]) -> Iterator[list[Group]]:
    """Enough small files at a time to be worth sending to a worker."""
    task: list[Group] = []
    size = 0
    for group in groups:
        task.append(group)
        size += size_of([group]) + _FILE_OVERHEAD
        if size > limits.LARGE_FILE // 3:
            yield task
            task, size = [], 0
    if task:
        yield task
