"""The tables in SQL, derived from `evalkit.SCHEMAS`.

A column that is added there needs nothing here, unless it holds JSON.
"""

from arro3.core import DataType

from evalkit import SCHEMAS, Table
from evalkit_plugins.engine.connection import Connection

VIEWS = ("metrics", "checks")
"""Each unnests the column of `results` that has its name."""

_SCALARS = (
    (DataType.string(), "varchar"),
    (DataType.bool(), "boolean"),
    (DataType.int64(), "bigint"),
    (DataType.float64(), "double"),
    (DataType.timestamp("us"), "timestamp"),
)
_JSON: dict[Table, set[str]] = {
    "runs": {
        "tags", "warnings", "lower_is_better", "fields", "sources", "options", "assumed", "origins"
    },
    "systems": {"config", "figures"},
    "cases": {"vars", "expected", "metadata", "var_digests"},
    "results": {"metadata"},
}  # fmt: skip
_REQUIRED: dict[Table, set[str]] = {
    "runs": {"id", "suite", "format", "time", "ingested_at"},
    "systems": {"run_id", "name"},
    "cases": {"run_id", "id", "key"},
    "results": {"run_id", "position", "case_id", "system", "outcome"},
}
# DuckDB's own choice for long texts is slower to write than this, and a third larger.
LONG_TEXTS = {"input", "vars", "expected", "prompt", "output"}
COMPRESSED = "using compression zstd"


def column_types(table: Table) -> dict[str, str]:
    """The SQL type of each column, in order."""
    schema = SCHEMAS[table]
    return {
        name: "json" if name in _JSON[table] else _sql_type(kind)
        for name, kind in zip(schema.names, schema.types, strict=True)
    }


def run_column(relation: str) -> str:
    """The column of a table or view that holds the run's id."""
    return "id" if relation == "runs" else "run_id"


def create_tables(connection: Connection) -> None:
    """Create the tables and their views in the database in use."""
    for table in SCHEMAS:
        columns = [_definition(table, name, kind) for name, kind in column_types(table).items()]
        connection.execute(f"create table {table} ({', '.join(columns)})")
    for view in VIEWS:
        connection.execute(
            f"create view {view} as select run_id, position, case_id, system, "
            f"unnest({view}, max_depth := 2) from results"
        )


def missing_columns(connection: Connection) -> dict[Table, dict[str, str]]:
    """The columns, with their types, that each table of an older database lacks."""
    missing = {}
    for table in SCHEMAS:
        present = connection.sql(f"from {table}").columns
        if lacking := {n: kind for n, kind in column_types(table).items() if n not in present}:
            missing[table] = lacking
    return missing


def _definition(table: Table, name: str, kind: str) -> str:
    if name in _REQUIRED[table]:
        return f"{name} {kind} not null"
    if name in LONG_TEXTS:
        return f"{name} {kind} {COMPRESSED}"
    return f"{name} {kind}"


def _sql_type(kind: DataType) -> str:
    if DataType.is_struct(kind):
        return f"struct({', '.join(f'{f.name} {_sql_type(f.type)}' for f in kind.fields)})"
    if item := kind.value_type:
        return f"{_sql_type(item)}[]"
    return next(name for scalar, name in _SCALARS if scalar == kind)
