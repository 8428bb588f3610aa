"""Lets a query engine read just the parts of remote files that it needs, each part verified."""

from collections.abc import Callable, Sequence
from datetime import UTC, datetime
from functools import lru_cache
from math import ceil
from typing import Any

from fsspec import AbstractFileSystem
from fsspec.spec import AbstractBufferedFile
from xxhash import xxh3_64_hexdigest

from evalkit_plugins.stores.parquet.backend import FileBackend
from evalkit_plugins.stores.parquet.manifest import BLOCK_BYTES, File

_CACHED_BLOCKS = 4096
_CACHED_LARGE_FILES = 16


class RangeFileSystem(AbstractFileSystem):  # type: ignore[misc]
    """Immutable files whose sizes are known, so that only their content is ever requested."""

    protocol = "s3"
    cachable = False

    def __init__(
        self, backend: FileBackend, files: Sequence[File], fetch: Callable[..., bytes | None]
    ) -> None:
        super().__init__()
        self._backend, self._fetch = backend, fetch
        self._files = {backend.address(file.path): file for file in files}
        self.failure: Exception | None = None
        """What went wrong, since the engine passes on only a traceback's text."""
        self._block = lru_cache(_CACHED_BLOCKS)(self._verified)
        self._large_file = lru_cache(_CACHED_LARGE_FILES)(self._verified)

    @classmethod
    def _strip_protocol(cls, path: str) -> str:
        return path

    def info(self, path: str, **_: Any) -> dict[str, Any]:
        if path not in self._files:
            raise FileNotFoundError(f"{path} is not a file of the store")
        return {"name": path, "size": self._files[path].size, "type": "file"}

    def glob(self, path: str, *_: Any, **__: Any) -> list[str]:
        """A pattern here is one file's address, with its brackets and stars escaped."""
        address = path.replace("[*]", "*").replace("[[]", "[")
        return [address] if address in self._files else []

    def modified(self, path: str) -> datetime:
        return datetime.fromtimestamp(0, UTC)

    def cat_file(self, path: str, start: int, end: int) -> bytes:
        file = self._files[path]
        if not file.blocks:  # small, or in format 1, so it can only be verified whole
            cached = self._block if file.size <= BLOCK_BYTES else self._large_file
            return cached(path, 0, 1)[start:end]
        first, stop = start // BLOCK_BYTES, min(ceil(end / BLOCK_BYTES), len(file.blocks))
        if stop - first > 2:
            content = self._verified(path, first, stop)
        else:  # cached, since the footer and the narrow columns share blocks
            content = b"".join(self._block(path, n, n + 1) for n in range(first, stop))
        return content[start - first * BLOCK_BYTES : end - first * BLOCK_BYTES]

    def _open(self, path: str, *_: Any, **__: Any) -> Any:
        return AbstractBufferedFile(self, path, cache_type="none")

    def _verified(self, path: str, first: int, stop: int) -> bytes:
        """Some consecutive blocks, in one request. A file that lists no blocks is one block."""
        file = self._files[path]
        digests, size = (file.blocks, BLOCK_BYTES) if file.blocks else ([file.xxh3], file.size)
        try:
            part = f"bytes={first * size}-{min(stop * size, file.size) - 1}"
            if (content := self._fetch(file.path, Range=part)) is None:
                raise self._backend.bad_file("the file is missing", file.path)
            blocks = (content[at : at + size] for at in range(0, len(content), size))
            if list(map(xxh3_64_hexdigest, blocks)) != digests[first:stop]:
                raise self._backend.bad_file("the file is damaged", file.path)
        except Exception as failure:
            self.failure = failure
            raise
        return content
