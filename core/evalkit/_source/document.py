"""A JSON document of any size, with its objects decoded and its arrays left on disk."""

import re
from pathlib import Path
from typing import Any

from evalkit._errors import RowError
from evalkit._source import limits
from evalkit._source.decoding import decode, duplicate_member
from evalkit._source.rows import JsonArray, JsonRows
from evalkit._source.scanning import Scanner

_LAZY_DEPTH = 4
_LAZY_MEMBERS = 1000
"""An object with more members is a table of rows keyed by id, which are quicker to decode whole."""
_NUMBERS = re.compile(rb"\[\s*[-\d]")


class Document:
    """`text` parsed up to its first error, which is kept in `fault` rather than raised."""

    def __init__(self, path: Path, text: memoryview, start: int) -> None:
        self._path = path
        self.arrays: list[JsonArray] = []
        self.fault: RowError | None = None
        scanner, holder = Scanner(text, start), dict[Any, Any]()
        self.start = scanner.at
        try:
            self._read(scanner, holder, "root", depth=0)
            scanner.skip_space()
            if scanner.peek() == b"{" and isinstance(holder["root"], dict):
                self._read_objects(Scanner(text, start), holder)
            elif scanner.peek():
                raise RowError(
                    "more text follows the end of the JSON value",
                    hint="JSON Lines takes exactly one value on each line, ended by LF or CRLF.",
                    at=scanner.at,
                )
        except RowError as fault:
            self.fault = fault.with_traceback(None)
        self.root: Any = holder.get("root")

    def _read_objects(self, scanner: Scanner, holder: dict[Any, Any]) -> None:
        """Objects one after another, as `jq` prints them, are the rows of an array."""
        rows = holder["root"] = JsonArray(self._path)
        self.arrays = [rows]
        while scanner.peek():
            start = scanner.at
            scanner.skip()
            rows.append(start, scanner.at)
            scanner.skip_space()

    def _read(self, scanner: Scanner, parent: dict[Any, Any], name: Any, depth: int) -> None:
        # Containers join their parent while still empty, so a cut document keeps its beginning.
        start = scanner.at
        opener = scanner.peek() if depth < _LAZY_DEPTH else None
        if opener == b"{":
            members = parent[name] = {}
            for member in scanner.items():
                if member in members:
                    raise duplicate_member(str(member), scanner.at)
                is_row = len(members) >= _LAZY_MEMBERS and scanner.peek() == b"{"
                self._read(scanner, members, member, _LAZY_DEPTH if is_row else depth + 1)
        elif opener == b"[" and not (depth and _NUMBERS.match(scanner.text, start)):
            rows = parent[name] = JsonArray(self._path)
            self.arrays.append(rows)
            for start, end in scanner.elements():
                rows.append(start, end)
        else:
            scanner.skip()
            if scanner.at - start > limits.MAX_ROW_BYTES:
                raise limits.row_too_large(start)
            parent[name] = decode(bytes(scanner.text[start : scanner.at]), start)


def has_path(value: Any, path: str) -> bool:
    """Whether `value` has the dotted path, as `Source.has` defines it."""
    for name in path.split("."):
        if isinstance(value, JsonRows):
            value = next(iter(value.sample(1)), None)
        if not isinstance(value, dict):
            return False
        if name == "*" and value:
            name = next(iter(value))
        if name not in value:
            return False
        value = value[name]
    return True
