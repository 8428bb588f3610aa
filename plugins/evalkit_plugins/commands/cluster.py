"""A Dask cluster as an executor."""

import logging
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import Executor, Future, InvalidStateError
from contextlib import contextmanager, suppress
from typing import Any

from evalkit import EvalkitError, Location, cli, mask_urls

_CONNECT_SECONDS = 10
_WATCH_SECONDS = 0.2


class _Watched(Executor):
    """Dask's executor, whose own futures would wait for ever if the scheduler went away."""

    def __init__(self, client: Any, lost: EvalkitError) -> None:
        self._client, self._lost = client, lost
        self._executor = client.get_executor(pure=False)  # a pure task's answer would be reused
        self._futures: list[Future[Any]] = []
        self._is_done = threading.Event()
        threading.Thread(target=self._watch, daemon=True).start()

    def submit(self, task: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Future[Any]:
        if self._client.status != "running":
            raise self._lost
        self._futures.append(self._executor.submit(task, *args, **kwargs))
        return self._futures[-1]

    def shutdown(self, wait: bool = True, *, cancel_futures: bool = False) -> None:
        self._is_done.set()

    def _watch(self) -> None:
        while not self._is_done.wait(_WATCH_SECONDS):
            for future in self._futures if self._client.status != "running" else ():
                with suppress(InvalidStateError):
                    future.set_exception(self._lost)


@contextmanager
def _without_logs() -> Iterator[None]:
    """Dask and its event loop log a traceback for each lost connection."""
    logging.disable()
    try:
        yield
    finally:
        logging.disable(logging.NOTSET)


@contextmanager
def dask_executor(address: str) -> Iterator[Executor]:
    try:
        import distributed
    except ImportError:
        hint = "Install evalkit with it, as in: pip install '.[dask]'"
        raise EvalkitError("--scheduler needs the `dask` extra", hint=hint) from None
    connect: Any = distributed.Client
    try:
        client = connect(address, timeout=_CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError, RuntimeError, TypeError) as error:
        raise EvalkitError(
            "cannot reach a Dask scheduler there",
            location=Location(mask_urls(address)),
            hint="Its address looks like tcp://HOST:8786. `dask scheduler` prints it.",
        ) from error
    lost = EvalkitError(
        "the scheduler has gone away",
        location=Location(mask_urls(address)),
        hint="Once it is back, run the same command again: it adds only what is missing.",
    )
    with _without_logs(), client, _Watched(client, lost) as executor:
        if not client.nthreads():
            cli.note("Waiting for the cluster to get a worker...")
        yield executor
