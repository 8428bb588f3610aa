"""Turns converted results into a part: settled, masked, identified and on disk."""

import os
from array import array
from collections.abc import Callable, Sequence
from itertools import chain, compress
from math import isfinite
from operator import attrgetter, not_
from pathlib import Path
from typing import Any, NamedTuple

from arro3.core import RecordBatch, Schema
from attrs import evolve

from evalkit import _tables as tables
from evalkit._errors import Place, PluginError, RowError
from evalkit._pipeline.case_rows import describe
from evalkit._pipeline.conversion import Converted
from evalkit._pipeline.mistakes import mistake_in
from evalkit._pipeline.parts import Part, digests, id_digests, tally
from evalkit._pipeline.reading import ReaderCrash
from evalkit._records import OUTCOME_OF_VERDICT, Case, CaseId, Result, System
from evalkit._secrets import mask, mask_request, mask_urls
from evalkit._source.rows import Span

_CHECK_FIELDS = [field.name for field in tables.CHECK_FIELDS]
_CONTENT = (
    "outcome", "score", "error", "reason", "prompt", "output", "latency_ms", "cost",
    "total_tokens", "cached", "metrics", "checks", "trial", "metadata",
)  # fmt: skip
_case_content = attrgetter("id", "task", "input", "vars", "description", "expected", "metadata")
_SIGNS_OF_A_WRONG_TYPE = (TypeError, ValueError, AttributeError, KeyError, OverflowError)
_STAGED = Schema(tables.COLUMNS["results"][4:])  # the references come later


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
            part = self._part(dict(converted.columns), converted.places)
        except (*_SIGNS_OF_A_WRONG_TYPE, PluginError) as error:
            for result, place in zip(converted.results(), converted.places, strict=True):
                if mistake := mistake_in(result, Result):
                    hint = "If the row is at fault, the reader should raise a RowError for it."
                    raise ReaderCrash(mistake, hint=hint, at=place) from error
            if isinstance(error, PluginError):  # the resolver was given sound cases
                raise
            hint = "A field of a record holds a value that cannot be stored."
            raise ReaderCrash(f"{type(error).__name__}: {error}", hint=hint) from error
        return Staged(part, converted.faults, converted.places[-1])

    def _part(self, columns: dict[str, Sequence[Any]], places: Sequence[Place | None]) -> Part:
        cases, case_refs = _distinct_cases(columns.pop("case"))
        systems, system_refs = _distinct_systems(columns.pop("system"))
        _settle_outcomes(columns)
        ids = columns["row_id"] = columns.pop("id")

        content_digest = 0
        if not all(ids):
            of_case = digests(list(map(_case_content, cases)))
            of_system = digests([(s.name, s.provider, s.variant, s.column) for s in systems])
            rows = digests(
                [of_case[ref] for ref in case_refs],
                [of_system[ref] for ref in system_refs],
                *(columns[name] for name in _CONTENT),
            )
            content_digest = sum(compress(rows, map(not_, ids)))

        if self.ignore_vars:
            cases = [_without_vars(case, self.ignore_vars) for case in cases]
        case_ids = self.identify(cases)
        part = Part(
            os.path.join(self.folder, os.urandom(8).hex()),
            [(*id_, case.test) for id_, case in zip(case_ids, cases, strict=True)],
            systems,
            array("I", case_refs),
            array("I", system_refs),
            {name for case in cases for name in case.runtime_vars},
            tally(columns["outcome"], columns["score"]),
            id_digests(ids, columns["outcome"], columns["score"]),
            content_digest,
            len(cases),
        )
        part.save(_batch(columns), describe(cases, case_ids), places)
        return part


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
    if any(mistake_in(system, System) for system in distinct):
        raise TypeError("a system has a field of the wrong type")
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
            if errors[row] is False:
                raise TypeError("a result without an error must have None")
            outcomes[row], passed[row], scores[row] = "error", None, None
            errors[row] = mask_request(str(errors[row]))
        elif score is None or not isfinite(score):
            scores[row] = None if passed[row] is None else float(passed[row])
        elif type(score) is not float:
            scores[row] = float(score)
    columns.update(outcome=outcomes, passed=passed, score=scores, error=errors)


def _masked_reasons(reasons: Sequence[Any]) -> list[Any]:
    """A grader that could not be reached may say where it tried."""
    return [mask_urls(r) if type(r) is str and "://" in r else r for r in reasons]


def _batch(columns: dict[str, Sequence[Any]]) -> RecordBatch:
    metrics, checks = columns["metrics"], list(chain.from_iterable(columns["checks"]))
    filled = list(filter(None, metrics))
    values = chain.from_iterable(named.values() for named in filled)
    of_checks = dict(zip(_CHECK_FIELDS, tables.transpose(checks, _CHECK_FIELDS), strict=True))
    of_checks["reason"] = _masked_reasons(of_checks["reason"])
    built: dict[str, Any] = {
        "reason": _masked_reasons(columns["reason"]),
        "metrics": tables.list_column(
            [len(named) if named else 0 for named in metrics],
            [list(chain.from_iterable(filled)), list(values)],
            tables.METRIC_FIELDS,
        ),
        "checks": tables.list_column(
            map(len, columns["checks"]),
            list(of_checks.values()),
            tables.CHECK_FIELDS,
        ),
        "metadata": [tables.json_text(mask(m)) if m else None for m in columns["metadata"]],
    }
    return tables.batch(_STAGED, columns | built)
