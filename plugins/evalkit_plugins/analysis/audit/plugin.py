from collections.abc import Iterator

from evalkit import Command, hookimpl


@hookimpl
def evalkit_commands() -> Iterator[Command]:
    yield Command(
        "audit", f"{__package__}.command:audit", "Check whether an eval set can tell systems apart."
    )
