from collections.abc import Iterator

from evalkit import Command, hookimpl


@hookimpl
def evalkit_commands() -> Iterator[Command]:
    yield Command(
        "history", f"{__package__}.command:history", "List the stored runs, newest first."
    )
