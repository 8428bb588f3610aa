"""A query's answer as rows, as Arrow or as a file."""

import os
import re
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from itertools import chain
from pathlib import Path
from typing import Any, Literal, TypeVar

from arro3.core import ChunkedArray, DataType, RecordBatch, RecordBatchReader, Table

from evalkit import SCHEMAS, EvalkitError, numbered
from evalkit_plugins.analysis.settings import check_type
from evalkit_plugins.analysis.workspace import Workspace
from evalkit_plugins.engine.connection import engine, identifier, literal, of_runs
from evalkit_plugins.engine.schema import VIEWS, run_column
from evalkit_plugins.rendering.files import replacing

T = TypeVar("T")
FileFormat = Literal["jsonl", "json", "csv", "parquet"]

_COPY_OPTIONS: dict[FileFormat, str] = {
    "jsonl": "format json",
    "json": "format json, array true",
    "csv": "format csv, header true",
    "parquet": "format parquet, compression zstd, row_group_size 8192",
}
_ONLY_AS_TEXT = re.compile(r"\b(INTERVAL|BIT|BIGNUM|ENUM|UNION|VARIANT|UHUGEINT|TIME|TIME_NS)\b")
_PLAIN = re.compile(r"\w*INT|U?INTEGER|DOUBLE|FLOAT|BOOLEAN")
_TIMES = re.compile(r"\b(DATE|TIMESTAMP\w*)\b")
_IN_A_STREAM = "C Data interface error: "
"""What arro3 puts before an error that a query raises after its first rows."""
_FORMULA = r"^('*[=+\-@\t\r])"


def query(workspace: Workspace, sql: str) -> tuple[list[str], list[tuple[Any, ...]]]:
    """The column names and the rows of a query. Times and nested values come as text."""
    workspace.unhide_old_runs()
    with _checked(workspace, sql) as relation:
        kinds = enumerate(map(str, relation.types), 1)
        columns = [f"#{n}" if _PLAIN.fullmatch(kind) else f"#{n}::varchar" for n, kind in kinds]
        return relation.columns, relation.select(", ".join(columns)).fetchall()


def within_runs(workspace: Workspace, sql: str) -> str:
    """The query, rewritten so that it sees the workspace's runs and not the rest of the store."""
    ids = [run.id for run in workspace.runs]
    tables = (f"{t} as (from {t} where {of_runs(ids, run_column(t))})" for t in (*SCHEMAS, *VIEWS))
    with _checked(workspace, sql) as relation:
        names = (f"#{n} as {identifier(name)}" for n, name in enumerate(relation.columns, 1))
        return f"with {', '.join(tables)} select {', '.join(names)} from ({relation.sql_query()})"


def to_arrow(workspace: Workspace, sql: str, *, times_as_text: bool = False) -> Table:
    with _checked(workspace, sql) as relation:
        kinds = list(map(str, relation.types))
        columns = [_for_python(f"#{n}", kind, times_as_text) for n, kind in enumerate(kinds, 1)]
        table = _in_a_thread(Table.from_arrow, relation.select(", ".join(columns)))
        typed = zip(table.columns, kinds, strict=True)
        arrays = [_as_integers(array) if kind == "HUGEINT" else array for array, kind in typed]
        return Table.from_arrays(arrays, names=list(numbered(relation.columns)))


def _in_a_thread(function: Callable[[Any], T], argument: object) -> T:
    """Call `function` in another thread, since Ctrl-C cannot interrupt a wait for Arrow batches."""
    with ThreadPoolExecutor(1) as thread:
        return thread.submit(function, argument).result()


def _as_integers(decimals: ChunkedArray) -> ChunkedArray:
    """Cast DuckDB's sums and counts, which reach Arrow as decimals, to integers if they all fit."""
    integers = decimals.cast(DataType.int64())
    return integers if integers.null_count == decimals.null_count else decimals


def _for_python(column: str, kind: str, times_as_text: bool) -> str:
    """SQL for the column, cast if its type could not be converted to Python."""
    if re.fullmatch(r"DECIMAL\(.*\)", kind):
        return f"{column}::double"
    is_text = _ONLY_AS_TEXT.search(kind) or (times_as_text and _TIMES.search(kind))
    return f"{column}::varchar" if is_text else column


