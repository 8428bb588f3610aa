"""Runs tasks on other cores, and gives their answers back in order."""

import gc
import os
import pickle
import shutil
import signal
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING, TypeVar

from attrs import define

from evalkit._errors import EvalkitError
from evalkit._process import tune_process
from evalkit._source import limits
from evalkit._source.source import Source
from evalkit._source.unpacking import holds_more_than

if TYPE_CHECKING:
    from concurrent.futures import Future, ProcessPoolExecutor

T = TypeVar("T")
R = TypeVar("R")


def in_order(
    submit: "Callable[[T], Future[R]]", items: Iterable[T], *, ahead: int
) -> "Iterator[Future[R]]":
    """Each item's future, keeping `ahead` more tasks queued. Stopping early cancels those."""
    running: deque[Future[R]] = deque()
    try:
        for item in items:
            running.append(submit(item))
            if len(running) > ahead:
                yield running.popleft()
        while running:
            yield running.popleft()
    finally:
        for future in running:
            future.cancel()


@define
class Workers:
    """Up to `jobs` processes, started when they are first needed."""

    jobs: int
    _scratch: Path | None = None
    """The folder that the workers remove before they exit, if their parent is killed."""
    _advance: Callable[[int], None] = lambda _: None
    """Called after each span of a large file, with its approximate size in bytes."""
    _pool: "ProcessPoolExecutor | None" = None

    def __attrs_post_init__(self) -> None:
        if not isinstance(self.jobs, int):
            raise TypeError(f"jobs must be an int, not {type(self.jobs).__name__}")

    def close(self) -> None:
        if self._pool:
            self._pool.shutdown(cancel_futures=True)
            self._pool = None

    def map(self, task: Callable[[T], R], items: Iterable[T]) -> Iterator[R]:
        if self.jobs < 2 or not _can_pickle(task):
            yield from map(task, items)
            return
        from concurrent.futures.process import BrokenProcessPool, ProcessPoolExecutor

        self._pool = self._pool or ProcessPoolExecutor(
            self.jobs, initializer=_start_worker, initargs=(self._scratch,)
        )
        submit, ahead = self._pool.submit, 3 * self.jobs
        try:
            for future in in_order(lambda item: submit(task, item), items, ahead=ahead):
                yield future.result()
        except BrokenProcessPool:
            self.close()
            cause = "a worker process died, perhaps for lack of memory"
            raise EvalkitError(cause, hint="Try again with `jobs=1`.") from None

    def map_spans(self, task: Callable[[T], R], spans: Iterable[T], source: Source) -> Iterator[R]:
        if not is_large(source.path):
            yield from map(task, spans)
            return
        for answer in self.map(task, spans):
            yield answer
            self._advance(limits.SPAN_BYTES * source.size // source.path.stat().st_size)
            if self._pool:
                _ = source.hash  # computed now, while the workers are busy


def is_large(file: Path) -> bool:
    return holds_more_than(limits.LARGE_FILE, file)


def _can_pickle(task: object) -> bool:
    """Whether a task can be sent to another process. A plugin's lambda or closure cannot."""
    try:
        pickle.dumps(task)
    except (pickle.PicklingError, AttributeError, TypeError):
        return False
    return True


def _start_worker(scratch: Path | None) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is the parent's to handle
    signal.signal(signal.SIGTERM, signal.SIG_DFL)
    gc.freeze()
    tune_process()
    threading.Thread(target=_exit_with_parent, args=(scratch,), daemon=True).start()


def _exit_with_parent(scratch: Path | None) -> None:
    from multiprocessing import parent_process

    if parent := parent_process():
        parent.join()
        if scratch:
            shutil.rmtree(scratch, ignore_errors=True)
        os._exit(1)
