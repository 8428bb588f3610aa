"""Cases as rows of the `cases` table, and back."""

import json
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from arro3.core import Field, Schema
from attrs import evolve

from evalkit import _tables as tables
from evalkit._records import Case, CaseId
from evalkit._secrets.text import MASK
from evalkit._values import as_text, brief, digest

_NAME_WIDTH = 80
_MASKED_FIELDS = ("id", "input", "vars", "task", "description", "expected", "metadata")
# The ids are added once they are final. The last four let a resolver see the case again, and
# never reach a store.
_STAGED = Schema([
    *tables.columns_without("cases", "run_id", "id", "key", "variant", "basis"),
    Field("all_vars", tables.TEXT),
    Field("unmasked", tables.TEXT),
    Field("test", tables.WHOLE),
    Field("id_is_position", tables.FLAG),
])  # fmt: skip


def describe(cases: Sequence[Case], masked: Sequence[Case], ids: Sequence[CaseId]) -> tables.Batch:
    """`masked` has each case as it may be stored: the same object, unless it holds a secret."""
    columns = zip(*map(_row, cases, masked, ids), strict=True)
    return tables.batch(_STAGED, dict(zip(_STAGED.names, columns, strict=True)))


def describe_again(described: tables.Batch, ids: Sequence[CaseId]) -> tables.Batch:
    """The same cases under ids that ignore other vars."""
    cases, masked = zip(*map(_cases_of, tables.rows_of([described])), strict=True)
    return describe(cases, masked, ids)


def restore(described: tables.Batch) -> Iterator[Case]:
    """The cases again, unmasked, but with their input as text."""
    return (_cases_of(row)[0] for row in tables.rows_of([described]))


def _cases_of(row: Mapping[str, Any]) -> tuple[Case, Case]:
    """The true case, and the masked one."""
    masked = Case(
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
    return evolve(masked, **json.loads(row["unmasked"])) if row["unmasked"] else masked, masked


def _row(true: Case, case: Case, identity: CaseId) -> tuple[Any, ...]:
    shown = case.vars
    if shown and identity.ignored:
        shown = {name: value for name, value in shown.items() if name not in identity.ignored}
    given = case.input if case.input is None or type(case.input) is str else as_text(case.input)
    own_id = None if case.id_is_position else case.id
    name = str(
        case.description
        or own_id
        or given
        or _summary(shown)
        or case.id
        or _unnamed(case, identity)
    )
    is_masked = case is not true
    if (is_masked or case.known_id) and MASK in name:  # other cases may now have the same name
        name = f"{brief(name, _NAME_WIDTH - 9)} ({digest((identity.key, identity.variant))[:6]})"
    return (
        brief(name, _NAME_WIDTH),
        case.id,
        case.task,
        case.description,
        given,
        tables.json_text(shown),
        tables.json_text(case.expected),
        tables.json_text(case.metadata) if case.metadata else None,
        tables.json_text(_var_digests(true, case, identity)) if is_masked else None,
        None if shown is case.vars else tables.json_text(case.vars),
        _unmasked(true) if is_masked else None,
        case.test,
        case.id_is_position,
    )


def _unmasked(case: Case) -> str | None:
    fields = {name: getattr(case, name) for name in _MASKED_FIELDS}
    return tables.json_text(fields | {"input": as_text(case.input)})


def _var_digests(true: Case, masked: Case, identity: CaseId) -> dict[str, str] | None:
    """A digest of the true value of each var that is stored in another form."""
    pairs = zip((masked.vars or {}).items(), (true.vars or {}).values(), strict=True)
    return {
        name: digest(given)
        for (name, shown), given in pairs
        if shown != given and name not in identity.ignored
    } or None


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
