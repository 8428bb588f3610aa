"""Cases as rows of the `cases` table, and back."""

import json
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from arro3.core import Field, Schema

from evalkit import _tables as tables
from evalkit._records import Case, CaseId
from evalkit._secrets import mask
from evalkit._values import as_text, brief, digest

_NAME_WIDTH = 80
# The ids are added once they are final. The last three let a resolver see the case again.
_STAGED = Schema([
    *tables.columns_without("cases", "run_id", "id", "key", "variant", "basis"),
    Field("all_vars", tables.TEXT),
    Field("test", tables.WHOLE),
    Field("id_is_position", tables.FLAG),
])  # fmt: skip


def describe(cases: Sequence[Case], ids: Sequence[CaseId]) -> tables.Batch:
    columns = zip(*map(_row, cases, ids), strict=True)
    return tables.batch(_STAGED, dict(zip(_STAGED.names, columns, strict=True)))


def restore(described: tables.Batch) -> Iterator[Case]:
    """The cases again, but with their input as text and their metadata masked."""
    for row in tables.rows_of([described]):
        yield Case(
            id=row["producer_id"],
            input=row["input"],
            vars=json.loads(row["all_vars"] or row["vars"] or "null"),
            task=row["task"],
            description=row["description"],
            expected=json.loads(row["expected"] or "null"),
            metadata=json.loads(row["metadata"] or "null"),
            test=row["test"],
            id_is_position=row["id_is_position"],
        )


def _row(case: Case, identity: CaseId) -> tuple[Any, ...]:
    shown = variables = case.vars
    if variables:
        shown = mask({n: v for n, v in variables.items() if n not in identity.ignored})
    given = (
        case.input if case.input is None or type(case.input) is str else as_text(mask(case.input))
    )
    own_id = None if case.id_is_position else case.id
    name = case.description or own_id or given or _summary(shown) or case.id
    return (
        brief(str(name or _unnamed(case, identity)), _NAME_WIDTH),
        case.id,
        case.task,
        case.description,
        given,
        tables.json_text(shown),
        tables.json_text(case.expected),
        tables.json_text(mask(case.metadata)) if case.metadata else None,
        tables.json_text(_var_digests(variables, shown)),
        None if shown == variables else tables.json_text(variables),
        case.test,
        case.id_is_position,
    )


def _var_digests(given: Any, shown: Any) -> dict[str, str] | None:
    """A digest of the true value of each var that is stored in another form."""
    return {n: digest(given[n]) for n, value in (shown or {}).items() if value != given[n]} or None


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
