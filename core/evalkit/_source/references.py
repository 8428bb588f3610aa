"""References to rows on disk, for formats in which several scattered rows make one result."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

import msgspec

from evalkit._errors import RowError
from evalkit._source import limits
from evalkit._source.decoding import decode
from evalkit._values import checked

T = TypeVar("T")


class RowRef(NamedTuple):
    """A row that is still on disk. It is small, and can be loaded in any process."""

    path: Path
    start: int
    size: int

    def load(self, build: Callable[[dict[str, Any]], T]) -> T:
        """What `build` makes of the row. A `RowError` from it gets the row's place."""
        if self.size > limits.MAX_ROW_BYTES:
            raise limits.row_too_large(self.start)
        with self.path.open("rb", buffering=0) as file:
            file.seek(self.start)
            row = decode(file.read(self.size), self.start)
        try:
            return build(checked(row, dict))
        except RowError as fault:
            fault.at = self.start
            raise


def decode_fields(text: bytes, schema: type[T]) -> T | None:
    """The few fields that `schema` names, without building the rest; None for a bad row."""
    try:
        return msgspec.json.decode(text, type=schema)
    except (ValueError, RecursionError):
        pass  # the slower decoder accepts NaN and lone surrogates
    try:
        return checked(decode(text), schema)
    except RowError:
        return None


class GroupSpan(NamedTuple):
    """A span in which each row is a group of references. `convert_group` unwraps the row."""

    groups: list[Sequence[RowRef]]

    def rows(self) -> Iterator[tuple[int, dict[str, Sequence[RowRef]]]]:
        return ((group[0].start, {"group": group}) for group in self.groups)


def group_spans(groups: Iterable[Sequence[RowRef]]) -> Iterator[GroupSpan]:
    span, size = GroupSpan([]), 0
    for group in groups:
        span.groups.append(group)
        size += sum(ref.size for ref in group)
        if size > limits.SPAN_BYTES:
            yield span
            span, size = GroupSpan([]), 0
    if span.groups:
        yield span


def convert_group(convert: Callable[[Sequence[RowRef]], T], row: dict[str, Any]) -> T:
    return convert(row["group"])
