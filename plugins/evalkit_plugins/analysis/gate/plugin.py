from collections.abc import Iterator

from evalkit import Command, hookimpl


@hookimpl
def evalkit_commands() -> Iterator[Command]:
    summary = "Check a run against a baseline and thresholds, for CI."
    yield Command("gate", f"{__package__}.command:gate", summary)