def write_file(
    workspace: Workspace, queries: Sequence[str], path: str | os.PathLike[str], format: FileFormat
) -> None:
    """Write the answers of queries with the same columns as one file, replacing `path`."""
    readers = (_for_format(workspace, sql, format) for sql in queries)
    failures = []

    def batches(first: RecordBatchReader) -> Iterator[RecordBatch]:
        try:
            yield from chain(first, chain.from_iterable(readers))
        except BaseException as error:  # DuckDB would keep only its text
            failures.append(error)

    workspace.rows("set arrow_lossless_conversion = true")
    with _query_errors(), replacing(Path(path)) as draft, engine() as writer:
        first = next(readers)
        writer.register("answer", RecordBatchReader.from_batches(first.schema, batches(first)))
        # With more threads, it would hold most rows in memory to keep their order.
        writer.execute("set threads = 1")
        options = f"{_COPY_OPTIONS[format]}, use_tmp_file false"
        _in_a_thread(writer.execute, f"copy answer to {literal(str(draft))} ({options})")
        if failures:
            raise failures[0]


def _for_format(workspace: Workspace, sql: str, format: FileFormat) -> RecordBatchReader:
    """The query's rows, ready to be written in `format`.

    In CSV, text that a spreadsheet would run as a formula gets a leading apostrophe.
    """
    with _checked(workspace, sql) as relation:
        names = relation.columns
        if format == "csv":
            names = [re.sub(_FORMULA, r"'\1", name) for name in names]
        columns = [
            f"{_for_file(f'#{n}', str(kind), format)} as {identifier(name)}"
            for n, (name, kind) in enumerate(zip(names, relation.types, strict=True), 1)
        ]
        return RecordBatchReader.from_arrow(relation.select(", ".join(columns)))


@contextmanager
def _checked(workspace: Workspace, sql: str) -> Iterator[Any]:
    """The DuckDB relation of a single read-only query. Its errors become `EvalkitError`s."""
    import duckdb

    check_type("the query", sql, str, "a string of SQL")
    literal(sql)  # refuses text that is not UTF-8
    with _query_errors():
        kinds = [statement.type for statement in workspace.connection.extract_statements(sql)]
        if kinds != [duckdb.StatementType.SELECT]:
            raise EvalkitError(
                "the SQL must be a single query that only reads, such as a SELECT",
                hint="`evalkit delete RUN` removes a run.",
            )
        yield workspace.connection.sql(_without_final_semicolon(sql))


@contextmanager
def _query_errors() -> Iterator[None]:
    import duckdb

    try:
        yield
    except Exception as error:
        if not (isinstance(error, duckdb.Error) or str(error).startswith(_IN_A_STREAM)):
            raise
        if "No space left" in str(error):
            raise EvalkitError("cannot write the file: the disk is full") from None
        cause, _, detail = str(error).removeprefix(_IN_A_STREAM).partition("\n")
        raise EvalkitError(cause, hint=detail.strip("\n") or None) from None


def _without_final_semicolon(sql: str) -> str:
    """The SQL, fit to be a subquery. DuckDB itself keeps a semicolon that a comment follows."""
    import duckdb

    text = sql.encode()  # the tokens' offsets are in bytes
    for offset, kind in reversed(duckdb.tokenize(sql)):
        if kind != duckdb.token_type.comment and not text.startswith(b";", offset):
            break
        text = text[:offset]
    return text.decode()


def _for_file(column: str, kind: str, format: FileFormat) -> str:
    if format == "csv" and (kind == "VARCHAR" or kind.startswith("ENUM")):
        return rf"regexp_replace({column}::varchar, {literal(_FORMULA)}, '''\1')"
    if format == "csv" and kind.endswith(("]", ")")) and not kind.startswith("DECIMAL"):
        return f"to_json({column})"
    if format != "parquet" and kind == "INTERVAL":  # a long one would overflow in Arrow
        return f"{column}::varchar"
    if format in ("json", "jsonl") and kind in ("DOUBLE", "FLOAT"):
        return f"case when isfinite({column}) then {column} end"
    return column
