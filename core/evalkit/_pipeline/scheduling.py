"""Spreads the inputs over the workers: a large file by spans, small files a few at a time."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import groupby

from attrs import define

from evalkit._pipeline.inputs import Input
from evalkit._pipeline.loader import Loaded, Loader
from evalkit._pipeline.recording import by_origin
from evalkit._pipeline.workers import Workers
from evalkit._source.limits import LARGE_FILE
from evalkit._source.unpacking import holds_more_than
from evalkit._store import Store

Progress = Callable[[int, int], None]
"""Is told the bytes read so far and the bytes in all."""

_FILE_OVERHEAD = 1 << 17
"""Opening and resolving a file takes about as long as reading this many bytes."""


@define
class _Meter:
    report: Progress
    total: int
    done: int = 0
    read_ahead: int = 0

    def advance(self, size: int) -> None:
        self.read_ahead += size
        self.report(self.done + self.read_ahead, self.total)

    def finish(self, inputs: Sequence[Input]) -> None:
        self.done, self.read_ahead = self.done + sum(item.size for item in inputs), 0
        self.report(self.done, self.total)


def load_all(
    loader: Loader, inputs: list[Input], workers: Workers, progress: Progress, store: Store | None
) -> Iterator[Loaded]:
    """What came of each file in turn, or of all of them in a merge."""
    meter = _Meter(progress, sum(item.size for item in inputs))
    if loader.options.merge and inputs:
        yield loader.load(inputs, workers, meter.advance)
        meter.finish(inputs)
        return
    for are_large, group in groupby(inputs, is_large):
        if are_large:
            stored = by_origin(store.runs()) if store else None
            for item in group:
                yield loader.load([item], workers, meter.advance, stored)
                meter.finish([item])
        else:
            tasks = list(in_tasks(group))
            if len(tasks) > 2:
                answers = workers.map(loader.load_each, tasks, worthwhile=True)
            else:  # the workers stay free for any large companion of these files
                answers = (loader.load_each(task, workers) for task in tasks)
            for task, loaded in zip(tasks, answers, strict=True):
                yield from loaded
                meter.finish(task)


def is_large(item: Input) -> bool:
    return holds_more_than(LARGE_FILE, item.file)


def in_tasks(inputs: Iterable[Input]) -> Iterator[list[Input]]:
    task: list[Input] = []
    for item in inputs:
        task.append(item)
        if sum(member.size + _FILE_OVERHEAD for member in task) > LARGE_FILE // 3:
            yield task
            task = []
    if task:
        yield task
