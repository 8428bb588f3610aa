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
        "baseline",
        f"{__package__}.commands.baseline:baseline",
        "Write a baseline file for the gate.",
    )
    yield Command(
        "accept",
        f"{__package__}.commands.accept:accept",
        "Update a baseline with an intended change.",
    )
    yield Command(
        "gate",
        f"{__package__}.commands.gate:gate",
        "Check a run against a baseline and thresholds, for CI.",
    )
