"""A prefix in an S3 bucket."""

import re
import tempfile
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import cached_property
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from evalkit import StoreError
from evalkit_plugins.stores.parquet.backend import FileBackend, R, T
from evalkit_plugins.stores.parquet.manifest import File

_REQUESTS_AT_ONCE = 32
_RETRY_SECONDS = (0.1, 0.5, 2, 5, 0)


class Bucket(FileBackend):
    def __init__(self, address: str) -> None:
        self.root = address.rstrip("/")
        if not (parts := re.fullmatch(r"s3://([\w.-]+)((?:/[^/?#]+)*)", self.root)):
            raise StoreError(  # without the address, which may hold a key
                "the store's address is not of the form s3://BUCKET/PREFIX",
                hint="Credentials and the endpoint come from the AWS settings.",
            )
        self._bucket, self._prefix = parts[1], f"{parts[2]}/".removeprefix("/")
        if not all(map(find_spec, ("boto3", "fsspec"))):
            hint = "Install evalkit with it, as in: pip install '.[s3]'"
            raise self.error("a store on S3 needs the `s3` extra", hint)

    def __reduce__(self) -> tuple[Any, ...]:
        """Credentials are not pickled: each process finds its own."""
        return Bucket, (self.root,)

    def names(self, folder: str) -> list[str]:
        with self._s3() as s3:
            listing = s3.get_paginator("list_objects_v2")
            return [
                item["Key"].removeprefix(self._prefix)
                for page in listing.paginate(Bucket=self._bucket, Prefix=f"{self._prefix}{folder}/")
                for item in page.get("Contents", ())
            ]

    def read(self, name: str, **request: str) -> bytes | None:
        with self._s3(tolerating=("NoSuchKey",)) as s3:
            return bytes(s3.get_object(**self._object(name), **request)["Body"].read())
        return None

    def create(self, name: str, content: bytes) -> bool:
        for pause in _RETRY_SECONDS:
            with self._s3(tolerating=("PreconditionFailed", "ConditionalRequestConflict")) as s3:
                s3.put_object(**self._object(name), Body=content, IfNoneMatch="*")
                return True
            if self.read(name) is not None:
                return False
            time.sleep(pause)  # another writer's request is still under way, and may yet fail
        raise self.error("S3 keeps reporting a conflicting write", "Try again.", name=name)

    def overwrite(self, name: str, content: bytes) -> None:
        with self._s3() as s3:
            s3.put_object(**self._object(name), Body=content)

    def remove(self, name: str) -> None:
        with self._s3() as s3:
            s3.delete_object(**self._object(name))

    @contextmanager
    def writable_folder(self, folder: str) -> Iterator[Path]:
        def upload(path: Path) -> None:
            with self._s3() as s3:
                s3.upload_file(str(path), **self._object(f"{folder}/{path.name}"))

        with tempfile.TemporaryDirectory(prefix="evalkit-") as scratch:
            yield Path(scratch)
            self.each(upload, Path(scratch).iterdir())

    @contextmanager
    def local_copy(self, name: str) -> Iterator[Path]:
        with tempfile.TemporaryDirectory(prefix="evalkit-") as scratch:
            path = Path(scratch, "fetched")
            with self._s3(tolerating=("404", "NoSuchKey")) as s3:
                s3.download_file(**self._object(name), Filename=str(path))
            yield path

    def filesystem(self, files: Sequence[File]) -> Any:
        from evalkit_plugins.stores.parquet.ranges import RangeFileSystem

        return RangeFileSystem(self, files, self.read)

    def each(self, action: Callable[[T], R], items: Iterable[T]) -> list[R]:
        with ThreadPoolExecutor(_REQUESTS_AT_ONCE) as threads:
            return list(threads.map(action, items))

    def _object(self, name: str) -> dict[str, str]:
        return {"Bucket": self._bucket, "Key": self._prefix + name}

    @cached_property
    def _client(self) -> Any:
        from evalkit_plugins.stores.parquet import aws

        return aws.client(_REQUESTS_AT_ONCE)

    @contextmanager
    def _s3(self, tolerating: tuple[str, ...] = ()) -> Iterator[Any]:
        """The client. An S3 error whose code is in `tolerating` just ends the block."""
        from evalkit_plugins.stores.parquet import aws

        try:
            yield self._client
        except Exception as error:
            if aws.code_of(error) not in tolerating:
                raise self.error(*aws.cause_and_hint(error)) from None
