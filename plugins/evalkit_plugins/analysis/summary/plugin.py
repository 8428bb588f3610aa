from collections.abc import Iterator

from evalkit import Command, hookimpl


@hookimpl
def evalkit_commands() -> Iterator[Command]:
    yield Command("show", f"{__package__}.command:show", "Show how each system of a run did.")
