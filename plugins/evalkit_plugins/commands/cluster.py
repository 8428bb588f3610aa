"""A Dask cluster as an executor."""

import logging
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import Executor, Future, InvalidStateError
from contextlib import contextmanager, suppress
from typing import Any

from evalkit import EvalkitError, Location, cli, mask_urls

_CONNECT_SECONDS = 10
_WATCH_SECONDS = 0.2
_WORKER_WAIT_SECONDS = 300  # long enough for a cluster that scales up from nothing


class _Watched(Executor):
    """Wraps Dask's executor, whose futures wait for ever if the scheduler or all workers go."""

    def __init__(self, client: Any, location: Location) -> None:
        self._client, self._location = client, location
        self._executor = client.get_executor(pure=False)  # a pure task's answer would be reused
        self._futures: list[Future[Any]] = []
        self._failure: EvalkitError | None = None
        self._no_worker_since: float | None = None
        self._is_done = threading.Event()
        self._check()
        threading.Thread(target=self._watch, daemon=True).start()

    def submit(self, task: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Future[Any]:
        if self._client.status != "running":
            self._fail("the scheduler has gone away")
        if self._failure:
            raise self._failure
        self._futures.append(self._executor.submit(task, *args, **kwargs))
        return self._futures[-1]

    def shutdown(self, wait: bool = True, *, cancel_futures: bool = False) -> None:
        self._is_done.set()

    def _watch(self) -> None:
        while not self._is_done.wait(_WATCH_SECONDS):
            if not self._failure:
                self._check()
                continue
            for future in self._futures:
                with suppress(InvalidStateError):
                    future.set_exception(self._failure)

    def _check(self) -> None:
        if self._client.status != "running":
            self._fail("the scheduler has gone away")
            return
        try:
            workers = self._client.sync(
                self._client.scheduler.ncores, callback_timeout=_CONNECT_SECONDS
            )
        except Exception:  # either the scheduler is busy, or the next check will find it gone
            return
        if workers:
            self._no_worker_since = None
        elif self._no_worker_since is None:
            self._no_worker_since = time.monotonic()
            cli.note(f"The cluster has no worker. Waiting up to {_WORKER_WAIT_SECONDS} s...")
        elif time.monotonic() - self._no_worker_since > _WORKER_WAIT_SECONDS:
            self._fail(f"the cluster has had no worker for {_WORKER_WAIT_SECONDS} s")

    def _fail(self, cause: str) -> None:
        hint = "Once the cluster is back, run the same command again: it adds only what is missing."
        self._failure = self._failure or EvalkitError(cause, location=self._location, hint=hint)


@contextmanager
def dask_executor(address: str) -> Iterator[Executor]:
    try:
        import distributed
    except ImportError:
        hint = "Install evalkit with it, as in: pip install '.[dask]'"
        raise EvalkitError("--scheduler needs the `dask` extra", hint=hint) from None
    connect: Any = distributed.Client
    location = Location(mask_urls(address))
    try:
        client = connect(address, timeout=_CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError, RuntimeError, TypeError) as error:
        hint = "Its address looks like tcp://HOST:8786. `dask scheduler` prints it."
        cause = "cannot reach a Dask scheduler there"
        raise EvalkitError(cause, location=location, hint=hint) from error
    logging.disable()  # Dask and its event loop log a traceback for each lost connection
    try:
        with client, _Watched(client, location) as executor:
            yield executor
    finally:
        logging.disable(logging.NOTSET)
