"""Turns a stretch of results into a column batch on disk, plus a small index of it."""

import os
import pickle
import tempfile
from array import array
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import chain, compress
from math import isfinite
from operator import attrgetter
from pathlib import Path
from typing import Any

from arro3.core import Array, RecordBatch
from arro3.io import read_ipc_stream, write_ipc_stream
from attrs import define, evolve, fields, frozen
from xxhash import xxh3_64_intdigest

from evalkit import _tables as tables
from evalkit._errors import Place, RowError
from evalkit._pipeline.reading import ReaderCrash, convert_span, is_fatal
from evalkit._plugins.descriptors import RowConverter
from evalkit._records import OUTCOME_OF_VERDICT, Case, CaseId, Result, System
from evalkit._secrets import mask, mask_urls
from evalkit._source.rows import Span
from evalkit._values import encode_json

_RESULT_FIELDS = [field.name for field in fields(Result)]
_CHECK_FIELDS = [field.name for field in tables.CHECK_FIELDS]
_case_as_tuple = attrgetter(*(field.name for field in fields(Case)))
_STAGED = tables.SCHEMAS["results"].remove(0).remove(0).remove(0)  # the references come later


@define
class Part:
    """Some results on disk. Its references are indexes into its own cases and systems."""

    path: str
    case_ids: list[tuple[CaseId, int | None]]
    systems: list[System]
    case_refs: "array[int]"
    system_refs: "array[int]"
    runtime_vars: set[str]
    tally: Counter[str | float]
    id_digests: "array[int]"
    """Of the rows that have a producer's id, sorted."""
    content_digest: int
    """The sum over the other rows, which is the same in any order."""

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
        digests, keep = list(_digests(ids, outcomes, scores)), []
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


@frozen
class Staged:
    """What came of one span."""

    part: Part | None
    faults: list[RowError]
    reached: Place | None


@frozen
class Stager:
    folder: Path
    identify: Callable[[Sequence[Case]], list[CaseId]]
    ignore_vars: tuple[str, ...]
    skip_invalid: bool

    def stage_span(self, convert: RowConverter, span: Span) -> Staged:
        results, places, faults = [], [], []
        place = None
        for place, result in convert_span(span, convert):
            if isinstance(result, Result):
                results.append(result)
                places.append(place)
            elif is_fatal(result, skip_invalid=self.skip_invalid):
                return Staged(None, [result], place)
            else:
                faults.append(result)
        return evolve(self.stage(results, places), faults=faults, reached=place)

    def stage(self, results: Sequence[Result], places: Sequence[Place | None]) -> Staged:
        if not results:
            return Staged(None, [], None)
        try:
            return Staged(self._part(results, places), [], None)
        except (TypeError, AttributeError, KeyError, OverflowError) as error:
            hint = "A field of a record has the wrong type."
            raise ReaderCrash(f"{type(error).__name__}: {error}", hint=hint) from error

    def _part(self, results: Sequence[Result], places: Sequence[Place | None]) -> Part:
        columns = dict(zip(_RESULT_FIELDS, tables.transpose(results, _RESULT_FIELDS), strict=True))
        cases, case_refs = _distinct_cases(columns.pop("case"))
        systems: dict[System, int] = {}
        system_refs = [systems.setdefault(system, len(systems)) for system in columns.pop("system")]
        _settle_outcomes(columns)
        ids = columns["row_id"] = columns.pop("id")
        batch = _batch(columns)

        content_digest = 0
        if not all(ids):
            of_case = list(_digests([(c.id, c.task, c.input, c.vars) for c in cases]))
            of_system = list(_digests([(s.name, s.provider, s.variant, s.column) for s in systems]))
            rows = _digests(
                [of_case[ref] for ref in case_refs],
                [of_system[ref] for ref in system_refs],
                *columns.values(),
            )
            content_digest = sum(digest for digest, id_ in zip(rows, ids, strict=True) if not id_)
        id_digests = _digests(ids, columns["outcome"], columns["score"]) if any(ids) else ()

        if self.ignore_vars:
            cases = [_without_vars(case, self.ignore_vars) for case in cases]
        handle, path = tempfile.mkstemp(dir=self.folder)
        os.close(handle)
        _save(path, batch, list(map(_case_as_tuple, cases)), places)
        return Part(
            path,
            list(zip(self.identify(cases), [case.test for case in cases], strict=True)),
            list(systems),
            array("I", case_refs),
            array("I", system_refs),
            {name for case in cases for name in case.runtime_vars},
            _tally(columns["outcome"], columns["score"]),
            array("Q", sorted(compress(id_digests, ids))),
            content_digest,
        )


def _distinct_cases(cases: Sequence[Case]) -> tuple[list[Case], list[int]]:
    """Fold the rows that describe a case alike, so that it is identified only once."""
    distinct: list[Case] = []
    latest: dict[object, int] = {}
    refs = []
    for case in cases:
        handle: object = case.id if case.test is None else case.test
        if handle is None:
            handle = case.input if type(case.input) is str else object()
        ref = latest.get(handle)
        if ref is None or distinct[ref] != case:
            ref = latest[handle] = len(distinct)
            distinct.append(case)
        refs.append(ref)
    return distinct, refs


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
    metrics = [named or {} for named in columns["metrics"]]
    checks = chain.from_iterable(columns["checks"])
    values = chain.from_iterable(named.values() for named in metrics)
    built: dict[str, Any] = {
        "metrics": tables.list_column(
            map(len, metrics),
            [list(chain.from_iterable(metrics)), list(values)],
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


def _digests(*columns: Iterable[Any]) -> Iterator[int]:
    return map(xxh3_64_intdigest, map(encode_json, zip(*columns, strict=True)))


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
    with open(path, "wb") as file:
        write_ipc_stream(batch, file, compression=None)
    with open(path + ".cases", "wb") as file:
        pickle.dump((cases, places), file, pickle.HIGHEST_PROTOCOL)
