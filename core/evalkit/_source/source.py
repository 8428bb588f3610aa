"""`Source`: one input file or folder, as a reader sees it."""

import hashlib
import mmap
import os
from codecs import BOM_UTF8
from collections.abc import Iterator, Mapping
from contextlib import suppress
from functools import cached_property
from pathlib import Path, PurePath
from typing import Any, Literal, TypeVar

from msgspec import Struct
from xxhash import xxh3_128

from evalkit._errors import InputError, Location, Place, RowError
from evalkit._source import limits, parquet
from evalkit._source.csv_records import HeaderRating, layout_by_names, layout_by_shape
from evalkit._source.csv_rows import CsvRows
from evalkit._source.decoding import decode
from evalkit._source.document import Document, has_path
from evalkit._source.rows import JsonArray, JsonLines, JsonRows, load_json
from evalkit._source.scanning import Scanner, has_json_lines
from evalkit._source.unpacking import (
    COMPRESSIONS,
    PARQUET_MAGIC,
    TAR_MAGIC,
    TAR_MAGIC_OFFSET,
    expand,
    uncompressed_name,
    unpack,
)
from evalkit._values import checked

S = TypeVar("S", bound=Struct)

_SAMPLE_ROWS = 20
_CSV_SUFFIXES = (".csv", ".tsv")


