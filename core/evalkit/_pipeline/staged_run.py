"""A resolved run on disk, which streams its tables with the final references in place."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from arro3.core import Array
from attrs import frozen

from evalkit import _tables as tables
from evalkit._pipeline.case_rows import describe, restore
from evalkit._pipeline.parts import Part
from evalkit._records import OUTCOME_OF_VERDICT, CaseId
from evalkit._runs import Run
from evalkit._store import RunData


class ResolvedPart(NamedTuple):
    part: Part
    case_ids: list[str]
    system_names: list[str]
    new_cases: list[int]
    """Which of the part's own cases stand for a case in the `cases` table."""
    new_ids: list[CaseId]
    ignores_more_vars: bool
    """Whether the whole run showed some of their vars to be no part of them."""


@frozen
class StagedRun(RunData):
    run: Run
    parts: Sequence[ResolvedPart]
    passing_score: float | None
    """The score that counts as a pass, in a run whose scores are its only verdicts."""

    def batches(self, table: tables.Table) -> Iterator[tables.Batch]:
        if table == "results":
            start = 0
            for resolved in self.parts:
                if len(resolved.part):
                    yield self._results(resolved, start)
                start += len(resolved.part)
        elif table == "cases":
            yield from (self._cases(resolved) for resolved in self.parts if resolved.new_cases)
        else:
            yield tables.run_batch(table, [self.run])

    def sizes(self, table: tables.Table) -> list[tuple[int, int]]:
        if table == "cases":
            return [(len(r.new_cases), r.part.case_bytes) for r in self.parts if r.new_cases]
        return [(len(r.part), r.part.result_bytes) for r in self.parts if table == "results"]

    def discard(self) -> None:
        for resolved in self.parts:
            resolved.part.discard()

    def _results(self, resolved: ResolvedPart, start: int) -> tables.Batch:
        part, staged = resolved.part, resolved.part.results()
        columns: dict[str, Any] = dict(zip(staged.column_names, staged.columns, strict=True))
        columns["run_id"] = [self.run.id] * len(part)
        columns["position"] = range(start, start + len(part))
        columns["case_id"] = Array(resolved.case_ids, tables.TEXT).take(part.case_refs)
        columns["system"] = Array(resolved.system_names, tables.TEXT).take(part.system_refs)
        if self.passing_score is not None:
            scores, outcomes = staged["score"].to_pylist(), staged["outcome"].to_pylist()
            columns["passed"] = [s if s is None else s == self.passing_score for s in scores]
            columns["outcome"] = [
                outcome if passed is None else OUTCOME_OF_VERDICT[passed]
                for passed, outcome in zip(columns["passed"], outcomes, strict=True)
            ]
        return tables.batch(tables.SCHEMAS["results"], columns)

    def _cases(self, resolved: ResolvedPart) -> tables.Batch:
        refs, ids = resolved.new_cases, resolved.new_ids
        described = resolved.part.cases(refs)
        if resolved.ignores_more_vars:
            described = describe(list(restore(described)), ids)
        columns: dict[str, Any] = dict(zip(described.column_names, described.columns, strict=True))
        columns["key"], columns["basis"], columns["variant"], _ = zip(*ids, strict=True)
        columns["run_id"] = [self.run.id] * len(refs)
        columns["id"] = [resolved.case_ids[ref] for ref in refs]
        return tables.batch(tables.SCHEMAS["cases"], columns)
