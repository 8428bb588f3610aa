"""How the gate asks for fresh trials."""

from collections.abc import Callable
from contextlib import AbstractContextManager
from typing import Any, TypedDict

from attrs import frozen

from evalkit import Options, Plugins
from evalkit_plugins.analysis.settings import SettingError, check_number, check_type
from evalkit_plugins.analysis.workspace import Reference


class RerunCase(TypedDict):
    """A case as one side knows it. Whatever is stored masked is masked here too."""

    key: str
    producer_id: str | None
    name: str
    input: str | None
    vars: dict[str, Any]
    systems: list[str]


Harness = Callable[[list[RerunCase], int], Reference | AbstractContextManager[Reference]]
"""Runs a number of uncached trials of each case, and returns the results or a context manager
for them. It reports a failure by raising an `EvalkitError`."""


@frozen
class Reruns:
    """The arguments of `gate` that concern fresh trials."""

    rerun: Harness
    rerun_base: Harness | None = None
    max_rerun_calls: int | None = None
    progress: Callable[[str], object] | None = None
    options: Options | None = None
    """For reading the results."""
    plugins: Plugins | None = None

    def __attrs_post_init__(self) -> None:
        for name in ("rerun", "rerun_base", "progress"):
            if (given := getattr(self, name)) is not None and not callable(given):
                raise TypeError(f"{name} must be callable, not {type(given).__name__}")
        check_cap(self.max_rerun_calls)


def check_cap(max_rerun_calls: int | None) -> None:
    if max_rerun_calls is not None:
        check_type("max_rerun_calls", max_rerun_calls, int, "a whole number")
        check_number("max_rerun_calls", max_rerun_calls)


def reruns_of(rerun: Harness | None, rerun_base: Harness | None, *rest: Any) -> Reruns | None:
    if rerun is None and rerun_base is not None:
        raise SettingError("`rerun_base=...` needs `rerun=...`, since both sides are re-run")
    return None if rerun is None else Reruns(rerun, rerun_base, *rest)
