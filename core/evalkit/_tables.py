"""The tables that every store keeps, as Arrow column batches."""

import json
from collections.abc import Iterable, Mapping, Sequence
from datetime import UTC, datetime, timedelta
from itertools import accumulate
from math import isfinite
from typing import Any, Literal, TypeVar

import msgspec
from arro3.core import Array, DataType, Field, RecordBatch, Schema, list_array, struct_array
from attrs import asdict

from evalkit._json import as_text, encode_json, plain
from evalkit._runs import Run

Table = Literal["runs", "systems", "cases", "results"]
Batch = RecordBatch
S = TypeVar("S", bound=msgspec.Struct)

TEXT, FLAG, WHOLE, REAL = DataType.string(), DataType.bool(), DataType.int64(), DataType.float64()
TIME = DataType.timestamp("us")
_EPOCH = datetime.fromtimestamp(0, UTC)


def _fields(**types: DataType) -> list[Field]:
    return [Field(name, kind) for name, kind in types.items()]


def _list_of(fields: list[Field]) -> DataType:
    return DataType.list(Field("item", DataType.struct(fields)))


METRIC_FIELDS = _fields(name=TEXT, value=REAL)
CHECK_FIELDS = _fields(name=TEXT, passed=FLAG, score=REAL, reason=TEXT, metric=TEXT, expected=TEXT)

COLUMNS: Mapping[Table, list[Field]] = {
    "runs": _fields(
        id=TEXT, suite=TEXT, format=TEXT, time=TIME, ingested_at=TIME,
        results=WHOLE, passed=WHOLE, failed=WHOLE, errors=WHOLE, unjudged=WHOLE, cases=WHOLE,
        cells=WHOLE, partial=FLAG, producer_id=TEXT, producer_version=TEXT, tags=TEXT,
        warnings=TEXT, lower_is_better=TEXT, fields=TEXT, sources=TEXT, options=TEXT, assumed=TEXT,
        origins=TEXT, reader_version=TEXT,
    ),
    "systems": _fields(
        run_id=TEXT, position=WHOLE, name=TEXT, fingerprint=TEXT, provider=TEXT, variant=TEXT,
        template=TEXT, config=TEXT, figures=TEXT,
    ),
    "cases": _fields(
        run_id=TEXT, id=TEXT, key=TEXT, variant=TEXT, basis=TEXT, name=TEXT, producer_id=TEXT,
        task=TEXT, description=TEXT, input=TEXT, vars=TEXT, expected=TEXT, metadata=TEXT,
        var_digests=TEXT,
    ),
    "results": _fields(
        run_id=TEXT, position=WHOLE, case_id=TEXT, system=TEXT,
        outcome=TEXT, passed=FLAG, score=REAL, error=TEXT,
        reason=TEXT, prompt=TEXT, output=TEXT, latency_ms=REAL, cost=REAL, input_tokens=WHOLE,
        output_tokens=WHOLE, total_tokens=WHOLE, cached=FLAG, row_id=TEXT, trial=WHOLE,
        metadata=TEXT, metrics=_list_of(METRIC_FIELDS), checks=_list_of(CHECK_FIELDS),
    ),
}  # fmt: skip
SCHEMAS: Mapping[Table, Schema] = {table: Schema(fields) for table, fields in COLUMNS.items()}
_JSON_OF_RUN = (
    "tags", "warnings", "lower_is_better", "fields", "sources", "options", "assumed", "origins",
)  # fmt: skip


def columns_without(table: Table, *names: str) -> list[Field]:
    return [field for field in COLUMNS[table] if field.name not in names]


