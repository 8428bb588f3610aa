"""Takes inputs through the steps up to a staged run: large files by spans, small ones in groups."""

import tempfile
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from itertools import chain, groupby
from pathlib import Path

from attrs import evolve, frozen

from evalkit._errors import EvalkitError, InputError, Location
from evalkit._options import DEFAULT_RESOLVER, Options
from evalkit._pipeline.commit import Loaded, Target, origin_of
from evalkit._pipeline.detect import Detector
from evalkit._pipeline.draft import RunDraft
from evalkit._pipeline.inputs import Group, Readable, size_of
from evalkit._pipeline.parallel import Workers, is_large
from evalkit._pipeline.read import Shard, read_shards
from evalkit._pipeline.run import finish
from evalkit._pipeline.stage import stage
from evalkit._plugins.descriptors import Resolver
from evalkit._plugins.registry import Plugins
from evalkit._records import Notice
from evalkit._source import limits
from evalkit._source.source import Source
from evalkit._store import RunData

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
        self, groups: Sequence[Group], workers: Workers, target: Target | None = None
    ) -> Iterator[Loaded]:
        """What came of each group in turn. A large file that `target` has is not read again."""
        for are_large, alike in groupby(groups, _is_large):
            tasks = list(in_tasks(alike))
            if are_large or len(tasks) <= 2:  # then the workers share the spans of each file
                for group in chain.from_iterable(tasks):
                    yield self._load(group, workers, target if are_large else None)
            else:
                yield from chain.from_iterable(workers.map(self._load_each, tasks))

    def _load_each(self, groups: Sequence[Group]) -> list[Loaded]:
        return [self._load(group, Workers(1), None) for group in groups]

    def _load(self, group: Group, workers: Workers, target: Target | None) -> Loaded:
        try:
            if target and (known := target.unchanged(group, self.detector)):
                return Loaded(runs=[known])
            return self._read(group, workers)
        except EvalkitError as error:
            return Loaded(errors=[error])
        except OSError as error:
            folder = self.detector.scratch.parent
            cause = f"cannot write temporary files in {folder}: {error.strerror or error}"
            hint = "Make room there, or point TMPDIR at a larger disk."
            return Loaded(errors=[EvalkitError(cause, location=Location(group[0].name), hint=hint)])

    def _read(self, group: Group, workers: Workers) -> Loaded:
        found, skipped = self.detector.detect(group)
        loaded = Loaded(skipped=skipped)
        for draft in self._drafts(found, workers):
            loaded.skipped += draft.skipped
            if draft.parts:
                loaded.staged.append(finish(draft, self.resolver, self.detector.options))
        sources, has_several = [shard.source for shard in found], len(loaded.staged) > 1
        for number, data in enumerate(loaded.staged):
            origin = origin_of(sources, number if has_several else None)
            data.run = evolve(data.run, origins=(origin,))
        return loaded

    def _drafts(self, found: Sequence[Shard], workers: Workers) -> Iterator[RunDraft]:
        """One for each run in a source, or one for all the shards of a merge."""
        options = self.detector.options
        stage_chunk = partial(stage, self.detector.scratch, self.resolver, options)
        read = partial(read_shards, map_spans=workers.map_spans, skip_invalid=options.skip_invalid)
        if not options.merge:
            yield from (RunDraft([shard]) for file in found for shard in read(file, stage_chunk))
            return
        merged, originals = RunDraft(), dict[str, Source]()
        for file in found:
            # Only reading a file shows its companions, and so whether it was given twice.
            shards = [(shard, list(parts)) for shard, parts in read(file, stage_chunk)]
            original = originals.setdefault(origin_of([file.source]), file.source)
            if original is file.source:
                merged.extend(shards)
            else:
                cause = f"it is a copy of {original.name}"
                merged.copies.append(InputError(cause, location=Location(file.source.name)))
        yield merged


def _is_large(group: Group) -> bool:
    return len(group) > 1 or is_large(group[0].file)


def in_tasks(groups: Iterable[Group]) -> Iterator[list[Group]]:
    """Enough small files at a time to be worth sending to a worker."""
    task: list[Group] = []
    size = 0
    for group in groups:
        task.append(group)
        size += size_of(group) + _FILE_OVERHEAD
        if size > limits.LARGE_FILE // 3:
            yield task
            task, size = [], 0
    if task:
        yield task
