"""Reads inputs into staged runs. Large files are split up, and small ones are batched."""

from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from itertools import chain, groupby
from pathlib import Path
from typing import TYPE_CHECKING

from attrs import evolve, frozen

from evalkit._errors import EvalkitError, InputError, Location, StoreError
from evalkit._options import DEFAULT_RESOLVER, Options
from evalkit._pipeline.commit import IngestReport, Loaded, Target, origin_of
from evalkit._pipeline.detect import Detector
from evalkit._pipeline.draft import RunDraft
from evalkit._pipeline.inputs import Group, scratch_folder, size_of
from evalkit._pipeline.parallel import Workers, in_order, is_large
from evalkit._pipeline.read import Shard, read_shards
from evalkit._pipeline.run import finish
from evalkit._pipeline.stage import stage
from evalkit._plugins.descriptors import Resolver
from evalkit._plugins.registry import Plugins
from evalkit._source import limits
from evalkit._source.source import Source
from evalkit._store import RunData
from evalkit._values import brief, counted

if TYPE_CHECKING:
    from concurrent.futures import Executor

_FILE_OVERHEAD = 1 << 17
"""Opening and resolving a file takes about as long as reading this many bytes."""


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
        """Load the groups in order. A large file that `target` already has is not read again."""
        for are_large, alike in groupby(groups, _is_large):
            tasks = list(_in_tasks(alike))
            if are_large or len(tasks) <= 2:  # then the workers share the spans of each file
                for group in chain.from_iterable(tasks):
                    yield self._load(group, workers, target if are_large else None)
            else:
                for loaded in chain.from_iterable(workers.map(self._load_each, tasks)):
                    for data in loaded.staged:  # the workers finish in any order
                        data.run = data.run.read_now()
                    yield loaded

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
        staged: list[RunData] = []
        for draft in self._drafts(found, workers, skipped):
            if draft.parts:
                staged.append(finish(draft, self.resolver, self.detector.options))
            else:  # every row was invalid
                skipped += filter(None, (shard.first_skipped for shard in draft.shards))
        sources = [shard.source for shard in found]
        for number, data in enumerate(staged):
            origin = origin_of(sources, number if len(staged) > 1 else None)
            data.run = evolve(data.run, origins=(origin,))
        return Loaded(staged=staged, skipped=skipped)

    def _drafts(
        self, found: Sequence[Shard], workers: Workers, skipped: list[InputError]
    ) -> Iterator[RunDraft]:
        """A draft for each run in a source, or one draft for all the shards of a merge."""
        options = self.detector.options
        stage_chunk = partial(stage, self.detector.scratch, self.resolver, options)
        draft, originals = RunDraft(), dict[str, Source]()
        for file in found:
            shards = read_shards(file, stage_chunk, options, workers)
            if options.merge:
                # Only reading a file shows its companions, and so whether it was given twice.
                shards = [(shard, list(parts)) for shard, parts in shards]
                original = originals.setdefault(origin_of([file.source]), file.source)
                if original is not file.source:
                    cause = f"it is a copy of {original.name}"
                    skipped.append(InputError(cause, location=Location(file.source.name)))
                    continue
            for shard, parts in shards:
                draft.add(shard, parts)
                if not options.merge:
                    yield draft
                    draft = RunDraft()
        yield draft

    def ingest_on(
        self, executor: "Executor", groups: Sequence[Group], target: Target
    ) -> Iterator[Loaded]:
        """As `load_all`, but the executor's workers load whole files, and commit them too."""
        from concurrent.futures import Future

        if not target.store.is_shared:
            raise StoreError(
                "this kind of store takes one writer at a time, so workers cannot write to it",
                location=Location(str(target.store)),
                hint="Ingest into a store that machines can share, then `evalkit copy` from it.",
            )
        _ = target.history  # list the store once, before `target` is sent to the workers

        def submit(task: Sequence[Group]) -> Future[list[Loaded]]:
            """Run a task on the executor, or here if its input is only in this process."""
            future: Future[list[Loaded]] = Future()
            try:
                if not any(i.file.is_relative_to(self.detector.scratch) for i in chain(*task)):
                    return executor.submit(self._ingest_each, task, target)
                future.set_result(self._ingest_each(task, target))
            except Exception as failure:  # such as a broken executor, which fails only this task
                future.set_exception(failure)
            return future

        tasks = list(_in_tasks(groups))
        for task, future in zip(tasks, in_order(submit, tasks, ahead=len(tasks)), strict=True):
            try:
                yield from future.result()
            except EvalkitError:  # a file's own errors are returned, not raised
                raise
            except Exception as failure:
                if len(task) == 1:
                    yield Loaded(errors=[_unfinished(task[0], failure)])
                    continue
                for group in task:  # one file may be to blame
                    yield from self.ingest_on(executor, [group], target)

    def _ingest_each(self, groups: Sequence[Group], target: Target) -> list[Loaded]:
        with scratch_folder() as scratch:
            loader = evolve(self, detector=evolve(self.detector, scratch=scratch))
            loaded = loader.load_all(groups, Workers(1), target)
            reports = [target.commit_all([one], keep_going=True) for one in loaded]
        return [Loaded(report.runs, report.skipped, report.errors) for report in reports]


def _is_large(group: Group) -> bool:
    return len(group) > 1 or is_large(group[0].file)


def _in_tasks(groups: Iterable[Group]) -> Iterator[list[Group]]:
    """Batch small files into tasks that are large enough to be worth sending to a worker."""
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


def _unfinished(group: Group, failure: BaseException) -> EvalkitError:
    cause = f"{type(failure).__name__}: {brief(str(failure), 200)}".removesuffix(": ")
    return EvalkitError(
        f"no worker finished this file ({cause})",
        location=Location(group[0].name),
        hint="Run the same command again: it adds only what is missing.",
    )


def reloaded(report: IngestReport, target: Target) -> IngestReport:
    """The report with each run as it ended up, since other workers may have added facts."""
    ids = {item.run.id for item in report.runs}
    stored = {run.id: run for run in target.stored(ids)}
    if unseen := ids.difference(stored):
        raise StoreError(
            f"the workers stored {counted(len(unseen), 'run')} that cannot be seen from here",
            location=Location(str(target.store)),
            hint="Every worker must reach the same store by this name.",
        )
    return evolve(report, runs=[evolve(item, run=stored[item.run.id]) for item in report.runs])
