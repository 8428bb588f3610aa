"""Parquet as JSON Lines, so that its rows are split, checked and located like any others.

A child process decodes it. On a damaged file arro3 panics, which prints, and may abort the process.
"""

import subprocess
import sys
from collections.abc import Generator
from itertools import islice
from pathlib import Path

from evalkit._errors import RowError

_BATCH_ROWS = 256
_DECODER = """
import sys
batch_rows, *sys.path = sys.argv[1:]
from arro3.io import read_parquet, write_ndjson
from io import BytesIO

for batch in read_parquet(sys.stdin.buffer, batch_size=int(batch_rows)):
    write_ndjson(batch, lines := BytesIO(), explicit_nulls=True)
    sys.stdout.buffer.write(lines.getbuffer())
    sys.stdout.flush()
"""


def json_lines(path: Path, batch_rows: int = _BATCH_ROWS) -> Generator[bytes, None, None]:
    """A line for each row, a batch at a time. Times become ISO 8601 text, and NaN becomes null."""
    command = [sys.executable, "-S", "-c", _DECODER, str(batch_rows), *sys.path]
    with (
        path.open("rb") as file,
        subprocess.Popen(
            command, stdin=file, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL
        ) as decoder,
    ):
        assert decoder.stdout
        while lines := b"".join(islice(decoder.stdout, batch_rows)):
            yield lines
    if decoder.returncode:
        raise RowError(
            "the Parquet file cannot be read",
            hint="It may be damaged or cut short. Write or copy it again.",
        )
