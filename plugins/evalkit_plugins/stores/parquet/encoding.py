"""One table of one run, as a Parquet file."""

import io
import os
from collections.abc import Iterator
from itertools import takewhile
from pathlib import Path
from typing import Any

from arro3.core import RecordBatchReader
from arro3.io import read_parquet, write_parquet
from xxhash import xxh3_64, xxh3_64_hexdigest

from evalkit import SCHEMAS, Batch, RunData, Table, conform_batch
from evalkit_plugins.engine.schema import LONG_TEXTS
from evalkit_plugins.stores.parquet.manifest import BLOCK_BYTES, File

_MOST_ROWS_IN_GROUP = 65_536
_COLUMN_BYTES_IN_GROUP = 16 << 20
_ROWS_IN_BATCH = 512
_ZSTD = "zstd(1)"
_FEW_RESULTS = 100
"""Up to this many, starting zstd on a narrow column takes longer than reading it."""


class _GuardedFile(io.FileIO):
    """Holds exceptions in `failure`: arro3 swallows those of a batch, and panics at a write's."""

    failure: BaseException | None = None

    def batches(self, data: RunData, table: Table) -> Iterator[Batch]:
        try:
            yield from takewhile(lambda _: not self.failure, data.batches(table))
        except BaseException as failure:
            self.failure = failure

    def write(self, content: Any) -> int:
        try:
            return super().write(content)
        except BaseException as failure:
            self.failure = failure
            return len(content)


def write_table(data: RunData, table: Table, folder: Path, name: str) -> File:
    """Write the file through to the disk, in `folder`. The store will know it as `name`."""
    with _GuardedFile(folder / Path(name).name, "x+") as file:
        write_parquet(
            RecordBatchReader.from_batches(SCHEMAS[table], file.batches(data, table)),
            file,
            compression=_ZSTD if data.run.results > _FEW_RESULTS else "snappy",
            column_compression=dict.fromkeys(LONG_TEXTS, _ZSTD),
            dictionary_enabled=False,  # beside compression, it only adds time and bytes
            max_row_group_size=_rows_in_group(data, table),
            skip_arrow_metadata=True,
        )
        if file.failure:
            raise file.failure
        os.fsync(file.fileno())
        file.seek(0)
        whole, blocks = xxh3_64(), []
        while block := file.read(BLOCK_BYTES):
            whole.update(block)
            blocks.append(xxh3_64_hexdigest(block))
        return File(name, file.tell(), whole.hexdigest(), blocks if len(blocks) > 1 else [])


def read_table(table: Table, path: Path) -> Iterator[Batch]:
    for batch in read_parquet(path, batch_size=_ROWS_IN_BATCH):
        yield conform_batch(table, batch)


def read_small_table(content: bytes | None, file: File) -> list[Batch]:
    """The file's rows, or none if it is missing or damaged."""
    if content is None or xxh3_64_hexdigest(content) != file.xxh3:
        return []
    return list(read_parquet(io.BytesIO(content)))


def _rows_in_group(data: RunData, table: Table) -> int:
    """The size of a row group: smaller for long texts, since a whole group is held in memory."""
    widest = max((size // rows for rows, size in data.sizes(table) if rows), default=4096)
    return max(1, min(_MOST_ROWS_IN_GROUP, _COLUMN_BYTES_IN_GROUP // (widest + 1)))
