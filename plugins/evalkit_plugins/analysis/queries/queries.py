"""A user's own SQL, and any query's answer as a file."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, Literal

from arro3.core import Table

from evalkit import EvalkitError, numbered
from evalkit_plugins.analysis.settings import check_type
from evalkit_plugins.analysis.workspace import Workspace
from evalkit_plugins.engine.connection import literal, of_runs
from evalkit_plugins.rendering.files import replacing

FileFormat = Literal["jsonl", "json", "csv", "parquet"]

_COPY_OPTIONS: dict[FileFormat, str] = {
    "jsonl": "format json",
    "json": "format json, array true",
    "csv": "format csv, header true",
    "parquet": "format parquet, compression zstd",
}
_RUN_COLUMNS = {"runs": "id"} | dict.fromkeys(
    ("systems", "cases", "results", "metrics", "checks"), "run_id"
)
_FORMULA = r"^('*[=+\-@\t\r])"


def query(workspace: Workspace, sql: str) -> tuple[list[str], list[tuple[Any, ...]]]:
    """The column names and the rows of a query. Times and nested values come as text."""
    with _checked(workspace, sql) as relation:
        columns = [
            f"#{n}" if _is_plain(str(kind)) else f"#{n}::varchar"
            for n, kind in enumerate(relation.types, 1)
        ]
        return relation.columns, relation.select(", ".join(columns)).fetchall()


def query_to_arrow(workspace: Workspace, sql: str, *, only_named_runs: bool = False) -> Table:
    """A query's answer. With `only_named_runs`, it does not see the other runs of the store."""
    with _checked(workspace, sql) as relation:
        names = numbered(relation.columns)
        if only_named_runs:
            ids = [run.id for run in workspace.runs]
            narrowed = ", ".join(
                f"{table} as (from {table} where {of_runs(ids, column)})"
                for table, column in _RUN_COLUMNS.items()
            )
            relation = workspace.connection.sql(f"with {narrowed} from ({relation.sql_query()})")
        columns = [_for_python(n, str(kind)) for n, kind in enumerate(relation.types, 1)]
        return Table.from_arrow(relation.select(", ".join(columns))).rename_columns(list(names))


def _for_python(number: int, kind: str) -> str:
    """Sums and counts would reach Arrow as decimals, and arro3 cannot convert an interval."""
    if "INTERVAL" in kind:
        return f"#{number}::varchar"
    if kind == "HUGEINT":
        return f"#{number}::bigint"
    is_decimal = kind.startswith("DECIMAL") and kind.endswith(")")
    return f"#{number}::double" if is_decimal else f"#{number}"


def query_to_file(
    workspace: Workspace, sql: str, path: str | os.PathLike[str], format: FileFormat
) -> None:
    """Write a query's answer in place of `path`, in one step.

    In CSV, text that a spreadsheet would run as a formula gets a leading apostrophe.
    """
    with _checked(workspace, sql) as relation, replacing(Path(path)) as draft:
        columns = [
            f"{_safe_for_format(n, str(kind), format)} as {_quoted(name, format)}"
            for n, (name, kind) in enumerate(zip(relation.columns, relation.types, strict=True), 1)
        ]
        answer = relation.select(", ".join(columns)).sql_query()
        options = f"{_COPY_OPTIONS[format]}, use_tmp_file false"
        workspace.connection.execute(f"copy ({answer}) to {literal(str(draft))} ({options})")


@contextmanager
def _checked(workspace: Workspace, sql: str) -> Iterator[Any]:
    import duckdb

    check_type("the query", sql, str, "a string of SQL")
    try:
        kinds = [statement.type for statement in workspace.connection.extract_statements(sql)]
        if kinds != [duckdb.StatementType.SELECT]:
            raise EvalkitError(
                "the store is read-only here, so the SQL must be exactly one query",
                hint="`evalkit delete RUN` removes a run.",
            )
        yield workspace.connection.sql(_without_final_semicolon(sql))
    except duckdb.Error as error:
        if "No space left" in str(error):
            raise EvalkitError("cannot write the file: the disk is full") from None
        cause, _, detail = str(error).partition("\n")
        raise EvalkitError(cause, hint=detail.strip("\n") or None) from None


def _without_final_semicolon(sql: str) -> str:
    """So that it can be a subquery. DuckDB keeps a semicolon that a comment follows."""
    import duckdb

    text = sql.encode()  # the tokens' offsets are in bytes
    for offset, kind in reversed(duckdb.tokenize(sql)):
        if kind != duckdb.token_type.comment and not text.startswith(b";", offset):
            break
        text = text[:offset]
    return text.decode()


def _is_plain(kind: str) -> bool:
    return kind.endswith(("INT", "INTEGER")) or kind in ("DOUBLE", "FLOAT", "BOOLEAN")


def _safe_for_format(number: int, kind: str, format: FileFormat) -> str:
    column = f"#{number}"
    if format == "csv" and (kind == "VARCHAR" or kind.startswith("ENUM")):
        return rf"regexp_replace({column}::varchar, {literal(_FORMULA)}, '''\1')"
    if format == "csv" and kind.endswith(("]", ")")) and not kind.startswith("DECIMAL"):
        return f"to_json({column})"
    if format in ("json", "jsonl") and kind in ("DOUBLE", "FLOAT"):
        return f"case when isfinite({column}) then {column} end"
    return column


def _quoted(name: str, format: FileFormat) -> str:
    guard = "'" if format == "csv" and name.startswith(tuple("=+-@\t\r")) else ""
    return '"' + guard + name.replace('"', '""') + '"'
