"""Brings a store's tables up to the current schema, and keeps the ledger of its formats."""

from evalkit_plugins.engine.connection import Connection
from evalkit_plugins.engine.schema import create_tables, missing_columns

_LEDGER = "evalkit_migrations"
_STEPS = ("create the tables", "add the nullable columns of format 2")
FORMAT = len(_STEPS)


def format_of(connection: Connection) -> int | None:
    """The format of the database in use: 0 if it is empty, None if it is another program's."""
    listing = "select table_name from duckdb_tables() where database_name = current_database()"
    tables = [name for (name,) in connection.execute(listing).fetchall()]
    if _LEDGER not in tables:
        return None if tables else 0
    [(version,)] = connection.execute(f"select max(version) from {_LEDGER}").fetchall()
    return int(version or 0)


def migrate(connection: Connection, format: int) -> None:
    """Go from `format` to the current one, with the ledger's new rows, in one transaction."""
    connection.begin()
    if not format:
        connection.execute(
            f"create table {_LEDGER} (version integer, name varchar, applied_at timestamp)"
        )
        create_tables(connection)
    for table, columns in missing_columns(connection).items():
        for name, kind in columns.items():
            connection.execute(f"alter table {table} add column {name} {kind}")
    for number, step in enumerate(_STEPS[format:], format + 1):
        connection.execute(
            f"insert into {_LEDGER} values (?, ?, make_timestamp(epoch_us(now())))", [number, step]
        )
    connection.commit()
