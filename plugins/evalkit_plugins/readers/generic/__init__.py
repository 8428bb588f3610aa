"""Result files of people's own harnesses: JSONL, JSON arrays, wrapped JSON, CSV and Parquet."""

from collections.abc import Iterator

from evalkit import Reader, hookimpl
from evalkit_plugins.readers.generic import exported
from evalkit_plugins.readers.generic.layouts import claim_csv, claim_json, claim_parquet, read


@hookimpl
def evalkit_readers() -> Iterator[Reader]:
    yield Reader(
        "jsonl", claim_json, read, "Any results as JSONL, a JSON array or wrapped JSON", version="2"
    )
    yield Reader(
        "csv", claim_csv, read, "Any results as a table with one row for each", version="2"
    )
    yield Reader(
        "parquet", claim_parquet, read, "Any results as Parquet, with one row for each", version="2"
    )
    yield Reader(
        "evalkit", exported.claim, exported.read, "What `evalkit export` wrote", version="2"
    )
