"""The members of a zip archive, unpacked within limits and in any process.

`zipfile` is only used to list them, since before Python 3.14 it cannot read Zstandard.
"""

import struct
import zipfile
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO, NamedTuple

import zstandard

from evalkit import MAX_EXPANSION, MAX_ROW_BYTES, SPAN_BYTES, RowError

_ZSTANDARD = 93
_ENCRYPTED, _UTF8_NAME = 0x1, 0x800  # flags
_LOCAL_HEADER = struct.Struct("<26xHH")  # ends with the lengths of the name and the extra field
_DIRECTORY_ENTRY = b"PK\1\2"
_COPY_AGAIN = "Copy it again, or wait until Inspect has finished writing it."


class Member(NamedTuple):
    name: str
    offset: int
    method: int
    packed_size: int
    size: int
    checksum: int


class Members(NamedTuple):
    """A span whose rows are members."""

    path: Path
    members: list[Member]

    def rows(self) -> Iterator[tuple[str, bytes | RowError]]:
        zstd = zstandard.ZstdDecompressor()
        with self.path.open("rb") as file:
            for member in self.members:
                yield member.name, _content(file, member, zstd)


def list_members(path: Path) -> dict[str, Member]:
    """The archive's members by name. Where a name is repeated, the last one counts."""
    try:
        with zipfile.ZipFile(path) as archive:
            infos = archive.infolist()
        _check_directory(path, infos)
    except (zipfile.BadZipFile, NotImplementedError, ValueError, OSError):
        raise RowError("the zip archive is damaged or cut short", hint=_COPY_AGAIN) from None
    if any(info.flag_bits & _ENCRYPTED for info in infos):
        raise RowError("the zip archive is encrypted")
    members = {}
    for info in infos:
        name, offset, method = info.orig_filename, info.header_offset, info.compress_type
        members[name] = Member(name, offset, method, info.compress_size, info.file_size, info.CRC)
    return members


def _check_directory(path: Path, infos: list[zipfile.ZipInfo]) -> None:
    """Compare the directory with the members' headers, since damage to it would hide samples."""
    with path.open("rb", buffering=0) as file:
        for info in infos:
            name = info.orig_filename.encode("utf-8" if info.flag_bits & _UTF8_NAME else "cp437")
            file.seek(info.header_offset + _LOCAL_HEADER.size)
            if file.read(len(name)) != name or _DIRECTORY_ENTRY in info.extra + info.comment:
                raise zipfile.BadZipFile


def spans(path: Path, members: list[Member]) -> Iterator[Members]:
    unpacked = sum(member.size for member in members if member.size <= MAX_ROW_BYTES)
    if unpacked > max(MAX_ROW_BYTES, MAX_EXPANSION * path.stat().st_size):
        raise RowError(
            f"the zip archive expands past the limit of {MAX_EXPANSION} times its size",
            hint="If you trust the log, use `inspect log convert --to json` first.",
        )
    start = size = 0
    for end, member in enumerate(members, 1):
        size += member.size
        if size > SPAN_BYTES or end == len(members):
            yield Members(path, members[start:end])
            start, size = end, 0


def _content(file: BinaryIO, member: Member, zstd: zstandard.ZstdDecompressor) -> bytes | RowError:
    if max(member.size, member.packed_size) > MAX_ROW_BYTES:
        cause = f"the member is larger than the limit of {MAX_ROW_BYTES >> 20} MiB when unpacked"
        return RowError(cause, at=member.name)
    if member.method not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED, _ZSTANDARD):
        cause = f"zip method {member.method} is not read; Zstandard and deflate are"
        return RowError(cause, at=member.name)
    try:
        file.seek(member.offset)
        file.seek(sum(_LOCAL_HEADER.unpack(file.read(_LOCAL_HEADER.size))), 1)
        content = file.read(member.packed_size)
        # One byte past the stated size exposes a false one, without unpacking the rest.
        if member.method == _ZSTANDARD:
            content = zstd.stream_reader(content, read_across_frames=True).read(member.size + 1)
        elif member.method == zipfile.ZIP_DEFLATED:
            content = zlib.decompressobj(-zlib.MAX_WBITS).decompress(content, member.size + 1)
        if len(content) == member.size and zlib.crc32(content) == member.checksum:
            return content
    except (OSError, ValueError, struct.error, zlib.error, zstandard.ZstdError):
        pass
    return RowError("the member's data is damaged", hint=_COPY_AGAIN, at=member.name)
