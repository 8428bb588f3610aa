"""Masks the runs of store format 1, which may hold credentials."""

from collections.abc import Collection, Iterable, Iterator, Sequence
from typing import Any

import msgspec
from attrs import evolve

from evalkit import _tables as tables
from evalkit._identity import numbered
from evalkit._records import Case, CaseId, Check
from evalkit._runs import Run
from evalkit._secrets import records as masks
from evalkit._secrets.text import MASK
from evalkit._secrets.values import mask, suspect_rows
from evalkit._store import RunData, Store
from evalkit._stored_form import describe, masked_columns

_JSON = ("vars", "expected", "metadata")
_MAY_HOLD_SECRETS: dict[tables.Table, Sequence[str]] = {
    "cases": ("producer_id", "task", "description", "input", *_JSON),
    "results": ("error", "reason", "prompt", "output", "metrics", "checks", "row_id", "metadata"),
}


def mask_old_runs(
    store: Store, runs: Sequence[Run], *, only_totals: bool = False
) -> dict[str, RunData]:
    """Masked views, by id, of those runs that format 1 stored with a credential.

    With `only_totals`, the caller shows no text of a case or a result, so none is searched.
    """
    ids = [run.id for run in runs if run.reader_version is None]
    old = store.unmasked(ids) if ids else []
    leaky = {run.id for run in old if masked_header(run) != run}
    if old and not only_totals:
        leaky.update(_ids_of_runs_with_secrets(store, [run.id for run in old]))
    return {run.id: _MaskedRun(store.data(run)) for run in old if run.id in leaky}


def _ids_of_runs_with_secrets(store: Store, run_ids: Collection[str]) -> Iterator[str]:
    for table, names in _MAY_HOLD_SECRETS.items():
        for batch in store.scan(table, run_ids):
            for name in names:
                values = _values(batch, name)
                for row in suspect_rows(values):
                    # The value of a var that was masked may be in the prompt.
                    if mask(values[row]) != values[row] or (
                        name == "vars" and MASK in str(values[row])
                    ):
                        yield batch["run_id"][row].as_py()


def masked_header(run: Run) -> Run:
    if run.reader_version is not None:
        return run
    systems = list(map(masks.mask_system, run.systems))
    names = numbered([system.name for system in systems])
    systems = [evolve(system, name=name) for system, name in zip(systems, names, strict=True)]
    return evolve(masks.mask_header(run), options=mask(run.options), systems=tuple(systems))


class _MaskedRun(RunData):
    def __init__(self, stored: RunData) -> None:
        self._stored, self.run = stored, masked_header(stored.run)
        old_names = (system.name for system in stored.run.systems)
        self._systems = dict(zip(old_names, self.run.systems, strict=True))
        self._cases: dict[str, Case] = {}
        self._secrets: dict[str, Collection[str]] = {}
        """By case id: the secrets of each masked case, which its results may repeat."""
        for batch in stored.batches("cases"):
            ids, cases = _values(batch, "id"), _cases(batch)
            for row, secrets in masks.mask_cases(cases)[1].items():
                self._cases[ids[row]], self._secrets[ids[row]] = cases[row], secrets

    def batches(self, table: tables.Table) -> Iterable[tables.Batch]:
        if table == "runs" or table == "systems":
            return [tables.run_batch(table, [self.run])]
        masked = _masked_cases if table == "cases" else self._masked_results
        return map(masked, self._stored.batches(table))

    def _masked_results(self, batch: tables.Batch) -> tables.Batch:
        columns = tables.columns_by_name(batch)
        for name in ("case_id", "system", *_MAY_HOLD_SECRETS["results"]):
            columns[name] = _values(batch, name)
        ids = columns["case_id"]
        columns["case"] = list(map(self._cases.get, ids))
        columns["system"] = [self._systems[name] for name in columns["system"]]
        of_cases = {row: self._secrets[i] for row, i in enumerate(ids) if i in self._secrets}
        secrets = masks.secrets_of_rows(columns, range(len(ids)), of_cases)
        columns["system"] = [system.name for system in columns["system"]]
        columns["checks"] = [[Check(**check) for check in own] for own in columns["checks"]]
        columns["metrics"] = [{m["name"]: m["value"] for m in own} for own in columns["metrics"]]
        return tables.batch(tables.SCHEMAS["results"], columns | masked_columns(columns, secrets))


def _masked_cases(batch: tables.Batch) -> tables.Batch:
    rows, cases = list(tables.rows_of([batch])), _cases(batch)
    for row, case, masked in zip(rows, cases, masks.mask_cases(cases)[0], strict=True):
        if masked is not case:
            identity = CaseId(row["key"], row["basis"], row["variant"])
            row.update(*tables.rows_of([describe([case], [masked], [identity])]))
            if MASK in str(case.vars):  # some digests are missing, and the rest would seem complete
                row["var_digests"] = None
    return tables.batch(batch.schema, {n: [row[n] for row in rows] for n in batch.column_names})


def _cases(batch: tables.Batch) -> list[Case]:
    names = ("task", "description", "input", *_JSON)
    rows = zip(*(_values(batch, name) for name in ("producer_id", "basis", *names)), strict=True)
    return [
        Case(id=own_id, id_is_position=basis != "id", **dict(zip(names, facts, strict=True)))
        for own_id, basis, *facts in rows
    ]


def _values(batch: tables.Batch, name: str) -> list[Any]:
    values = list(batch[name].to_pylist())
    return [text and msgspec.json.decode(text) for text in values] if name in _JSON else values
