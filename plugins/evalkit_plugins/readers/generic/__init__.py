"""Result files of people's own harnesses: JSONL, JSON arrays, wrapped JSON, CSV and Parquet.

`inference` builds a mapping once: `layout` finds the rows, `grades` and `identity` choose fields
from a `sample` by their `names`, and `doubts` warns. `evalkit_plugins.mapping` converts the rows.
"""

from collections.abc import Iterator
from functools import partial

from evalkit import Claim, Reader, Source, Strength, hookimpl

_FORMATS = {
    "jsonl": ("json", "Any results as JSONL, a JSON array or wrapped JSON"),
    "csv": ("csv", "Any results as a table with one row for each"),
    "parquet": ("parquet", "Any results as Parquet, with one row for each"),
}

_EXPORTED_FIELDS = frozenset({"run_id", "system_fingerprint", "case_key", "case_basis", "outcome"})


@hookimpl
def evalkit_readers() -> Iterator[Reader]:
    for name, (syntax, summary) in _FORMATS.items():
        yield Reader(
            name,
            partial(_claim, syntax),
            f"{__name__}.reader:read",
            summary,
            version="2",
            is_fallback=True,
            define_format="evalkit_plugins.mapping.reader:table_reader",
        )
    summary = "What `evalkit export` wrote"
    yield Reader("evalkit", _claim_export, f"{__name__}.exported:read", summary, version="2")


def _claim(syntax: str, source: Source) -> Claim | None:
    from evalkit_plugins.readers.generic.reader import claim

    return claim(syntax, source)


def _claim_export(source: Source) -> Claim | None:
    if source.syntax != "parquet" and b"case_basis" not in source.head:
        return None
    if any(_EXPORTED_FIELDS.issubset(row) for row in source.sample):
        return Claim(Strength.SIGNATURE, "its rows have the fields of `evalkit export`")
    return None
