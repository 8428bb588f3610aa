"""What the store needs from a folder or a bucket."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Sequence
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Any, TypeVar

from evalkit import Location, StoreError
from evalkit_plugins.stores.parquet.manifest import File

BAD_FILE_HINT = (
    "If the run was just replaced or deleted, try again. "
    "If not, restore the file, or delete the run and ingest it again."
)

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

    def filesystem(self, files: Sequence[File]) -> Any:
        """An fsspec file system that serves these files and verifies them, or None if local."""
        return None

    def each(self, action: Callable[[T], R], items: Iterable[T]) -> list[R]:
        """Make many small requests, concurrently where that is quicker."""
        return list(map(action, items))

    def address(self, name: str) -> str:
        return f"{self.root}/{name}"

    def error(self, cause: str, hint: str | None = None, *, name: str = "") -> StoreError:
        where = self.address(name) if name else self.root
        return StoreError(cause, location=Location(where), hint=hint)
