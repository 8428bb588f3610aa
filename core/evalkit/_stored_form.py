"""Results and cases in the form in which they are stored: masked, named and in Arrow."""

from collections.abc import Mapping, Sequence
from itertools import chain
from typing import Any

from arro3.core import Array, Schema

from evalkit import _tables as tables
from evalkit._digest import digest
from evalkit._json import as_text
from evalkit._records import Case, CaseId, Check
from evalkit._secrets.records import Secrets, mask_metadata, mask_names, mask_texts
from evalkit._secrets.text import MASK
from evalkit._values import brief

_CASES = Schema(tables.columns_without("cases", "run_id", "id", "key", "variant", "basis"))
_NAME_WIDTH = 80


def masked_columns(columns: Mapping[str, Sequence[Any]], secrets: Secrets) -> dict[str, Any]:
    """The columns of `results` that may hold a secret, as they are stored."""
    metadata, secrets = mask_metadata(columns["metadata"], secrets)
    filled = list(filter(None, columns["metrics"]))
    values = chain.from_iterable(named.values() for named in filled)
    errors = [error if error is None else str(error) for error in columns["error"]]
    prompts, secrets = mask_texts(columns["prompt"], secrets)
    outputs, secrets = mask_texts(columns["output"], secrets)
    return {
        "prompt": prompts,
        "output": outputs,
        "reason": mask_texts(columns["reason"], secrets)[0],
        "error": mask_texts(errors, secrets)[0],
        "row_id": mask_names(columns["row_id"]),
        "metrics": tables.list_column(
            [len(named) if named else 0 for named in columns["metrics"]],
            [mask_names(list(chain.from_iterable(filled))), list(values)],
            tables.METRIC_FIELDS,
        ),
        "checks": _checks(columns["checks"], secrets),
        "metadata": [tables.json_text(fields) if fields else None for fields in metadata],
    }


def _checks(of_rows: Sequence[Sequence[Check]], secrets: Secrets) -> Array:
    columns = tables.columns_of(chain.from_iterable(of_rows), Check)
    rows = (row for row, of_row in enumerate(of_rows) for _ in of_row) if secrets else ()
    known = {number: secrets[row] for number, row in enumerate(rows) if row in secrets}
    columns |= {name: mask_texts(columns[name], known)[0] for name in ("reason", "expected")}
    columns |= {name: mask_names(columns[name]) for name in ("name", "metric")}
    return tables.list_column(map(len, of_rows), list(columns.values()), tables.CHECK_FIELDS)


def describe(cases: Sequence[Case], masked: Sequence[Case], ids: Sequence[CaseId]) -> tables.Batch:
    """Rows for the `cases` table. A case without secrets is the same object in `masked`."""
    columns = zip(*map(_case_row, cases, masked, ids), strict=True)
    return tables.batch(_CASES, dict(zip(_CASES.names, columns, strict=True)))


def _case_row(original: Case, case: Case, identity: CaseId) -> tuple[Any, ...]:
    shown = case.vars
    if shown and identity.ignored:
        shown = {name: value for name, value in shown.items() if name not in identity.ignored}
    given = case.input if case.input is None or type(case.input) is str else as_text(case.input)
    own_id = None if case.id_is_position else case.id
    unnamed = identity.key if case.test is None else f"test {case.test}"
    name = str(case.description or own_id or given or _summary(shown) or case.id or unnamed)
    is_masked = case is not original
    if (is_masked or case.known_id) and MASK in name:  # other cases may now have the same name
        name = f"{brief(name, _NAME_WIDTH - 9)} ({digest((identity.key, identity.variant))[:6]})"
    elif name == MASK:  # the producer masked it, so only its position tells it from others
        name = f"{name} ({unnamed})"
    return (
        brief(name, _NAME_WIDTH),
        case.id,
        case.task,
        case.description,
        given,
        tables.json_text(shown),
        tables.json_text(case.expected),
        tables.json_text(case.metadata) if case.metadata else None,
        tables.json_text(_var_digests(original, case, identity)) if is_masked else None,
    )


def _var_digests(original: Case, masked: Case, identity: CaseId) -> dict[str, str] | None:
    """A digest of the original value of each var that is stored in another form."""
    pairs = zip((masked.vars or {}).items(), (original.vars or {}).values(), strict=True)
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
    # A masked value or a long document must not crowd out what tells cases apart.
    pairs = (f"{name}={as_text(value)}" for name, value in sorted(variables.items()))
    return ", ".join(sorted(pairs, key=lambda pair: (MASK in pair, min(len(pair) // 30, 8))))
