"""One input, as readers see it."""

import hashlib
import mmap
import os
from codecs import BOM_UTF8
from collections.abc import Mapping
from contextlib import suppress
from functools import cached_property
from pathlib import Path, PurePath
from typing import Any, TypeVar

from msgspec import Struct
from xxhash import xxh3_128

from evalkit._errors import InputError, Location, Place, RowError
from evalkit._source import limits
from evalkit._source.document import Document
from evalkit._source.rows import JsonArray, JsonLines, JsonRows, unfolded
from evalkit._source.scanning import Scanner
from evalkit._source.unpacking import unpack
from evalkit._values import checked

S = TypeVar("S", bound=Struct)

_HEAD_BYTES = 1 << 16
_SAMPLE_ROWS = 20


class Source:
    """A file or stream of results, already out of gzip and in UTF-8.

    To claim it, look at `head`, `sample` or `outline`, which read a bounded prefix and never
    raise for bad JSON. To read it, use `rows()`, `document()` or `path`.
    """

    def __init__(
        self, name: str, file: Path, scratch: Path, mapping: Mapping[str, tuple[str, ...]]
    ) -> None:
        self.name = name
        """The path as the user gave it, or `stdin`."""
        self.mapping = mapping
        """The user's `--map` options."""
        self.size = file.stat().st_size
        self.companions: list[Source] = []
        self._file = file
        self._scratch = scratch
        self._opened_as_document = False

    @property
    def file_name(self) -> str:
        return os.path.basename(self.name)

    @property
    def stem(self) -> str:
        return PurePath(self.name.removesuffix(".gz")).stem

    @cached_property
    def path(self) -> Path:
        """A plain, seekable file with the content."""
        try:
            return unpack(self._file, self._scratch)
        except RowError as fault:
            raise self.error(fault) from None

    @cached_property
    def hash(self) -> str:
        """Of the bytes as they were given."""
        with self._file.open("rb", buffering=0) as file:
            return "xxh128:" + hashlib.file_digest(file, xxh3_128).hexdigest()

    @cached_property
    def start(self) -> int:
        """The offset in `path` at which the content starts, after any byte-order mark."""
        return len(BOM_UTF8) if self._text[: len(BOM_UTF8)] == BOM_UTF8 else 0

    @cached_property
    def head(self) -> bytes:
        """The first 64 KiB."""
        return self._text[self.start : self.start + _HEAD_BYTES]

    @cached_property
    def sample(self) -> list[dict[str, Any]]:
        """The first few of `rows()`, leaving out those that are not sound objects."""
        if self._lines:
            return self._lines.sample(_SAMPLE_ROWS)
        prefix = self._prefix
        if prefix is None:
            return []
        if isinstance(prefix.root, JsonArray):
            return prefix.root.sample(_SAMPLE_ROWS)
        is_wrapper = self.size > limits.MIB and any(len(rows) > 100 for rows in prefix.arrays)
        return [] if prefix.fault or is_wrapper else self._only_row(prefix).sample(1)

    @property
    def outline(self) -> dict[str, Any]:
        """The beginning of `document()`, or nothing if the source is not one JSON object."""
        prefix = None if self._lines else self._prefix
        return prefix.root if prefix and isinstance(prefix.root, dict) else {}

    def rows(self) -> JsonRows:
        """The lines of JSON Lines, the elements of an array, or a lone object as the only row."""
        if self._lines:
            return self._lines
        whole = self._sound_document()
        return whole.root if isinstance(whole.root, JsonArray) else self._only_row(whole)

    def document(self) -> dict[str, Any]:
        """The source as one JSON object. Its arrays are `JsonRows`, which are read on demand."""
        whole = self._sound_document()
        if not isinstance(whole.root, dict):
            raise RowError("expected a JSON object", at=whole.start)
        self._opened_as_document = True
        return whole.root

    def document_as(self, schema: type[S]) -> S:
        """The members of `document()` that a Struct names, checked. A fault is an `InputError`."""
        try:
            document, names = self.document(), schema.__struct_encode_fields__
            return checked({n: unfolded(document[n]) for n in names if n in document}, schema)
        except RowError as fault:
            raise self.error(fault) from None

    def companion(self, name: str) -> "Source | None":
        """The file of that name beside this one, or its `.gz`, if there is one.

        Name it in the `Rows` that hold its rows, and raise its `error()` for other faults.
        """
        if self._file.parent == self._scratch or os.path.basename(name) != name:
            return None
        for file in (self._file.parent / name, self._file.parent / f"{name}.gz"):
            if os.path.isfile(file):
                shown = os.path.join(os.path.dirname(self.name), file.name)
                self.companions.append(Source(shown, file, self._scratch, self.mapping))
                return self.companions[-1]
        return None

    def neighbours(self) -> list[str]:
        """The names in this file's folder, in order. A stream has none."""
        return [] if self._file.parent == self._scratch else sorted(os.listdir(self._file.parent))

    def check_unread(self) -> None:
        """Decode the parts of the document that the reader had no use for."""
        for rows in self._whole.arrays if self._opened_as_document else ():
            if not rows.was_read:
                for _ in rows:
                    pass

    def error(self, fault: RowError) -> InputError:
        """`fault` with its file, line and column."""
        at = fault.at
        if fault.field and at is None and self._opened_as_document:
            at = self._whole.start
        if fault.field and isinstance(at, int):
            scanner = Scanner(memoryview(self._text), at)
            with suppress(RowError):
                scanner.seek(fault.field)
                at = scanner.at
        return InputError(fault.message, location=self.locate(at), hint=fault.hint)

    def locate(self, place: Place | None) -> Location:
        if not isinstance(place, int):
            return Location(f"{self.name}[{place}]" if place else self.name)
        text, step = self._text, limits.SPAN_BYTES
        line_start = text.rfind(b"\n", 0, place) + 1 or self.start
        lines = sum(text[at : min(at + step, place)].count(b"\n") for at in range(0, place, step))
        columns = sum(
            len(text[at : min(at + step, place)].decode(errors="ignore"))
            for at in range(line_start, place, step)
        )
        return Location(self.name, lines + 1, columns + 1)

    @cached_property
    def _text(self) -> bytes | mmap.mmap:
        with self.path.open("rb", buffering=0) as file:
            if self.path.stat().st_size <= limits.MIB:
                return file.read()
            return mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)

    @cached_property
    def _lines(self) -> JsonLines | None:
        """The source as JSON Lines, if that is what it is, even with its first line damaged."""
        text, end = memoryview(self._text), self.start
        for number in range(_SAMPLE_ROWS):
            line = Scanner(text, end)
            end = self._text.find(b"\n", line.at, line.at + 2 * limits.MAX_ROW_BYTES) + 1 or len(
                text
            )
            following = Scanner(text, end).peek()
            # Within one document, a comma or a closing bracket would have to follow a value.
            may_be_row = following not in (b",", b"]", b"}") and (following or number == 1)
            if may_be_row and Scanner(text[:end], line.at).holds_one_container():
                return JsonLines(self.path, self._text, self.start)
            if not following or (line.peek() == b"[" and not number):
                return None
        return None

    @cached_property
    def _prefix(self) -> Document | None:
        if not self.head.lstrip().startswith((b"{", b"[")):
            return None
        if len(self._text) <= limits.PREFIX_BYTES:
            return self._whole
        return Document(self.path, memoryview(self._text)[: limits.PREFIX_BYTES], self.start)

    @cached_property
    def _whole(self) -> Document:
        return Document(self.path, memoryview(self._text), self.start)

    def _sound_document(self) -> Document:
        if self._whole.fault:
            raise self._whole.fault
        return self._whole

    def _only_row(self, document: Document) -> JsonArray:
        rows = JsonArray(self.path)
        rows.append(document.start, len(self._text))
        return rows
