"""A chunk of results on disk, with the small index of it that stays in memory."""

import os
import pickle
from array import array
from collections.abc import Iterable, Sequence
from itertools import compress
from pathlib import Path
from typing import Any

import msgspec
from arro3.core import Array
from arro3.io import read_ipc_stream, write_ipc_stream
from attrs import Factory, define
from xxhash import xxh3_64_intdigest

from evalkit._errors import Place
from evalkit._pipeline.tally import Tally
from evalkit._records import System
from evalkit._tables import WHOLE, Batch

_pack = msgspec.msgpack.Encoder().encode
_RESULTS, _CASES, _PLACES = "", ".cases", ".places"
UNMASKED = "unmasked_"
"""Begins the name of a column that has another's true values. It never reaches a store."""


@define(eq=False, repr=False, kw_only=True)
class Part:
    """Each row refers to one of the part's own cases, and to one of its systems, by index."""

    path: str
    case_ids: list[tuple[tuple[Any, ...], int | None]]
    """Each case's `CaseId`, as a plain tuple since those are quick to pickle, and its test."""
    systems: list[System]
    case_refs: "array[int]"
    system_refs: "array[int]"
    runtime_vars: set[str]
    tally: Tally
    id_digests: "array[int]"
    """Of the rows that have a producer's id, sorted."""
    content_digest: int
    """The sum over the other rows, which is the same in any order."""
    result_bytes: int = 0
    """Of the largest column, as is `case_bytes`."""
    case_bytes: int = 0
    shard: int = 0
    """Its source's number in the run. The draft sets this and `sightings`."""
    sightings: "array[int]" = Factory(lambda: array("I"))
    """The run's number for each of its cases."""

    def __len__(self) -> int:
        return len(self.case_refs)

    def save(self, results: Batch, cases: Batch, places: Sequence[Place | None]) -> None:
        try:
            write_ipc_stream(results, self.path + _RESULTS, compression=None)
            write_ipc_stream(cases, self.path + _CASES, compression=None)
        except Exception as error:  # the library has no narrower type for a full disk
            raise OSError(str(error).removeprefix("Io error: ")) from None
        Path(self.path + _PLACES).write_bytes(pickle.dumps(places))
        self.result_bytes, self.case_bytes = (
            max(column.nbytes for column in batch.columns) for batch in (results, cases)
        )

    def systems_seen(self, bits: Sequence[int]) -> list[int]:
        """For each of its cases, the `bits` of those of its systems that have a result on it."""
        seen = [0] * len(self.sightings)
        for case, system in zip(self.case_refs, self.system_refs, strict=True):
            seen[case] |= bits[system]
        return seen

    def results(self) -> Batch:
        return read_ipc_stream(self.path + _RESULTS).read_next_batch()

    def cases(self, refs: Sequence[int] | None = None) -> Batch:
        cases = read_ipc_stream(self.path + _CASES).read_next_batch()
        is_all = refs is None or len(refs) == cases.num_rows
        return cases if is_all else cases.take(Array(refs or (), WHOLE))

    def places(self) -> list[Place | None]:
        return list(pickle.loads(Path(self.path + _PLACES).read_bytes()))

    def discard(self) -> None:
        for suffix in (_RESULTS, _CASES, _PLACES):
            os.remove(self.path + suffix)

    def drop_repeats(self, repeated: set[int], seen: set[int]) -> None:
        """Keep a row whose digest is in `repeated` only the first time that it is `seen`."""
        batch = self.results()
        ids, outcomes, scores = (true_values(batch, n) for n in ("row_id", "outcome", "score"))
        keep = []
        for digest in digests(ids, outcomes, scores):
            keep.append(digest not in seen)
            if digest in repeated:
                seen.add(digest)

        def kept(values: Iterable[Any]) -> list[Any]:
            return list(compress(values, keep))

        rows = Array(kept(range(len(keep))), WHOLE)
        self.save(batch.take(rows), self.cases(), kept(self.places()))
        self.case_refs = array("I", kept(self.case_refs))
        self.system_refs = array("I", kept(self.system_refs))
        self.tally = Tally.of(kept(outcomes), kept(scores))
        self.id_digests = id_digests(kept(ids), kept(outcomes), kept(scores))


def true_values(results: Batch, name: str) -> list[Any]:
    """A column as it was before it was masked."""
    is_masked = UNMASKED + name in results.column_names
    return list(results[UNMASKED + name if is_masked else name].to_pylist())


def id_digests(
    ids: Sequence[str | None], outcomes: Sequence[str], scores: Sequence[float | None]
) -> "array[int]":
    return array("Q", sorted(compress(digests(ids, outcomes, scores), ids)) if any(ids) else ())


def digests(*columns: Sequence[Any]) -> list[int]:
    """One for each row."""
    try:
        return list(map(xxh3_64_intdigest, map(_pack, zip(*columns, strict=True))))
    except (OverflowError, UnicodeError):
        return list(map(_digest_of_odd_row, zip(*columns, strict=True)))


def _digest_of_odd_row(row: tuple[Any, ...]) -> int:
    try:
        return xxh3_64_intdigest(_pack(row))
    except (OverflowError, UnicodeError):  # a huge integer, or a lone surrogate
        return xxh3_64_intdigest(ascii(row).encode())
