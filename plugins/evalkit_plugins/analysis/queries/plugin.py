from collections.abc import Iterator

from evalkit import Command, hookimpl


@hookimpl
def evalkit_commands() -> Iterator[Command]:
    yield Command("sql", f"{__package__}.commands.sql:sql", "Query the store.")
    yield Command(
        "export", f"{__package__}.commands.export:export", "Write runs as JSONL, CSV or Parquet."
    )
