"""Lets a query engine read just the parts of remote files that it needs."""

from collections.abc import Callable, Mapping
from datetime import UTC, datetime
from functools import lru_cache
from typing import Any

from fsspec import AbstractFileSystem
from fsspec.spec import AbstractBufferedFile

_TAIL_BYTES = 64 << 10
"""One request for a file's end gets its footer, and the whole of a small run."""
_TAILS_KEPT = 4096


class RangeFileSystem(AbstractFileSystem):  # type: ignore[misc]
    """Immutable files whose sizes are known, so that only their content is ever asked for."""

    protocol = "s3"
    cachable = False

    def __init__(self, sizes: Mapping[str, int], fetch: Callable[[str, int, int], bytes]) -> None:
        super().__init__()
        self._sizes, self._fetch = sizes, fetch
        self.failure: Exception | None = None
        """What went wrong, since the engine passes on only a traceback's text."""
        self._tail = lru_cache(_TAILS_KEPT)(self._fetched)

    @classmethod
    def _strip_protocol(cls, path: str) -> str:
        return path

    def info(self, path: str, **_: Any) -> dict[str, Any]:
        if path not in self._sizes:
            raise FileNotFoundError(f"{path} is no file of the store")
        return {"name": path, "size": self._sizes[path], "type": "file"}

    def glob(self, path: str, *_: Any, **__: Any) -> list[str]:
        """A pattern here is one file's address, with its brackets and stars escaped."""
        address = path.replace("[*]", "*").replace("[[]", "[")
        return [address] if address in self._sizes else []

    def modified(self, path: str) -> datetime:
        return datetime.fromtimestamp(0, UTC)

    def cat_file(self, path: str, start: int, end: int) -> bytes:
        size = self._sizes[path]
        end, tail = min(end, size), max(0, size - _TAIL_BYTES)
        if start < tail:
            return self._fetched(path, start, end)
        return self._tail(path, tail, size)[start - tail : end - tail]

    def _open(self, path: str, *_: Any, **__: Any) -> Any:
        return AbstractBufferedFile(self, path, cache_type="none")

    def _fetched(self, path: str, start: int, end: int) -> bytes:
        try:
            return self._fetch(path, start, end)
        except Exception as failure:
            self.failure = failure
            raise
