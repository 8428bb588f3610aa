from collections.abc import Iterator

from evalkit import Command, hookimpl


@hookimpl
def evalkit_commands() -> Iterator[Command]:
    yield Command(
        "compare",
        f"{__package__}.commands.compare:compare",
        "Show what broke and what was fixed between two runs.",
    )
    yield Command(
        "baseline", f"{__package__}.commands.baseline:baseline", "Write a baseline to commit."
    )
    yield Command(
        "accept",
        f"{__package__}.commands.accept:accept",
        "Take an intended change into a baseline.",
    )
    yield Command(
        "gate",
        "evalkit_plugins.analysis.gate.command:gate",
        "Check a run against a baseline and thresholds, for CI.",
    )
