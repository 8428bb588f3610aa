"""The default store: one DuckDB file."""

from collections.abc import Iterator

from evalkit import Store, StoreType, hookimpl


@hookimpl
def evalkit_stores() -> Iterator[StoreType]:
    yield StoreType("duckdb", _open, opens_plain_paths=True, summary="One DuckDB file")


def _open(path: str) -> Store:
    from evalkit_plugins.stores.duckdb.store import DuckDBStore

    return DuckDBStore(path)
