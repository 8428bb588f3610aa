"""Result files of people's own harnesses: JSONL, JSON arrays, wrapped JSON, CSV and Parquet.

`inference` makes a mapping once: `layout` finds the rows, and `grades` and `identity` choose the
fields by the `names` in a `sample`. `evalkit_plugins.mapping` then converts the rows.
"""

from collections.abc import Iterator
from functools import partial

from evalkit import Reader, hookimpl
from evalkit_plugins.mapping.reader import table_reader
from evalkit_plugins.readers.generic import exported
from evalkit_plugins.readers.generic.reader import claim, read

_FORMATS = {
    "jsonl": ("json", "Any results as JSONL, a JSON array or wrapped JSON"),
    "csv": ("csv", "Any results as a table with one row for each"),
    "parquet": ("parquet", "Any results as Parquet, with one row for each"),
}


@hookimpl
def evalkit_readers() -> Iterator[Reader]:
    for name, (syntax, summary) in _FORMATS.items():
        claim_syntax = partial(claim, syntax)
        yield Reader(name, claim_syntax, read, summary, version="2", define_format=table_reader)
    yield Reader(
        "evalkit", exported.claim, exported.read, "What `evalkit export` wrote", version="2"
    )
