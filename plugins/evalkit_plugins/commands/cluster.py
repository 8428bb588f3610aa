"""A Dask cluster as an executor."""

from collections.abc import Iterator
from concurrent.futures import Executor
from contextlib import contextmanager
from typing import Any

from evalkit import EvalkitError, Location, cli, mask_urls

_CONNECT_SECONDS = 10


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
    with client:
        if not client.nthreads():
            cli.note("Waiting for the cluster to get a worker...")
        yield client.get_executor(pure=False)  # a pure task's old answer would be reused
