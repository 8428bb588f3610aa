"""Turns a stretch of results into a column batch on disk, plus a small index of it."""

import os
import pickle
import tempfile
from array import array
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from itertools import chain, compress
from math import isfinite
from operator import attrgetter, not_
from pathlib import Path
from typing import Any, NamedTuple

import msgspec
from arro3.core import Array, RecordBatch, Schema
from arro3.io import read_ipc_stream, write_ipc_stream
from attrs import define, evolve, fields
from xxhash import xxh3_64_intdigest

from evalkit import _tables as tables
from evalkit._errors import Place, RowError
from evalkit._pipeline.conversion import Converted
from evalkit._pipeline.reading import ReaderCrash
from evalkit._records import OUTCOME_OF_VERDICT, Case, CaseId, System
from evalkit._secrets import mask, mask_urls
from evalkit._source.rows import Span

_CHECK_FIELDS = [field.name for field in tables.CHECK_FIELDS]
_CONTENT = (
    "outcome", "score", "error", "reason", "output", "latency_ms", "cost", "total_tokens",
    "metrics", "trial", "metadata",
)  # fmt: skip
_pack = msgspec.msgpack.Encoder().encode
_case_as_tuple = attrgetter(*(field.name for field in fields(Case)))
_STAGED = Schema(tables.COLUMNS["results"][4:])  # the references come later


@define
class Part:
    """Some results on disk. Its references are indexes into its own cases and systems."""

    path: str
    case_ids: list[tuple[Any, ...]]
    """Each case's `CaseId` and test, as plain tuples since those are quick to pickle."""
    systems: list[System]
    case_refs: "array[int]"
    system_refs: "array[int]"
    runtime_vars: set[str]
    tally: Counter[str | float]
    id_digests: "array[int]"
    """Of the rows that have a producer's id, sorted."""
    content_digest: int
    """The sum over the other rows, which is the same in any order."""
    column_bytes: int
    cases_bytes: int

    def __len__(self) -> int:
        return len(self.case_refs)

    def batch(self) -> RecordBatch:
        return read_ipc_stream(self.path).read_next_batch()

    def cases(self) -> list[tuple[Any, ...]]:
        """Each as the arguments of `Case`."""
        return self._cases_and_places()[0]

    def places(self) -> list[Place | None]:
        return self._cases_and_places()[1]

    def _cases_and_places(self) -> tuple[list[tuple[Any, ...]], list[Place | None]]:
        return pickle.loads(Path(self.path + ".cases").read_bytes())  # type: ignore[no-any-return]

    def discard(self) -> None:
        os.remove(self.path)
        os.remove(self.path + ".cases")

    def drop_repeats(self, repeated: set[int], seen: set[int]) -> None:
        """Keep a row whose digest is in `repeated` only the first time that it is `seen`."""
        batch = self.batch()
        ids, outcomes, scores = (batch[name].to_pylist() for name in ("row_id", "outcome", "score"))
        digests, keep = _digests(ids, outcomes, scores), []
        for digest in digests:
            keep.append(digest not in seen)
            if digest in repeated:
                seen.add(digest)
        rows = Array(list(compress(range(len(keep)), keep)), tables.WHOLE)
        _save(self.path, batch.take(rows), self.cases(), list(compress(self.places(), keep)))
        self.case_refs = array("I", compress(self.case_refs, keep))
        self.system_refs = array("I", compress(self.system_refs, keep))
        self.tally = _tally(list(compress(outcomes, keep)), list(compress(scores, keep)))
        self.id_digests = array(
            "Q", sorted(compress(digests, map(all, zip(ids, keep, strict=True))))
        )


class Staged(NamedTuple):
    """What came of one span."""

    part: Part | None
    faults: list[RowError]
    reached: Place | None


class Stager(NamedTuple):
    folder: Path
    identify: Callable[[Sequence[Case]], list[CaseId]]
    ignore_vars: tuple[str, ...]

    def stage_span(self, convert: Callable[[Span], Converted], span: Span) -> Staged:
        return self.stage(convert(span))

    def stage(self, converted: Converted) -> Staged:
        if not converted.places:
            return Staged(None, converted.faults, None)
        try:
            part = self._part(converted.columns, converted.places)
        except (TypeError, AttributeError, KeyError, OverflowError) as error:
            hint = "A field of a record has the wrong type."
            raise ReaderCrash(f"{type(error).__name__}: {error}", hint=hint) from error
        return Staged(part, converted.faults, converted.places[-1])

    def _part(self, columns: dict[str, Sequence[Any]], places: Sequence[Place | None]) -> Part:
        cases, case_refs = _distinct_cases(columns.pop("case"))
        systems, system_refs = _distinct_systems(columns.pop("system"))
        _settle_outcomes(columns)
        ids = columns["row_id"] = columns.pop("id")
        batch = _batch(columns)

        content_digest = 0
        if not all(ids):
            of_case = _digests([(c.id, c.task, c.input, c.vars) for c in cases])
            of_system = _digests([(s.name, s.provider, s.variant, s.column) for s in systems])
            rows = _digests(
                [of_case[ref] for ref in case_refs],
                [of_system[ref] for ref in system_refs],
                *(columns[name] for name in _CONTENT),
            )
            content_digest = sum(compress(rows, map(not_, ids)))
        id_digests = _digests(ids, columns["outcome"], columns["score"]) if any(ids) else ()

        if self.ignore_vars:
            cases = [_without_vars(case, self.ignore_vars) for case in cases]
        handle, path = tempfile.mkstemp(dir=self.folder)
        os.close(handle)
        _save(path, batch, list(map(_case_as_tuple, cases)), places)
        return Part(
            path,
            [(*id_, case.test) for id_, case in zip(self.identify(cases), cases, strict=True)],
            systems,
            array("I", case_refs),
            array("I", system_refs),
            {name for case in cases for name in case.runtime_vars},
            _tally(columns["outcome"], columns["score"]),
            array("Q", sorted(compress(id_digests, ids))),
            content_digest,
            max(column.nbytes for column in batch.columns),
            os.path.getsize(path + ".cases"),
        )


