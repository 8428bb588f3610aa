"""Masks the secrets in a run of store format 1 as it is read. The store is not changed."""

import json
from collections.abc import Collection, Iterator, Mapping, Sequence
from itertools import chain
from typing import Any

from attrs import evolve

from evalkit import _tables as tables
from evalkit._identity import numbered
from evalkit._options import Options
from evalkit._pipeline.masks import mask_cases, mask_metadata, mask_texts
from evalkit._pipeline.run import mask_header
from evalkit._pipeline.stage import describe
from evalkit._records import Case, CaseId
from evalkit._secrets.text import MASK
from evalkit._secrets.values import mask
from evalkit._store import RunData

_Changes = dict[str, Any]
"""The new values of the columns that masking changes."""


def mask_run(stored: RunData) -> RunData:
    """`stored` itself if it holds no credential, or else a masked view of it."""
    if stored.run.reader_version is not None:
        return stored
    view = _MaskedRun(stored)
    return view if view.differs() else stored


class _MaskedRun(RunData):
    def __init__(self, stored: RunData) -> None:
        self._stored, systems = stored, stored.run.systems
        names = list(numbered([mask(system.name) for system in systems]))
        self._names = {system.name: name for system, name in zip(systems, names, strict=True)}
        facts = ("provider", "variant", "template", "config")
        self.run = evolve(
            mask_header(stored.run),
            systems=tuple(
                evolve(s, name=name, **{fact: mask(getattr(s, fact)) for fact in facts})
                for s, name in zip(systems, names, strict=True)
            ),
        )
        self._masked_cases: dict[str, _Changes] = {}
        self._secrets: dict[str, Collection[str]] = {}
        for batch in stored.batches("cases"):
            self._learn_from(list(tables.rows_of([batch])))

    def differs(self) -> bool:
        if self._masked_cases or self.run != self._stored.run:
            return True
        return any(map(self._result_changes, self._stored.batches("results")))

    def batches(self, table: tables.Table) -> Iterator[tables.Batch]:
        if table == "runs" or table == "systems":
            yield tables.run_batch(table, [self.run])
            return
        changes = self._case_changes if table == "cases" else self._result_changes
        for batch in self._stored.batches(table):
            columns = dict(zip(batch.column_names, batch.columns, strict=True))
            yield tables.batch(tables.SCHEMAS[table], columns | changes(batch))

    def _learn_from(self, rows: Sequence[Mapping[str, Any]]) -> None:
        cases = list(map(_case_of, rows))
        shown, secrets = mask_cases(cases, Options())
        self._secrets |= {rows[number]["id"]: known for number, known in secrets.items()}
        for row, case, masked in zip(rows, cases, shown, strict=True):
            if masked is not case:
                identity = CaseId(row["key"], row["basis"], row["variant"])
                [described] = tables.rows_of([describe([case], [masked], [identity])])
                if MASK in str(case.vars):  # digests of only the others would pass for all
                    described["var_digests"] = None
                self._masked_cases[row["id"]] = described

    def _case_changes(self, batch: tables.Batch) -> _Changes:
        rows = [row | self._masked_cases.get(row["id"], {}) for row in tables.rows_of([batch])]
        return {name: [row[name] for row in rows] for name in batch.column_names}

    def _result_changes(self, batch: tables.Batch) -> _Changes:
        texts = ("error", "reason", "prompt", "output")
        names = (*texts, "row_id", "system", "checks", "metadata")
        old = {name: list(batch[name].to_pylist()) for name in names}
        old["metadata"] = [text and json.loads(text) for text in old["metadata"]]
        case_ids = enumerate(batch["case_id"].to_pylist())
        of_cases = {row: self._secrets[case] for row, case in case_ids if case in self._secrets}
        metadata, secrets = mask_metadata(old["metadata"], of_cases)
        new = {name: mask_texts(old[name], secrets) for name in (*texts, "row_id")}
        new["system"] = [self._names[name] for name in old["system"]]
        changes: _Changes = {name: column for name, column in new.items() if column != old[name]}
        if metadata != old["metadata"]:
            changes["metadata"] = list(map(tables.json_text, metadata))
        if (checks := mask_metadata(old["checks"], secrets)[0]) != old["checks"]:
            flat, fields = list(chain.from_iterable(checks)), tables.CHECK_FIELDS
            members = [[check[field.name] for check in flat] for field in fields]
            changes["checks"] = tables.list_column(map(len, checks), members, fields)
        return changes


def _case_of(row: Mapping[str, Any]) -> Case:
    parsed = {name: json.loads(row[name] or "null") for name in ("vars", "expected", "metadata")}
    return Case(
        id=row["producer_id"],
        input=row["input"],
        task=row["task"],
        description=row["description"],
        id_is_position=row["basis"] != "id",
        **parsed,
    )
