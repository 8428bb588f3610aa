"""Runs tasks on other cores, and gives their answers back in order."""

import gc
import os
import pickle
import shutil
import signal
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from typing import TYPE_CHECKING, Self, TypeVar

from evalkit._errors import EvalkitError

if TYPE_CHECKING:
    from concurrent.futures import Future, ProcessPoolExecutor

T = TypeVar("T")
R = TypeVar("R")


class Workers:
    """Up to `jobs` processes, started when they are first needed.

    If their parent is killed, they remove its `scratch` folder and exit.
    """

    def __init__(self, jobs: int, scratch: str | None = None) -> None:
        self._scratch = scratch
        self._jobs = jobs
        self._pool: ProcessPoolExecutor | None = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.stop()

    def stop(self) -> None:
        if self._pool:
            self._pool.shutdown(cancel_futures=True)
            self._pool = None

    def map(self, task: Callable[[T], R], items: Iterable[T], *, worthwhile: bool) -> Iterator[R]:
        if self._jobs < 2 or not worthwhile or not _can_travel(task):
            return map(task, items)
        return self._map_in_pool(task, items)

    def _map_in_pool(self, task: Callable[[T], R], items: Iterable[T]) -> Iterator[R]:
        from concurrent.futures.process import BrokenProcessPool, ProcessPoolExecutor

        pool = self._pool = self._pool or ProcessPoolExecutor(
            self._jobs, initializer=_start_worker, initargs=(self._scratch,)
        )
        running: deque[Future[R]] = deque()
        try:
            for item in items:
                running.append(pool.submit(task, item))
                if len(running) > 3 * self._jobs:
                    yield running.popleft().result()
            while running:
                yield running.popleft().result()
        except BrokenProcessPool:
            self.stop()
            raise EvalkitError(
                "a worker process died, perhaps for lack of memory",
                hint="Try again with --jobs 1.",
            ) from None
        finally:
            for future in running:
                future.cancel()


def _can_travel(task: object) -> bool:
    """A plugin's lambda or closure cannot be sent to another process."""
    try:
        pickle.dumps(task)
    except (pickle.PicklingError, AttributeError, TypeError):
        return False
    return True


def tune_process() -> None:
    """For processes that are evalkit's own."""
    gc.set_threshold(200_000)  # rows make many objects and no cycles
    bytes(30 << 20)  # freeing a large block stops glibc from handing back memory after each span


def _start_worker(scratch: str | None) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is the parent's to handle
    signal.signal(signal.SIGTERM, signal.SIG_DFL)
    gc.freeze()
    tune_process()
    threading.Thread(target=_exit_with_parent, args=(scratch,), daemon=True).start()


def _exit_with_parent(scratch: str | None) -> None:
    from multiprocessing import parent_process

    if parent := parent_process():
        parent.join()
        if scratch:
            shutil.rmtree(scratch, ignore_errors=True)
        os._exit(1)
