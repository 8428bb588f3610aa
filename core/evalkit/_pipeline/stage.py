"""Turns a chunk of results into a part: masked, identified and on disk."""

import os
from array import array
from collections.abc import Sequence
from itertools import chain, compress
from operator import attrgetter, not_
from pathlib import Path
from typing import Any

from arro3.core import RecordBatch, Schema
from attrs import evolve

from evalkit import _tables as tables
from evalkit._options import Options
from evalkit._pipeline.case_rows import describe
from evalkit._pipeline.convert import Chunk
from evalkit._pipeline.part import Part, digests, id_digests
from evalkit._pipeline.resolve import identify_cases
from evalkit._pipeline.tally import Tally
from evalkit._plugins.descriptors import Resolver
from evalkit._records import Case, System
from evalkit._secrets import mask, mask_request, mask_urls
from evalkit._type_errors import type_error_in

_CHECK_FIELDS = [field.name for field in tables.CHECK_FIELDS]
_STAGED = Schema(tables.columns_without("results", "run_id", "position", "case_id", "system"))
_case_content = attrgetter("id", "task", "input", "vars", "description", "expected", "metadata")
_system_content = attrgetter("name", "provider", "variant", "column")


def stage(folder: Path, resolver: Resolver, options: Options, chunk: Chunk) -> Part:
    columns = dict(chunk.columns)
    cases, case_refs = _distinct_cases(columns["case"])
    systems, system_refs = _distinct_systems(columns["system"])
    ids = columns["row_id"] = columns["id"]
    columns["score"] = [score if score is None else float(score) for score in columns["score"]]

    content_digest = 0
    if not all(ids):
        of_case = digests(list(map(_case_content, cases)))
        of_system = digests(list(map(_system_content, systems)))
        rows = digests(
            [of_case[ref] for ref in case_refs],
            [of_system[ref] for ref in system_refs],
            *(columns[name] for name in _STAGED.names),
        )
        content_digest = sum(compress(rows, map(not_, ids)))

    if options.ignore_vars:
        cases = [_without_vars(case, options.ignore_vars) for case in cases]
    case_ids = identify_cases(resolver, cases)
    part = Part(
        path=os.path.join(folder, os.urandom(8).hex()),
        case_ids=[(tuple(id_), case.test) for id_, case in zip(case_ids, cases, strict=True)],
        systems=systems,
        case_refs=array("I", case_refs),
        system_refs=array("I", system_refs),
        runtime_vars={name for case in cases for name in case.runtime_vars},
        tally=Tally.of(columns["outcome"], columns["score"]),
        id_digests=id_digests(ids, columns["outcome"], columns["score"]),
        content_digest=content_digest,
    )
    part.save(_batch(columns), describe(cases, case_ids), chunk.places)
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
        label: object = case.id if case.test is None else case.test
        if label is None:
            label = case.input if type(case.input) is str else object()
        ref = latest.get(label)
        if ref is None or distinct[ref] != case:
            ref = latest[label] = len(distinct)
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
    if any(type_error_in(system, System) for system in distinct):
        raise TypeError("a system has a field of the wrong type")
    return list(distinct), [refs[address] for address in addresses]


def _without_vars(case: Case, names: Sequence[str]) -> Case:
    if not case.vars:
        return case
    return evolve(case, vars={name: v for name, v in case.vars.items() if name not in names})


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
        "error": [e if e is None else mask_request(str(e)) for e in columns["error"]],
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
