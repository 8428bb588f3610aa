"""What the store needs from a folder or a bucket."""

import hashlib
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path
from typing import Any, TypeVar

from xxhash import xxh3_64

from evalkit import Location, StoreError
from evalkit_plugins.stores.parquet.manifest import File

T = TypeVar("T")
R = TypeVar("R")


class FileBackend(ABC):
    """Files under one root, named with `/`. Its failures are `StoreError`s."""

    root: str

    @abstractmethod
    def names(self, folder: str) -> list[str]:
        """Every file under a folder, at any depth."""

    @abstractmethod
    def read(self, name: str) -> bytes | None:
        """A small file's content, if there is such a file."""

    @abstractmethod
    def create(self, name: str, content: bytes) -> bool:
        """Write a small file in one step, unless it exists. Only one of several writers can."""

    @abstractmethod
    def overwrite(self, name: str, content: bytes) -> None:
        """Write a small file in one step."""

    @abstractmethod
    def remove(self, name: str) -> None:
        """Remove a file, if it exists."""

    @abstractmethod
    def writable_folder(self, folder: str) -> AbstractContextManager[Path]:
        """A local folder whose new files are safely in `folder` once the block has ended."""

    @abstractmethod
    def local_copy(self, name: str) -> AbstractContextManager[Path]:
        """A local path at which a file can be read during the block."""

    @contextmanager
    def verified_copy(self, file: File) -> Iterator[Path]:
        with self.local_copy(file.path) as path:
            try:
                with path.open("rb") as content:
                    if hashlib.file_digest(content, xxh3_64).hexdigest() != file.xxh3:
                        raise self.bad_file("the file is damaged", file.path)
                yield path
            except OSError as error:
                cause = f"cannot read the file: {error.strerror or error}"
                raise self.bad_file(cause, file.path) from error

    def filesystem(self, files: Sequence[File]) -> Any:
        """An fsspec file system that verifies these files as it serves them.

        Local files are verified here instead, and None is returned.
        """
        for file in files:
            with self.verified_copy(file):
                pass

    def each(self, action: Callable[[T], R], items: Iterable[T]) -> list[R]:
        """Make many small requests, concurrently where that is quicker."""
        return list(map(action, items))

    def address(self, name: str) -> str:
        return f"{self.root}/{name}"

    def error(self, cause: str, hint: str | None = None, *, name: str = "") -> StoreError:
        where = self.address(name) if name else self.root
        return StoreError(cause, location=Location(where), hint=hint)

    def bad_file(self, cause: str, name: str) -> StoreError:
        hint = (
            "If the run was just replaced or deleted, try again. "
            "If not, restore the file, or delete the run and ingest it again."
        )
        return self.error(cause, hint, name=name)
