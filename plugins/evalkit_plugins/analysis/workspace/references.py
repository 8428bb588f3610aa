"""From what a user names to runs: files are read, and stored runs are looked up."""

import functools
import os
import re
from collections.abc import Callable, Iterable, Sequence
from contextlib import ExitStack
from typing import IO, Any

from attrs import frozen

import evalkit
from evalkit import EvalkitError, Location, Options, Plugins, Run, RunData, Store

Reference = str | os.PathLike[str] | IO[bytes] | Run
"""A path, an open file, a stored run, its id or the start of that, `latest`, or `latest~N`."""


@frozen
class References:
    """A workspace's references, of which those that need no store have been read."""

    items: Sequence[str | Run | list[RunData]] | None
    """None stands for every stored run."""

    def store(self, store: Store | None, plugins: Plugins | None) -> Store | None:
        """The store, if any reference needs it."""
        if self.items is not None and all(isinstance(item, list) for item in self.items):
            return None
        return store

    def loaded(self) -> dict[str, RunData]:
        """The runs that were read, by id."""
        return {d.run.id: d for item in self.items or () if isinstance(item, list) for d in item}

    def runs(
        self, store: Store | None, choose: Callable[[list[Run]], list[Run]]
    ) -> list[list[Run]]:
        """The runs behind each reference."""
        stored = functools.cache(store.runs if store else list)
        if self.items is None:
            return [choose(stored())]
        return [
            [data.run for data in item]
            if isinstance(item, list)
            else [item if isinstance(item, Run) else find_run(item, stored())]
            for item in self.items
        ]


def load_references(
    stack: ExitStack,
    references: Iterable[Reference] | None,
    options: Options | None,
    *,
    jobs: int,
    plugins: Plugins | None,
) -> References:
    """Read the references that are not stored runs. They stay readable until `stack` closes."""

    def load(item: Any) -> str | Run | list[RunData]:
        if isinstance(item, Run) or (isinstance(item, str) and not os.path.exists(item)):
            return item
        runs = stack.enter_context(evalkit.load(item, options, jobs=jobs, plugins=plugins))
        if not runs:
            raise EvalkitError("the folder holds no results", location=Location(str(item)))
        return runs

    return References(None if references is None else list(map(load, references)))


def find_run(reference: str, runs: Sequence[Run]) -> Run:
    """The run that an id, its start, `latest` or `latest~N` names. `runs` is newest first."""
    if latest := re.fullmatch(r"latest(?:~(\d+))?", reference):
        if not runs:
            raise EvalkitError("the store has no runs", hint="Add one with `evalkit ingest FILE`.")
        suite = [run for run in runs if run.suite == runs[0].suite]
        if (back := int(latest[1] or 0)) >= len(suite):
            held = evalkit.counted(len(suite), "run")
            raise EvalkitError(f"there is no {reference}: suite {runs[0].suite!r} has only {held}")
        return suite[back]
    found = [run for run in runs if reference and run.id.startswith(reference.lower())]
    if len(found) > 1:
        ids = ", ".join(run.id for run in found[:5])
        raise EvalkitError(f"{reference!r} starts the ids of {len(found)} runs, such as {ids}")
    if not found:
        raise EvalkitError(
            "there is no such file, and no such stored run",
            location=Location(reference),
            hint="`evalkit history` lists the stored runs.",
        )
    return found[0]