def _distinct_cases(cases: Sequence[Case]) -> tuple[list[Case], list[int]]:
    """Fold the rows that describe a case alike, so that it is identified only once."""
    distinct: list[Case] = []
    latest: dict[object, int] = {}
    refs = []
    ref: int | None = None
    for case in cases:
        if ref is not None and case is distinct[ref]:
            refs.append(ref)
            continue
        handle: object = case.id if case.test is None else case.test
        if handle is None:
            handle = case.input if type(case.input) is str else object()
        ref = latest.get(handle)
        if ref is None or distinct[ref] != case:
            ref = latest[handle] = len(distinct)
            distinct.append(case)
        refs.append(ref)
    return distinct, refs


def _distinct_systems(systems: Sequence[System]) -> tuple[list[System], list[int]]:
    """Readers mostly reuse their objects, which are quicker to tell apart than their values."""
    addresses = list(map(id, systems))
    distinct: dict[System, int] = {}
    refs = {
        address: distinct.setdefault(system, len(distinct))
        for address, system in dict(zip(addresses, systems, strict=True)).items()
    }
    return list(distinct), [refs[address] for address in addresses]


def _without_vars(case: Case, names: Sequence[str]) -> Case:
    if not case.vars:
        return case
    return evolve(case, vars={name: v for name, v in case.vars.items() if name not in names})


def _settle_outcomes(columns: dict[str, Sequence[Any]]) -> None:
    """An error has no verdict and no score, and a missing score falls back to the verdict."""
    passed, scores, errors = (list(columns[name]) for name in ("passed", "score", "error"))
    outcomes = list(map(OUTCOME_OF_VERDICT.__getitem__, passed))
    for row, score in enumerate(scores):
        if errors[row] is not None:
            outcomes[row], passed[row], scores[row] = "error", None, None
            errors[row] = mask_urls(str(errors[row]))
        elif score is None or not isfinite(score):
            scores[row] = None if passed[row] is None else float(passed[row])
        elif type(score) is not float:
            scores[row] = float(score)
    columns.update(outcome=outcomes, passed=passed, score=scores, error=errors)


def _batch(columns: dict[str, Sequence[Any]]) -> RecordBatch:
    metrics, checks = columns["metrics"], list(chain.from_iterable(columns["checks"]))
    filled = list(filter(None, metrics))
    values = chain.from_iterable(named.values() for named in filled)
    built: dict[str, Any] = {
        "metrics": tables.list_column(
            [len(named) if named else 0 for named in metrics],
            [list(chain.from_iterable(filled)), list(values)],
            tables.METRIC_FIELDS,
        ),
        "checks": tables.list_column(
            map(len, columns["checks"]),
            tables.transpose(checks, _CHECK_FIELDS),
            tables.CHECK_FIELDS,
        ),
        "metadata": [tables.json_text(mask(m)) if m else None for m in columns["metadata"]],
    }
    return tables.batch(_STAGED, columns | built)


def _digests(*columns: Iterable[Any]) -> list[int]:
    rows = list(zip(*columns, strict=True))
    try:
        return list(map(xxh3_64_intdigest, map(_pack, rows)))
    except (OverflowError, UnicodeError):
        return [_digest_of_odd_row(row) for row in rows]


def _digest_of_odd_row(row: tuple[Any, ...]) -> int:
    try:
        return xxh3_64_intdigest(_pack(row))
    except (OverflowError, UnicodeError):  # a huge integer, or a lone surrogate
        return xxh3_64_intdigest(ascii(row).encode())


def _tally(outcomes: Sequence[str], scores: Sequence[float | None]) -> Counter[str | float]:
    """Results by outcome, and by score: 0, 1 or `graded` for any."""
    tally: Counter[str | float] = Counter(outcomes)
    tally.update(
        {0: scores.count(0), 1: scores.count(1), "graded": len(scores) - scores.count(None)}
    )
    return tally


def _save(
    path: str, batch: RecordBatch, cases: list[tuple[Any, ...]], places: Sequence[Place | None]
) -> None:
    try:
        write_ipc_stream(batch, path, compression=None)
    except Exception as error:  # the library has no narrower type for a full disk
        raise OSError(str(error)) from None
    with open(path + ".cases", "wb") as file:
        pickle.dump((cases, places), file, pickle.HIGHEST_PROTOCOL)
