"""Masks a chunk of results, identifies its cases, and writes it to disk."""

import os
from array import array
from collections.abc import Sequence
from operator import attrgetter, index
from pathlib import Path
from typing import Any

from arro3.core import RecordBatch, Schema
from msgspec.structs import replace
from xxhash import xxh3_64_intdigest

from evalkit import _tables as tables
from evalkit._errors import InputError
from evalkit._options import Options
from evalkit._pipeline.convert import Chunk
from evalkit._pipeline.digests import floats, id_digests, number_digests, row_digests
from evalkit._pipeline.draft import UNMASKED_PROMPT, Part
from evalkit._pipeline.resolve import identify_cases
from evalkit._plugins.descriptors import Resolver
from evalkit._records import Case, System
from evalkit._secrets.records import (
    Secrets,
    case_lines,
    mask_cases,
    secrets_for_cases,
    secrets_of_rows,
)
from evalkit._stored_form import describe, masked_columns
from evalkit._type_errors import type_error_in

# The other columns are added once the whole run is known.
_RESULTS = Schema(tables.columns_without("results", "run_id", "position", "case_id", "system"))
_system_content = attrgetter("name", "provider", "variant", "column")


def stage(folder: Path, resolver: Resolver, options: Options, chunk: Chunk) -> Part:
    raw = chunk.columns
    columns = raw | {"row_id": raw["id"], "score": floats(raw["score"])}
    given, row_cases = _distinct_cases(columns["case"])
    systems, row_systems = _distinct_systems(columns["system"])

    lines = case_lines(given)
    hidden = _hidden_vars(columns, options.hide_vars) if options.hide_vars else set()
    of_results = secrets_for_cases(columns["metadata"], row_cases)
    # Mask before the ignored vars are dropped, since one of those may be a secret too.
    masked, of_cases = mask_cases(given, options.keep_vars, hidden, lines, of_results)
    secrets = secrets_of_rows(columns, row_cases, of_cases, masked)
    cases = given
    if ignored := options.ignore_vars:
        cases = [_without_vars(case, ignored) for case in given]
        masked = [
            case if shown is whole else _without_vars(shown, ignored)
            for case, shown, whole in zip(cases, masked, given, strict=True)
        ]
    case_ids = identify_cases(resolver, cases)

    # A row with a trusted id is hashed by that id and its numbers, and any other by all its fields.
    ids = id_digests(columns)
    trusted = ids if options.trusts_row_ids else [0] * len(ids)
    content = number_digests(ids, columns) if any(trusted) else trusted
    if not all(trusted):
        whole = row_digests(
            _for_rows(list(map(xxh3_64_intdigest, lines.splitlines())), row_cases),
            _for_rows(row_digests(list(map(_system_content, systems))), row_systems),
            *(columns[name] for name in _RESULTS.names),
        )
        content = [c if own else w for own, c, w in zip(trusted, content, whole, strict=True)]

    tests = [None if case.test is None else index(case.test) for case in cases]
    part = Part(
        path=os.path.join(folder, os.urandom(8).hex()),
        cases=list(zip(map(tuple, case_ids), tests, strict=True)),
        systems=systems,
        runtime_vars={name for case in cases for name in case.runtime_vars},
        hidden_vars=hidden,
        row_cases=array("I", row_cases),
        row_systems=array("I", row_systems),
        id_digests=ids,
        content_digests=array("Q", content),
    )
    part.write("results", _batch(columns, secrets))
    part.write("cases", describe(cases, masked, case_ids))
    changed = {row: case for row, case in enumerate(masked) if case is not cases[row]}
    part.write_originals(chunk.places, changed, lines if cases is given else case_lines(cases))
    return part


def _hidden_vars(columns: dict[str, Sequence[Any]], names: Sequence[str]) -> set[str]:
    """The vars with these names, in any letter case. Refuses a non-var field, which would leak."""
    wanted, hidden = set(map(str.lower, names)), set[str]()
    for case, metadata in zip(columns["case"], columns["metadata"], strict=True):
        own = {str(name).lower() for name in case.vars or ()}
        hidden.update(name for name in case.vars or () if str(name).lower() in wanted)
        for name in metadata or ():
            if (folded := str(name).lower()) in wanted and folded not in own:
                cause = f"the field {name!r} cannot be hidden, as it is not a var"
                hint = f"In a file of your own, make it one with `mapping={{'vars': {name!r}}}`."
                raise InputError(cause, hint=hint)
    return hidden


def _for_rows(values: Sequence[int], numbers: Sequence[int]) -> list[int]:
    return list(map(values.__getitem__, numbers))


def _distinct_cases(cases: Sequence[Case]) -> tuple[list[Case], list[int]]:
    """The distinct cases, so that each is identified only once, and each row's index into them."""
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
    distinct: dict[System, int] = {}
    # Rows mostly share a few objects, and hashing one is slow.
    objects = dict(zip(map(id, systems), systems, strict=True))
    numbers = {at: distinct.setdefault(system, len(distinct)) for at, system in objects.items()}
    if any(type_error_in(system, System) for system in distinct):
        raise TypeError("a system has a field of the wrong type")
    return list(distinct), list(map(numbers.__getitem__, map(id, systems)))


def _without_vars(case: Case, names: Sequence[str]) -> Case:
    if not case.vars:
        return case
    return replace(case, vars={name: v for name, v in case.vars.items() if name not in names})


def _batch(columns: dict[str, Sequence[Any]], secrets: Secrets) -> RecordBatch:
    masked = masked_columns(columns, secrets)
    batch = tables.batch(_RESULTS, columns | masked)
    if masked["prompt"] is not columns["prompt"]:  # identity rests on the original text
        return batch.append_column(UNMASKED_PROMPT, tables.column(columns["prompt"], tables.TEXT))
    return batch
