from collections.abc import Iterator

from evalkit import Command, hookimpl


@hookimpl
def evalkit_commands() -> Iterator[Command]:
    yield Command("report", f"{__package__}.command:report", "Write a run as one HTML page.")
