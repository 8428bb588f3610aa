"""The subcommands. Each parses its arguments, calls the library, and prints the answer."""

from collections.abc import Iterator

from evalkit import Command, hookimpl

_SUMMARIES = {
    "ingest": "Store the runs in files, folders or standard input.",
    "show": "Show how each system of a run did.",
    "history": "List the stored runs, newest first.",
    "compare": "Show what broke and what was fixed between two runs.",
    "baseline": "Write a baseline to commit.",
    "gate": "Check a run against a baseline and thresholds, for CI.",
    "audit": "Check whether an eval set can tell systems apart.",
    "report": "Write a run as one HTML page.",
    "sql": "Query the store.",
    "export": "Write runs as JSONL, CSV or Parquet.",
    "copy": "Add to one store the runs of another.",
    "delete": "Remove a stored run.",
    "plugins": "List the plugins, and any that failed to load.",
}


@hookimpl
def evalkit_commands() -> Iterator[Command]:
    for name, summary in _SUMMARIES.items():
        yield Command(name, f"{__name__}.{name}:{name}", summary)
