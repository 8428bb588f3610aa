"""The types of what can be read."""

import os
from collections.abc import Iterable, Mapping
from typing import IO, Any, Protocol

from evalkit._records import Figure, Result, RunBreak, RunInfo


class DataFrame(Protocol):
    """A pandas or Polars frame, or an Arrow table."""

    def __arrow_c_stream__(self, requested_schema: Any = None) -> object: ...


File = str | os.PathLike[str] | IO[bytes]
InMemory = Iterable[Result | RunInfo | Figure | RunBreak] | Iterable[Mapping[str, Any]] | DataFrame
Readable = File | Iterable[File] | InMemory
"""Files, folders or binary streams; or results in memory, as `Result`s, dicts or a data frame."""
