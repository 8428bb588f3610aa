"""A resolved run on disk, which streams its tables with the final references in place."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from arro3.core import Array
from attrs import frozen

from evalkit import _tables as tables
from evalkit._pipeline.staging import Part
from evalkit._records import OUTCOME_OF_VERDICT, Case, CaseId
from evalkit._runs import Run
from evalkit._secrets import mask
from evalkit._store import RunData
from evalkit._values import as_text, brief

_NAME_WIDTH = 80


class ResolvedPart(NamedTuple):
    part: Part
    case_ids: list[str]
    system_names: list[str]
    new_cases: list[tuple[int, CaseId]]
    """Which of the part's own cases stand for a case in the `cases` table."""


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
            return [(len(r.new_cases), r.part.cases_bytes) for r in self.parts if r.new_cases]
        return [(len(r.part), r.part.column_bytes) for r in self.parts if table == "results"]

    def discard(self) -> None:
        for resolved in self.parts:
            resolved.part.discard()

    def _results(self, resolved: ResolvedPart, start: int) -> tables.Batch:
        part, staged = resolved.part, resolved.part.batch()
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
        stored, schema = resolved.part.cases(), tables.SCHEMAS["cases"]
        rows = [
            (self.run.id, resolved.case_ids[ref], *_describe(Case(*stored[ref]), identity))
            for ref, identity in resolved.new_cases
        ]
        return tables.batch(schema, dict(zip(schema.names, zip(*rows, strict=True), strict=True)))


def _describe(case: Case, identity: CaseId) -> tuple[Any, ...]:
    """A case's columns from `key` on."""
    variables = case.vars and mask(
        {n: v for n, v in case.vars.items() if n not in identity.ignored}
    )
    given = case.input if isinstance(case.input, str | None) else as_text(mask(case.input))
    own_id = None if case.id_is_position else case.id
    name = case.description or own_id or given or _summary(variables) or case.id
    return (
        identity.key,
        identity.variant,
        identity.basis,
        brief(str(name or _unnamed(case, identity)), _NAME_WIDTH),
        case.id,
        case.task,
        case.description,
        given,
        tables.json_text(variables),
        tables.json_text(case.expected),
        tables.json_text(mask(case.metadata)) if case.metadata else None,
    )


def _summary(variables: Mapping[str, Any] | None) -> str | None:
    if not variables:
        return None
    if len(variables) == 1 and isinstance(text := next(iter(variables.values())), str):
        return text
    # Short values first, so that a long document does not crowd out what tells cases apart.
    pairs = (f"{name}={as_text(value)}" for name, value in sorted(variables.items()))
    return ", ".join(sorted(pairs, key=lambda pair: min(len(pair) // 30, 8)))


def _unnamed(case: Case, identity: CaseId) -> str:
    return identity.key if case.test is None else f"test {case.test}"
