"""Decompresses and decodes an input to a plain, seekable UTF-8 file."""

import io
import json
import shutil
import tempfile
from collections.abc import Callable, Iterator
from importlib import import_module
from pathlib import Path
from typing import IO, NamedTuple

from evalkit._errors import RowError
from evalkit._source import limits
from evalkit._source.limits import MIB

PARQUET_MAGIC = b"PAR1"
ZIP_MAGIC = b"PK\x03\x04"
TAR_MAGIC, TAR_MAGIC_OFFSET = (b"ustar\0", b"ustar  \0"), 257
_USUAL_EXPANSION = 10
_ZSTD_INPUT_BYTES = 1024  # which can expand to 32 MiB at most


class Compression(NamedTuple):
    name: str
    suffix: str
    magic: tuple[bytes, ...]
    module: str | None
    """The standard library's module for it, if there is one."""


COMPRESSIONS = (
    Compression("gzip", ".gz", (b"\x1f\x8b",), "gzip"),
    Compression("zstd", ".zst", (b"\x28\xb5\x2f\xfd", b"\x50\x2a\x4d\x18"), None),
    Compression("bzip2", ".bz2", tuple(b"BZh%d" % level for level in range(1, 10)), "bz2"),
    Compression("xz", ".xz", (b"\xfd7zX",), "lzma"),
)


def uncompressed_name(name: str) -> str:
    """A file's name without a final `.gz`, `.zst`, `.bz2` or `.xz`."""
    for compression in COMPRESSIONS:
        if name.lower().endswith(compression.suffix):
            return name[: -len(compression.suffix)]
    return name


def spool(stream: IO[bytes], scratch: Path) -> Path:
    """Copy a pipe to a file."""
    with tempfile.NamedTemporaryFile(dir=scratch, delete=False) as copy:
        shutil.copyfileobj(stream, copy, MIB)
    return Path(copy.name)


def unpack(path: Path, scratch: Path) -> Path:
    """`path` itself, or a copy that is no longer compressed, UTF-16 or UTF-32."""
    if compression := _compression_of(path):
        with path.open("rb") as packed:
            blocks = _decompressed(packed, compression)
            path = expand(blocks, compression.name, packed.tell, scratch)
    encoding = json.detect_encoding(_magic(path))
    return path if encoding.startswith("utf-8") else _recode(path, encoding, scratch)


def expand(
    blocks: Iterator[bytes], name: str, bytes_read: Callable[[], int], scratch: Path
) -> Path:
    """Write decompressed data to a file, unless it grows past the limit."""
    with tempfile.NamedTemporaryFile(dir=scratch, delete=False) as copy:
        for block in blocks:
            copy.write(block)
            if copy.tell() > max(limits.MAX_ROW_BYTES, limits.MAX_EXPANSION * bytes_read()):
                raise RowError(
                    f"the {name} data expands past the limit of "
                    f"{limits.MAX_EXPANSION} times its size",
                    hint="If you trust the file, save it as uncompressed text first.",
                )
    return Path(copy.name)


def holds_more_than(size: int, path: Path) -> bool:
    """Whether a file's content is likely to exceed `size` bytes, once it is decompressed."""
    try:
        packed = path.stat().st_size
        if packed <= size < packed * _USUAL_EXPANSION:
            return _magic(path) in (ZIP_MAGIC, PARQUET_MAGIC) or bool(_compression_of(path))
    except OSError:
        return False  # opening it reports the cause
    return packed > size


def _magic(path: Path) -> bytes:
    with path.open("rb", buffering=0) as file:
        return file.read(4)


def _compression_of(path: Path) -> Compression | None:
    magic = _magic(path)
    return next((known for known in COMPRESSIONS if magic.startswith(known.magic)), None)


def _decompressed(packed: IO[bytes], compression: Compression) -> Iterator[bytes]:
    try:
        if compression.module:
            with import_module(compression.module).open(packed) as stream:
                while block := stream.read(MIB):
                    yield block
        else:
            yield from _zstd_blocks(packed)
    except Exception as error:  # each library has errors of its own
        raise RowError(f"the {compression.name} data is damaged: {error}") from None


def _zstd_blocks(packed: IO[bytes]) -> Iterator[bytes]:
    """Decompress frame by frame, since `zstandard.open` does not notice a truncated file."""
    from zstandard import ZstdDecompressor

    decompressor = ZstdDecompressor()
    frame = decompressor.decompressobj()
    while data := frame.unused_data or packed.read(_ZSTD_INPUT_BYTES):
        if frame.eof:
            frame = decompressor.decompressobj()
        yield frame.decompress(data)
    if not frame.eof:
        raise EOFError("it ends too early")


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
