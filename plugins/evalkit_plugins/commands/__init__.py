"""The commands that fill and maintain a store, and `plugins`."""

from collections.abc import Iterator

from evalkit import Command, hookimpl

_SUMMARIES = {
    "ingest": "Store the runs in files, folders or standard input.",
    "copy": "Copy runs from one store to another.",
    "delete": "Remove stored runs.",
    "prune": "Remove old runs.",
    "plugins": "List the plugins, and any that failed to load.",
}


@hookimpl
def evalkit_commands() -> Iterator[Command]:
    for name, summary in _SUMMARIES.items():
        yield Command(name, f"{__name__}.{name}:{name}", summary)
