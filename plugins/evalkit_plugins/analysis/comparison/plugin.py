from collections.abc import Iterator

from evalkit import Command, hookimpl

_COMMANDS = {
    "compare": "Show what broke and what was fixed between two runs.",
    "baseline": "Write a baseline file for the gate.",
    "accept": "Update a baseline with an intended change.",
}


@hookimpl
def evalkit_commands() -> Iterator[Command]:
    for name, summary in _COMMANDS.items():
        yield Command(name, f"{__package__}.commands.{name}:{name}", summary)
