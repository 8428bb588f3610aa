"""A query's answer, held in memory for a notebook."""

from importlib import import_module
from typing import Any

from arro3.core import ChunkedArray, DataType, Table
from attrs import frozen

from evalkit import EvalkitError, counted


@frozen(repr=False)
class ArrowTable:
    """A table that any library that reads Arrow accepts, such as DuckDB, pyarrow and Polars."""

    _table: Table

    @property
    def columns(self) -> list[str]:
        return self._table.column_names

    def __len__(self) -> int:
        return self._table.num_rows

    def __repr__(self) -> str:
        return f"<ArrowTable of {counted(len(self), 'row')}: {', '.join(self.columns)}>"

    def __arrow_c_stream__(self, requested_schema: object = None) -> object:
        return self._table.__arrow_c_stream__(requested_schema)

    def to_dicts(self) -> list[dict[str, Any]]:
        """A dict for each row."""
        names, columns = self.columns, map(_values, self._table.columns)
        return [dict(zip(names, row, strict=True)) for row in zip(*columns, strict=True)]

    def to_polars(self) -> Any:
        """A `polars.DataFrame`."""
        return import_module("polars").DataFrame(self._table)

    def to_pandas(self) -> Any:
        """A `pandas.DataFrame`. Columns of integers and booleans are nullable."""
        pandas = import_module("pandas")
        # pandas reads Arrow only through pyarrow, which is large and which nothing else here needs.
        return pandas.DataFrame(
            {
                name: pandas.Series(_values(column), dtype=_pandas_type(column.type))
                for name, column in zip(self.columns, self._table.columns, strict=True)
            }
        )


def _values(column: ChunkedArray) -> list[Any]:
    try:
        values = list(column.to_pylist())
        if DataType.is_temporal(column.type) and values.count(None) > column.null_count:
            raise ValueError("a date is infinite, or out of range")
    except (ValueError, OverflowError) as error:  # such as a date after the year 9999
        hint = "Cast the column to varchar in the query, or add `times_as_text=True`."
        raise EvalkitError(f"Python cannot hold a value: {error}", hint=hint) from None
    return values


def _pandas_type(kind: DataType) -> str | None:
    if DataType.is_floating(kind):
        return "float64"
    if DataType.is_signed_integer(kind):
        return "Int64"
    return "boolean" if DataType.is_boolean(kind) else None
