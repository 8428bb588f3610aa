"""Names the cause when a file is empty, packed, or not the JSON that it should be."""

import re
from collections.abc import Iterator

from evalkit._errors import InputError, Location, RowError, UnclaimedError
from evalkit._source.decoding import not_json
from evalkit._source.limits import HEAD_BYTES
from evalkit._source.source import Source
from evalkit._source.unpacking import TAR_MAGIC, TAR_MAGIC_OFFSET, ZIP_MAGIC

_JSON_SUFFIXES = (".json", ".jsonl", ".ndjson")
RESULT_SUFFIXES = (*_JSON_SUFFIXES, ".csv", ".tsv")
_JSON_START = re.compile(rb"\{|\[\s*([\[\]{\"]|[-\d.]+\s*[,\]]|$)")
_LATER_JSON = re.compile(rb"^(\{\s*\"|\[\s*\{)", re.MULTILINE)
_WORKBOOK = "a spreadsheet workbook", 'Save the sheet with the results as "CSV UTF-8".'
_UNPACK = "Unpack it, and name the folder or the files in it."
_CONTAINERS = (
    (0, ZIP_MAGIC, "a zip archive", _UNPACK),
    (0, b"\xd0\xcf\x11\xe0", *_WORKBOOK),
    (TAR_MAGIC_OFFSET, TAR_MAGIC, "a tar archive", _UNPACK),
    (0, b"version https://git-lfs", "only a Git LFS pointer", "Fetch it with `git lfs pull`."),
)


def _error_type(source: Source) -> type[InputError]:
    """`UnclaimedError`, for which a folder's file is skipped, unless the suffix is of results."""
    return InputError if source.suffix in RESULT_SUFFIXES else UnclaimedError


def require_content(source: Source) -> None:
    try:
        is_empty = not source.head.strip() and len(source.head) < HEAD_BYTES
    except InputError as error:
        raise _error_type(source)(error.message, location=error.location, hint=error.hint) from None
    if is_empty:
        raise _error_type(source)("the file is empty", location=Location(source.name, 1, 1))


def packaging_of(source: Source) -> Iterator[InputError]:
    """Yield an error if the file is an archive, a workbook or a Git LFS pointer."""
    head = source.head
    for offset, magic, kind, hint in _CONTAINERS:
        if head.startswith(magic, offset):
            is_workbook = magic == ZIP_MAGIC and (b"xl/" in head or source.suffix == ".ods")
            kind, hint = _WORKBOOK if is_workbook else (kind, hint)
            cause = f"the file is {kind}"
            yield _error_type(source)(cause, location=Location(source.name), hint=hint)


def damage_in(source: Source, *, has_reasons: bool) -> Iterator[InputError]:
    """Why no reader could claim the file, if its packaging or its JSON is at fault.

    With `has_reasons`, readers have said why they declined, so the JSON is not parsed for faults.
    """
    yield from packaging_of(source)
    where, head = Location(source.name, 1, 1), source.head.lstrip()
    if not _JSON_START.match(head):
        if _LATER_JSON.search(head) and not source.sample:
            first_line = not_json(head)
            yield _error_type(source)(first_line.message, location=where, hint=first_line.hint)
        elif source.suffix in _JSON_SUFFIXES:
            yield InputError(
                "the file is named as JSON, but starts with something else",
                location=where,
                hint="Look for a traceback, a log line or a Markdown fence at its top.",
            )
    elif not has_reasons:
        try:
            rows = source.rows()
            if not source.outline:
                next(iter(rows), None)
        except RowError as fault:
            where = source.locate(fault.at)
            yield _error_type(source)(fault.message, location=where, hint=fault.hint)
