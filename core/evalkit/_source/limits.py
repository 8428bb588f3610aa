"""How large an input may be."""

from evalkit._errors import RowError

MIB = 1 << 20

MAX_ROW_BYTES = 128 * MIB
MAX_DEPTH = 200  # set by the JSON decoder
MAX_EXPANSION = 500
"""How many times larger a compressed file may be unpacked. `MAX_ROW_BYTES` is always allowed."""

HEAD_BYTES = 1 << 16
"""The size of `Source.head`."""
PREFIX_BYTES = 32 * MIB
"""How much of a JSON document is looked at to detect its format."""
SPAN_BYTES = 4 * MIB
"""How much of a source is converted at a time, and so by one worker."""
LARGE_FILE = 8 * MIB
"""Past this size, it is worth starting workers, and asking the store first if it has the file."""


def row_too_large(at: int) -> RowError:
    return RowError(f"the row is larger than the limit of {MAX_ROW_BYTES // MIB} MiB", at=at)
