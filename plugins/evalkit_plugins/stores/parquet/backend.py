"""The little that the store asks of a folder or a bucket."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Mapping
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Any, TypeVar

from evalkit import Location, StoreError

CHANGED = "If the run was just replaced or deleted, try again. If not, ingest it with --replace."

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
        """Write a small file in one step, unless it exists. Of rivals, exactly one succeeds."""

    @abstractmethod
    def overwrite(self, name: str, content: bytes) -> None:
        """Write a small file in one step."""

    @abstractmethod
    def remove(self, name: str) -> None:
        """Remove a file, if it exists."""

    @abstractmethod
    def storing(self, folder: str) -> AbstractContextManager[Path]:
        """A local folder whose new files are safely in `folder` once the block has ended."""

    @abstractmethod
    def fetched(self, name: str) -> AbstractContextManager[Path]:
        """A local path at which a file can be read during the block."""

    def filesystem(self, sizes: Mapping[str, int]) -> Any:
        """An fsspec file system that serves these files by their addresses, if they need one."""
        return None

    def each(self, action: Callable[[T], R], items: Iterable[T]) -> list[R]:
        """Do many small requests, at once where that is quicker."""
        return list(map(action, items))

    def address(self, name: str) -> str:
        return f"{self.root}/{name}"

    def error(self, cause: str, hint: str | None = None, *, name: str = "") -> StoreError:
        where = self.address(name) if name else self.root
        return StoreError(cause, location=Location(where), hint=hint)
