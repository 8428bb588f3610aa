"""A manifest: a run's row and the files that hold its tables, with a checksum of both."""

import re

import msgspec
from xxhash import xxh3_64_hexdigest

from evalkit import Run, Table

TABLES: tuple[Table, ...] = ("cases", "results")
"""The tables that have files. Format 1 also repeated the run's row in `runs` and `systems`."""
RUN_ID = re.compile(r"[\w-]+")
DATA_FILE = re.compile(r"(?:manifests|data)/(?P<run>[\w-]+)/(?P<number>\d{8})-\w+-\w+\.parquet")
BLOCK_BYTES = 64 << 10


class File(msgspec.Struct, omit_defaults=True):
    path: str
    size: int
    xxh3: str
    blocks: list[str] = []
    """The digest of each block, so that a part can be verified alone. Format 1 has none."""


class Manifest(msgspec.Struct):
    """A manifest without a `run` records that the run was deleted."""

    run: Run | None = None
    files: dict[Table, File] = {}
    deleted: str | None = None
    """The deleted run's `source_key`. Format 1 has none."""
    superseded: bool = False
    has_checksum: bool = True
    """False for a run's manifest in format 1."""


# Unknown fields are refused, or one flipped bit in a name could make a run look deleted.
class _Encoded(msgspec.Struct, omit_defaults=True, forbid_unknown_fields=True):
    run: msgspec.Raw = msgspec.Raw()
    files: msgspec.Raw = msgspec.Raw()
    xxh3: str | None = None
    deleted: str | None = None
    superseded: bool = False

    def checksum(self) -> str:
        return xxh3_64_hexdigest(bytes(self.run) + bytes(self.files))


def encode(manifest: Manifest) -> bytes:
    encoded = _Encoded(deleted=manifest.deleted, superseded=manifest.superseded)
    if manifest.run:
        encoded.run = msgspec.Raw(msgspec.json.encode(manifest.run))
        encoded.files = msgspec.Raw(msgspec.json.encode(manifest.files))
        encoded.xxh3 = encoded.checksum()
    return msgspec.json.encode(encoded)


def decode(content: bytes, run_id: str) -> Manifest | None:
    """That run's manifest, or None if the content is damaged."""
    try:
        encoded = msgspec.json.decode(content, type=_Encoded)
        if not encoded.run and not encoded.files:
            return Manifest(deleted=encoded.deleted, superseded=encoded.superseded)
        run = msgspec.json.decode(encoded.run, type=Run)
        files = msgspec.json.decode(encoded.files, type=dict[Table, File])
    except (msgspec.DecodeError, UnicodeError):
        return None
    names = (DATA_FILE.fullmatch(file.path) for file in files.values())
    is_of_run = run.id == run_id and all(name and name["run"] == run_id for name in names)
    is_whole = is_of_run and files.keys() >= set(TABLES)
    if not is_whole or encoded.xxh3 not in (None, encoded.checksum()):
        return None
    return Manifest(run, files, has_checksum=encoded.xxh3 is not None)
