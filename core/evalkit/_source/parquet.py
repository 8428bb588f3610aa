"""Parquet as JSON Lines, so that its rows are split, checked and located like any others."""

import io
from collections.abc import Generator
from pathlib import Path

from evalkit._errors import RowError
from evalkit._source.unpacking import PARQUET_MAGIC

_BATCH_ROWS = 256


def json_lines(path: Path, batch_rows: int = _BATCH_ROWS) -> Generator[bytes, None, None]:
    """A line for each row, a batch at a time. Times become ISO 8601 text, and NaN becomes null."""
    from arro3.io import read_parquet, write_ndjson

    try:
        with path.open("rb") as file:  # arro3 cannot open a path that is not UTF-8
            file.seek(-len(PARQUET_MAGIC), io.SEEK_END)
            if file.read() != PARQUET_MAGIC:  # arro3 would panic, which prints
                raise ValueError("its end is missing")
            for batch in read_parquet(file, batch_size=batch_rows):
                lines = io.BytesIO()
                write_ndjson(batch, lines, explicit_nulls=True)
                yield lines.getvalue()
    except (KeyboardInterrupt, GeneratorExit):
        raise
    except BaseException as error:  # a panic in Rust is not an Exception
        raise RowError(
            f"the Parquet file cannot be read: {error}",
            hint="It may be damaged or cut short. Write or copy it again.",
        ) from None