class Source:
    """A file, folder or stream of results, already decompressed and in UTF-8.

    To claim it, use `has`, `rows_have`, `head`, `sample` or `outline`, which read a bounded
    prefix and never raise for bad rows. To read it, use `rows()`, `document()` or `path`.
    """

    def __init__(
        self,
        name: str,
        file: Path,
        scratch: Path,
        mapping: Mapping[str, tuple[str, ...]],
        *,
        is_from_memory: bool = False,
    ) -> None:
        self.name = name
        """The path as the user gave it, or `stdin`."""
        self._mapping = mapping
        self.mapping_was_read = False
        self.is_folder = file.is_dir()
        """Only a reader with `claims_folders` is given a folder. Its content is its `files`."""
        self.size = 0 if self.is_folder else file.stat().st_size
        self.companions: list[Source] = []
        self._file = file
        self._folder = file if self.is_folder else file.parent
        self._scratch = scratch
        self._opened_as_document = False
        self._is_companion = False
        self._is_from_memory = is_from_memory

    @property
    def mapping(self) -> Mapping[str, tuple[str, ...]]:
        """The user's `Options.mapping`. It is an error if `read` never looks at it."""
        self.mapping_was_read = True
        return self._mapping

    @property
    def file_name(self) -> str:
        return os.path.basename(self.name)

    @property
    def stem(self) -> str:
        if self.is_folder:
            return self._file.resolve().name
        return PurePath(uncompressed_name(self.name)).stem

    @property
    def suffix(self) -> str:
        """The extension in lower case, ignoring compression: `.csv` for `Results.CSV.gz`."""
        return PurePath(uncompressed_name(self.name)).suffix.lower()

    @cached_property
    def syntax(self) -> Literal["json", "csv", "parquet"]:
        """How `rows()` reads the source. Whatever is not a table is taken for JSON."""
        if self.head.startswith(PARQUET_MAGIC):
            return "parquet"
        if self.head.lstrip().startswith(b"[") and self.suffix not in _CSV_SUFFIXES:
            return "json"
        # JSON Lines after a log line can look like CSV, and a CSV cell can hold a line of JSON.
        is_csv = self.table() and not (self._lines and any(self._lines.sample(_SAMPLE_ROWS)))
        return "csv" if is_csv else "json"

    @cached_property
    def path(self) -> Path:
        """A plain, seekable file with the content."""
        try:
            return self._file if self.is_folder else unpack(self._file, self._scratch)
        except RowError as fault:
            raise self.error(fault) from None

    @cached_property
    def hash(self) -> str:
        """The hash of the file as it was given, before any decompression."""
        if self.is_folder:
            return "folder"
        with self._file.open("rb", buffering=0) as file:
            return "xxh128:" + hashlib.file_digest(file, xxh3_128).hexdigest()

    def hashes(self) -> dict[str, str]:
        """The hash of this file under `""`, and of each opened companion by its relative path."""
        found = {"": self.hash}
        for companion in self.companions:
            path = companion._file.relative_to(self._folder).as_posix()
            found |= {f"{path}/{name}": hash_ for name, hash_ in companion.hashes().items()}
        return found

    @cached_property
    def start(self) -> int:
        """The offset in `path` at which the content starts, after any byte-order mark."""
        return len(BOM_UTF8) if self._text[: len(BOM_UTF8)] == BOM_UTF8 else 0

    @cached_property
    def head(self) -> bytes:
        """The first 64 KiB."""
        return self._text[self.start : self.start + limits.HEAD_BYTES]

    @cached_property
    def sample(self) -> list[dict[str, Any]]:
        """The first few of `rows()`, leaving out those that are not valid objects."""
        if self.syntax != "json":
            try:
                return self._table_sample()
            except RowError:
                return []
        if self._lines:
            return self._lines.sample(_SAMPLE_ROWS)
        prefix = self._prefix
        if prefix is None:
            return []
        if isinstance(prefix.root, JsonArray):
            return prefix.root.sample(_SAMPLE_ROWS)
        # A large object with a long array in it wraps the rows, and is not itself a row.
        is_wrapper = self.size > limits.MIB and any(len(rows) > 100 for rows in prefix.arrays)
        return [] if prefix.fault or is_wrapper else self._only_row(prefix).sample(1)

    @property
    def outline(self) -> dict[str, Any]:
        """The beginning of `document()`, or nothing if the source is not one JSON object."""
        if self.syntax != "json" or self._lines:
            return {}
        prefix = self._prefix
        return prefix.root if prefix and isinstance(prefix.root, dict) else {}

    def has(self, *paths: str) -> bool:
        """Whether `outline` has all these dotted paths.

        An array stands for its first object, and `*` for an object's first member.
        """
        return all(has_path(self.outline, path) for path in paths)

    def rows_have(self, *names: str) -> bool:
        """Whether some row of `sample` has all these fields."""
        return any(row.keys() >= set(names) for row in self.sample)

    def rows(self) -> JsonRows:
        """The rows of JSON Lines, CSV or Parquet, an array's elements, or a lone object."""
        if self.syntax == "parquet":
            return JsonLines(self._parquet_as_json, _content_of(self._parquet_as_json), 0)
        if self.syntax == "csv" and (table := self.table()):
            return table
        if self._lines:
            return self._lines
        whole = self._valid_document()
        return whole.root if isinstance(whole.root, JsonArray) else self._only_row(whole)

    def table(self, rate: HeaderRating | None = None, *, verbatim: bool = False) -> CsvRows | None:
        """The source as CSV, or None if no header is found among its first rows.

        The header is the row that `rate` rates highest, or else the first that is as wide as the
        table. With `verbatim`, cells keep their leading spaces, and `""` is text rather than None.
        """
        first_line = self.head[:1024].partition(b"\n")[0]
        is_json = self.head.lstrip().startswith((b"{", b"[{", b"[\n"))
        if is_json or b"\0" in first_line or first_line.startswith(PARQUET_MAGIC):
            return None
        head = self.head.decode(errors="replace")
        if rate:
            layout = layout_by_names(head, rate)
        else:
            layout = layout_by_shape(head, is_named_csv=self.suffix in _CSV_SUFFIXES)
        return CsvRows(self.path, self.start, layout, verbatim=verbatim) if layout else None

    def document(self) -> dict[str, Any]:
        """The source as one JSON object. Its arrays are `JsonRows`, which are read on demand."""
        whole = self._valid_document()
        if not isinstance(whole.root, dict):
            raise RowError("expected a JSON object", at=whole.start)
        self._opened_as_document = True
        return whole.root

    def document_as(self, schema: type[S]) -> S:
        """The members of `document()` that a Struct names, checked. A fault is an `InputError`."""
        try:
            # A small file is quicker to decode whole, and a folder may hold thousands.
            if self.path.stat().st_size <= limits.HEAD_BYTES:
                return checked(decode(self.path.read_bytes()), schema)
            document, names = self.document(), schema.__struct_encode_fields__
            return checked({n: load_json(document[n]) for n in names if n in document}, schema)
        except RowError as fault:
            fault.at = self.start if fault.at is None else fault.at
            raise self.error(fault) from None

    def array(self, *path: str) -> JsonRows:
        """The array of objects that these names lead to in `document()`, or an `InputError`."""
        found: Any = self.document()
        for name in path:
            found = found.get(name) if isinstance(found, dict) else None
        if not isinstance(found, JsonRows):
            cause = f"expected an array of objects in `{'.'.join(path)}`"
            raise self.error(RowError(cause, field=path))
        return found

    def companion(self, name: str) -> "Source | None":
        """The file at that path from this source's folder, or a compressed copy, if there is one.

        So that faults name the companion, pass it to `Rows`, or raise its `error()`.
        """
        if self._folder == self._scratch or os.path.isabs(name) or ".." in PurePath(name).parts:
            return None
        shown = self.name if self.is_folder else os.path.dirname(self.name)
        for path in (name, *(name + compression.suffix for compression in COMPRESSIONS)):
            if os.path.isfile(file := self._folder / path):
                found = Source(os.path.join(shown, path), file, self._scratch, self._mapping)
                found._is_companion = True
                self.companions.append(found)
                return found
        return None

    def files(self, pattern: str) -> Iterator["Source"]:
        """The companions that match a glob pattern, such as `*/result.json`, in order."""
        paths = sorted(path.relative_to(self._folder) for path in self._folder.glob(pattern))
        return filter(None, (self.companion(str(path)) for path in paths))

    def neighbours(self) -> list[str]:
        """The names in this source's folder, in order. A stream has none."""
        return [] if self._folder == self._scratch else sorted(os.listdir(self._folder))

    def check_unread(self) -> None:
        """Decode the parts of the document that the reader had no use for."""
        if not self._opened_as_document:
            return
        for rows in self._whole.arrays:
            if not rows.was_read:
                for _ in rows:
                    pass

    def error(self, fault: RowError) -> InputError:
        """`fault` with its file, line and column."""
        if fault.line is not None:
            where = Location(self.name, fault.line, fault.column)
            return InputError(fault.message, location=where, hint=fault.hint)
        at = fault.at
        if fault.field and at is None and self._opened_as_document:
            at = self._whole.start
        if fault.field and isinstance(at, int) and self.syntax == "json":
            scanner = Scanner(memoryview(self._text), at)
            with suppress(RowError):
                scanner.seek(fault.field)
                at = scanner.at
        return InputError(fault.message, location=self.locate(at), hint=fault.hint)

    def locate(self, place: Place | None) -> Location:
        if not isinstance(place, int):
            return Location(f"{self.name}[{place}]" if place else self.name)
        if self.syntax == "parquet":
            rows_before = _count_lines(_content_of(self._parquet_as_json), place) if place else 0
            return self.locate(f"row {rows_before + 1}")
        text, step = self._text, limits.SPAN_BYTES
        if self._is_from_memory:  # the caller never saw these lines, so a column means nothing
            return Location(self.name, _count_lines(text, place) + 1)
        line_start = text.rfind(b"\n", 0, place) + 1 or self.start
        columns = sum(
            len(text[at : min(at + step, place)].decode(errors="ignore"))
            for at in range(line_start, place, step)
        )
        return Location(self.name, _count_lines(text, place) + 1, columns + 1)

    @cached_property
    def _text(self) -> bytes | mmap.mmap:
        return b"" if self.is_folder else _content_of(self.path)

    @cached_property
    def _parquet_as_json(self) -> Path:
        lines = parquet.json_lines(self.path)
        try:
            return expand(lines, "Parquet", lambda: self.size, self._scratch)
        except RowError as fault:
            raise self._attributed(fault) from None

    def _table_sample(self) -> list[dict[str, Any]]:
        if self.syntax == "csv":
            return self.rows().sample(_SAMPLE_ROWS)
        first_batch = next(parquet.json_lines(self.path, _SAMPLE_ROWS), b"")
        return [decode(line) for line in first_batch.splitlines()]

    @cached_property
    def _lines(self) -> JsonLines | None:
        """The source as JSON Lines, if that is what it is, even with its first line damaged."""
        if self.head.startswith(TAR_MAGIC, TAR_MAGIC_OFFSET):  # a tar of JSON Lines looks alike
            return None
        is_lines = has_json_lines(self._text, self.start, _SAMPLE_ROWS)
        return JsonLines(self.path, self._text, self.start) if is_lines else None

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

    def _valid_document(self) -> Document:
        if self._whole.fault:
            raise self._attributed(self._whole.fault)
        return self._whole

    def _attributed(self, fault: RowError) -> InputError | RowError:
        """Locate a companion's fault here, since the core blames the main file for a `RowError`."""
        return self.error(fault) if self._is_companion else fault

    def _only_row(self, document: Document) -> JsonArray:
        rows = JsonArray(self.path)
        rows.append(document.start, len(self._text))
        return rows


def _content_of(path: Path) -> bytes | mmap.mmap:
    """A small file's bytes, or a memory map of a larger one."""
    with path.open("rb", buffering=0) as file:
        if path.stat().st_size <= limits.MIB:
            return file.read()
        return mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)


def _count_lines(text: bytes | mmap.mmap, end: int) -> int:
    step = limits.SPAN_BYTES
    return sum(text[at : min(at + step, end)].count(b"\n") for at in range(0, end, step))
