"""The store's schema, as numbered steps. A released step is never edited: add another."""

from typing import NamedTuple

from evalkit_plugins.engine.connection import Connection

LEDGER = "evalkit_migrations"


class Migration(NamedTuple):
    name: str
    sql: str


# Long texts are not compressed: that would take about as long as reading and checking them.
MIGRATIONS = [
    Migration(
        "create the tables",
        """
        create table runs (
            id varchar not null, suite varchar not null, format varchar not null,
            time timestamp not null, ingested_at timestamp not null,
            results bigint, passed bigint, failed bigint, errors bigint, unjudged bigint,
            cases bigint, cells bigint, partial boolean,
            producer_id varchar, producer_version varchar,
            tags json, warnings json, lower_is_better json, fields json, sources json,
            options json, assumed json, origins json
        );
        create table systems (
            run_id varchar not null, position bigint, name varchar not null, fingerprint varchar,
            provider varchar, variant varchar, template varchar, config json
        );
        create table cases (
            run_id varchar not null, id varchar not null, key varchar not null, variant varchar,
            basis varchar, name varchar, producer_id varchar, task varchar, description varchar,
            input varchar using compression uncompressed, vars json using compression uncompressed,
            expected json using compression uncompressed, metadata json
        );
        create table results (
            run_id varchar not null, position bigint not null,
            case_id varchar not null, system varchar not null,
            outcome varchar not null, passed boolean, score double, error varchar, reason varchar,
            prompt varchar using compression uncompressed,
            output varchar using compression uncompressed,
            latency_ms double, cost double,
            input_tokens bigint, output_tokens bigint, total_tokens bigint,
            cached boolean, row_id varchar, trial bigint, metadata json,
            metrics struct(name varchar, value double)[],
            checks struct(
                name varchar, passed boolean, score double, reason varchar, metric varchar,
                expected varchar
            )[]
        );
        create view metrics as
            select run_id, position, case_id, system, unnest(metrics, max_depth := 2)
            from results;
        create view checks as
            select run_id, position, case_id, system, unnest(checks, max_depth := 2)
            from results;
        """,
    ),
    Migration(
        "record readers' versions and the digests of masked vars",
        """
        alter table runs add column reader_version varchar;
        alter table cases add column var_digests json;
        """,
    ),
]


def version_of(connection: Connection) -> int | None:
    """How many steps the database in use has had, or None if it is another program's."""
    listing = "select table_name from duckdb_tables() where database_name = current_database()"
    tables = [name for (name,) in connection.execute(listing).fetchall()]
    if LEDGER not in tables:
        return None if tables else 0
    [(version,)] = connection.execute(f"select max(version) from {LEDGER}").fetchall()
    return int(version or 0)


def migrate(connection: Connection, version: int) -> None:
    """Take every step after `version`, with its row in the ledger, in one transaction."""
    connection.begin()
    connection.execute(
        f"create table if not exists {LEDGER} (version integer, name varchar, applied_at timestamp)"
    )
    for number, migration in enumerate(MIGRATIONS[version:], version + 1):
        connection.execute(migration.sql)
        connection.execute(
            f"insert into {LEDGER} values (?, ?, make_timestamp(epoch_us(now())))",
            [number, migration.name],
        )
    connection.commit()