def column(values: Sequence[Any], kind: DataType) -> Array:
    """Python values as an Arrow array. NaN and infinity become null."""
    if kind == TIME:
        ticks = [(time - _EPOCH) // timedelta(microseconds=1) for time in values]
        return Array(ticks, WHOLE).cast(TIME)
    if kind == REAL and not isfinite(sum(filter(None, values))):
        values = [value if value is not None and isfinite(value) else None for value in values]
    try:
        return Array(values, kind)
    except (TypeError, OverflowError, UnicodeError):
        if kind == TEXT:
            return Array([plain(as_text(value)) for value in values], TEXT)
        if kind == WHOLE:
            rounded = [round(n) if n is not None and abs(n) < 2**62 else None for n in values]
            return Array(rounded, WHOLE)
        raise


def list_column(
    lengths: Iterable[int], members: Sequence[Sequence[Any]], fields: list[Field]
) -> Array:
    """A list of structs for each row, from the lists' lengths and the flat members."""
    arrays = [column(values, field.type) for values, field in zip(members, fields, strict=True)]
    offsets = Array([0, *accumulate(lengths)], DataType.int32())
    return list_array(offsets, struct_array(arrays, fields=fields), type=_list_of(fields))


def columns_of(records: Iterable[S], kind: type[S]) -> dict[str, Sequence[Any]]:
    """One sequence for each field of some records."""
    columns = zip(*map(msgspec.structs.astuple, records), strict=False)  # subclasses add more
    return {name: next(columns, ()) for name in kind.__struct_fields__}


def columns_by_name(given: Batch) -> dict[str, Any]:
    return dict(zip(given.column_names, given.columns, strict=True))


def json_text(value: object) -> str | None:
    return None if value is None else encode_json(value).decode()


def batch(schema: Schema, columns: Mapping[str, Sequence[Any] | Array]) -> Batch:
    arrays = [
        values if isinstance(values := columns[name], Array) else column(values, kind)
        for name, kind in zip(schema.names, schema.types, strict=True)
    ]
    return RecordBatch.from_arrays(arrays, schema=schema)


def conform_batch(table: Table, stored: Batch) -> Batch:
    """A stored batch in the table's current schema. Columns that were added since are null."""
    stored = RecordBatch.from_arrow(stored)
    arrays = [
        stored[field.name].cast(field.type)
        if field.name in stored.column_names
        else Array([None] * stored.num_rows, TEXT).cast(field.type)
        for field in COLUMNS[table]
    ]
    return RecordBatch.from_arrays(arrays, schema=SCHEMAS[table])


def run_batch(table: Literal["runs", "systems"], runs: Sequence[Run]) -> Batch:
    """The rows that `runs` have in the `runs` or `systems` table."""
    schema = SCHEMAS[table]
    if table == "runs":
        rows = [asdict(run, recurse=False) for run in runs]
        rows = [row | {name: json_text(row[name]) for name in _JSON_OF_RUN} for row in rows]
    else:
        rows = [
            asdict(system, recurse=False)
            | {"run_id": run.id, "position": position}
            | {"config": json_text(system.config), "figures": json_text(system.figures or None)}
            for run in runs
            for position, system in enumerate(run.systems)
        ]
    return batch(schema, {name: [row[name] for row in rows] for name in schema.names})


def runs_from(runs: Iterable[Batch], systems: Iterable[Batch]) -> list[Run]:
    """The inverse of `run_batch`."""
    rows: dict[str, dict[str, Any]] = {row["id"]: row | {"systems": []} for row in rows_of(runs)}
    for system in sorted(rows_of(systems), key=lambda row: row["position"]):
        if run := rows.get(system["run_id"]):
            config = json.loads(system["config"] or "null")
            figures = json.loads(system.get("figures") or "{}")
            run["systems"].append(system | {"config": config, "figures": figures})
    for row in rows.values():
        row.update({name: json.loads(row[name]) for name in _JSON_OF_RUN})
        row.update({name: row[name].replace(tzinfo=UTC) for name in ("time", "ingested_at")})
    # Not cattrs: most commands list the runs, and loading it would add a tenth to their time.
    return msgspec.convert(list(rows.values()), list[Run])


def rows_of(batches: Iterable[Batch]) -> Iterable[dict[str, Any]]:
    """Each row of some batches, as a dict."""
    for given in batches:
        yield from RecordBatch.from_arrow(given).to_struct_array().to_pylist()
