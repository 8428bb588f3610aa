"""From what the user named to a plain, seekable file."""

import gzip
import io
import json
import shutil
import tempfile
import zlib
from pathlib import Path
from typing import IO

from evalkit._errors import RowError
from evalkit._source.limits import MAX_EXPANSION, MAX_ROW_BYTES, MIB

_GZIP_MAGIC = b"\x1f\x8b"
_ZIP_MAGIC = b"PK\x03\x04"
_USUAL_EXPANSION = 10


def spool(stream: IO[bytes], scratch: Path) -> Path:
    """Copy a pipe to a file."""
    with tempfile.NamedTemporaryFile(dir=scratch, delete=False) as copy:
        shutil.copyfileobj(stream, copy, MIB)
    return Path(copy.name)


def unpack(path: Path, scratch: Path) -> Path:
    """`path` itself, or a copy that is no longer gzip, UTF-16 or UTF-32."""
    if _magic(path).startswith(_GZIP_MAGIC):
        path = _gunzip(path, scratch)
    encoding = json.detect_encoding(_magic(path))
    return path if encoding.startswith("utf-8") else _recode(path, encoding, scratch)


def holds_more_than(size: int, path: Path) -> bool:
    """Whether a file's content is likely to exceed `size` bytes, once it is decompressed."""
    try:
        packed = path.stat().st_size
        if packed <= size < packed * _USUAL_EXPANSION:
            return _magic(path).startswith((_GZIP_MAGIC, _ZIP_MAGIC))
    except OSError:
        return False  # opening it reports the cause
    return packed > size


def _magic(path: Path) -> bytes:
    with path.open("rb", buffering=0) as file:
        return file.read(4)


def _gunzip(path: Path, scratch: Path) -> Path:
    with (
        path.open("rb") as packed,
        gzip.open(packed) as stream,
        tempfile.NamedTemporaryFile(dir=scratch, delete=False) as copy,
    ):
        try:
            while block := stream.read(MIB):
                copy.write(block)
                if copy.tell() > max(MAX_ROW_BYTES, MAX_EXPANSION * packed.tell()):
                    raise RowError(
                        f"the gzip data expands past the limit of {MAX_EXPANSION} times its size",
                        hint="If the file is sound, unpack it first.",
                    )
        except (EOFError, gzip.BadGzipFile, zlib.error) as error:
            raise RowError(f"the gzip data is damaged: {error}") from None
    return Path(copy.name)


def _recode(path: Path, encoding: str, scratch: Path) -> Path:
    with (
        path.open(encoding=encoding, newline="") as text,
        tempfile.NamedTemporaryFile(dir=scratch, delete=False) as copy,
        io.TextIOWrapper(copy, encoding="utf-8", newline="") as recoded,
    ):
        try:
            shutil.copyfileobj(text, recoded, MIB)
        except UnicodeError:
            raise RowError(f"the text is not valid {encoding.upper()}") from None
    return Path(copy.name)
