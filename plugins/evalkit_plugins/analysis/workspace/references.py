"""From what a user names to runs: files are read, and stored runs are looked up."""

import os
import re
from collections.abc import Callable, Iterable, Sequence
from contextlib import ExitStack
from itertools import chain
from typing import Any

from attrs import evolve, frozen

import evalkit
from evalkit import EvalkitError, Location, Options, Plugins, Readable, Run, RunData, Store

Reference = Readable | Run | RunData | Iterable[str | Run | RunData]
"""A file or a folder, a list of shards, a stored run (or its id, the start of its id, `latest` or
`latest~N`), what `evalkit.load` gives, or results in memory."""

StoreLike = Store | str | os.PathLike[str]

_Member = str | Run | RunData
"""A run that has been read, or one to look up in the store."""

_SHORTEST_ID = 4
"""With a shorter prefix, `delete 1` or the name of a missing file could pick a run by chance."""

_WANTED = (
    "a run is a path, a list of shards, a stored run such as 'latest', what `evalkit.load` gives, "
    "or results in memory (Results, dicts or a data frame)"
)


@frozen
class Pool:
    """A reference that may hold several runs, which merging must not make one."""

    reference: Reference


def load_references(
    stack: ExitStack,
    references: Iterable[Reference | Pool],
    store: Store | None,
    options: Options | None,
    jobs: int,
    plugins: Plugins | None,
) -> list[Sequence[_Member]]:
    """Read the references that are not stored runs. They stay readable until `stack` closes.

    Any var that the stored or loaded runs hide is hidden in these too.
    """
    if isinstance(references, str | os.PathLike):
        raise TypeError(f"references must be a list, such as [{references!r}]")
    references = list(references)
    at_hand = list(filter(None, map(_at_hand, references)))
    others = find_runs(at_hand, store, options) if 0 < len(at_hand) < len(references) else []
    options = hiding(options, hidden_in(chain(*others)))

    def read(given: Any, merge: bool) -> list[RunData]:
        loading = evalkit.load(given, evolve(options, merge=merge), jobs=jobs, plugins=plugins)
        if runs := stack.enter_context(loading):
            return runs
        raise EvalkitError("the folder holds no results", location=Location(str(given)))

    items = [(given, _members(given, read, options.merge)) for given in references]
    # A pool is a history of its own, which may hold the very run that is judged against it.
    for are_pools in (True, False):
        members = (m for given, ms in items if isinstance(given, Pool) is are_pools for m in ms)
        if loaded := [member for member in members if isinstance(member, RunData)]:
            evalkit.keep_apart(loaded)
    return [runs for _, runs in items]


def _members(
    reference: Any, read: Callable[[Any, bool], list[RunData]], merge: bool
) -> Sequence[_Member]:
    if members := _at_hand(reference):
        return list(map(_still_readable, members))
    is_pool = isinstance(reference, Pool)
    given, parts = _unpacked(reference)
    if not (isinstance(given, Iterable | os.PathLike) or hasattr(given, "__arrow_c_stream__")):
        raise TypeError(f"{_WANTED}, not {type(given).__name__}")
    if is_pool and parts is given and parts and all(map(_is_in_memory, parts)):
        return [data for part in parts for data in read(part, False)]
    are_shards = len(parts) > 1 and all(_is_path(p) or hasattr(p, "read") for p in parts)
    runs = read(given, merge or are_shards)
    # Shards divide a run's cells between them. Files with the same cells are separate runs.
    may_overlap = any(len(d.run.sources) > 1 and d.run.results > d.run.cells for d in runs)
    if is_pool and may_overlap and (merge or are_shards) and all(map(_is_path, parts)):
        return max(runs, read(given, False), key=lambda runs: sum(d.run.cells for d in runs))
    return runs


def _unpacked(reference: Any) -> tuple[Any, Sequence[Any]]:
    """The reference without any `Pool` around it, and the same as a list of its parts."""
    given = reference.reference if isinstance(reference, Pool) else reference
    return given, given if isinstance(given, list | tuple) else [given]


def _at_hand(reference: Any) -> Sequence[_Member]:
    """A reference's runs if all are stored or loaded, or nothing if it has files to read."""
    _, parts = _unpacked(reference)
    return parts if all(map(_needs_no_reading, parts)) else []


def find_runs(
    items: Sequence[Sequence[_Member]], store: Store | None, options: Options | None
) -> list[list[Run]]:
    """The runs behind each reference. `latest` is of the options' suite, if they name one."""
    members = list(chain(*items))
    held = {data.run.id for data in members if isinstance(data, RunData)}
    if store and (ids := [run.id for run in members if isinstance(run, Run)]):
        held |= {run.id for run in store.find(ids)}
    stored = store.runs() if store and any(isinstance(m, str) for m in members) else []

    def run_of(member: _Member) -> Run:
        if isinstance(member, RunData):
            return member.run
        if isinstance(member, Run):
            if member.id not in held:
                raise not_held(member)
            return member
        if store is None:
            is_path = re.search(r"[./\\]", member)
            hint = None if is_path else "To name a stored run, give its store with `store=...`."
            raise EvalkitError("there is no such file", location=Location(member), hint=hint)
        return find_run(member, stored, as_options(options).suite)

    return [list(map(run_of, members)) for members in items]


def not_held(run: Run) -> EvalkitError:
    return EvalkitError(
        f"cannot find the results of run {run.id}",
        hint="If it is stored, add `store=...`. If it was loaded, pass `data` and not `data.run`.",
    )


def as_store(store: StoreLike | None, plugins: Plugins | None = None) -> Store | None:
    return None if store is None else evalkit.open_store(store, plugins)


def as_options(options: Options | None) -> Options:
    if not isinstance(options, Options | None):
        raise TypeError(f"options must be an evalkit.Options, not {type(options).__name__}")
    return options or Options()


def hiding(options: Options | None, names: Iterable[str]) -> Options:
    """The options for reading files, with these vars hidden too."""
    options = as_options(options)
    return evolve(options, hide_vars=sorted({*options.hide_vars, *names}))


def hidden_in(runs: Iterable[Run]) -> list[str]:
    return sorted({name for run in runs for name in run.options.get("hide-var", ())})


def _is_path(given: object) -> bool:
    return isinstance(given, str | os.PathLike)


def _is_in_memory(given: object) -> bool:
    """Whether it is a whole run: a data frame, or a list of results."""
    is_list = isinstance(given, list) and not any(map(_is_path, given))
    return is_list or hasattr(given, "__arrow_c_stream__")


def _needs_no_reading(given: object) -> bool:
    names_a_stored_run = isinstance(given, str) and not os.path.exists(given)
    return names_a_stored_run or isinstance(given, Run | RunData)


def _still_readable(member: _Member) -> _Member:
    if isinstance(member, RunData):
        try:
            next(iter(member.batches("cases")), None)
        except FileNotFoundError:
            raise EvalkitError(
                f"run {member.run.id} can be used only inside its `with evalkit.load(...)` block"
            ) from None
    return member


def find_run(reference: str, runs: Sequence[Run], suite: str | None = None) -> Run:
    """The run that an id, its start, `latest` or `latest~N` names. `runs` is newest first."""
    if latest := re.fullmatch(r"latest(?:~(\d+))?", reference):
        if not runs:
            raise EvalkitError("the store has no runs", hint="Add one with `evalkit ingest FILE`.")
        suite = suite or runs[0].suite
        own = [run for run in runs if run.suite == suite]
        if (back := int(latest[1] or 0)) >= len(own):
            held = f"only {evalkit.counted(len(own), 'run')}" if own else "no runs"
            raise EvalkitError(f"there is no {reference}: suite {suite!r} has {held}")
        return own[back]
    found = [run for run in runs if run.id.startswith(reference.lower())]
    if found and len(reference) < _SHORTEST_ID:
        cause = f"there is no such file, and a run's id needs at least {_SHORTEST_ID} characters"
        raise EvalkitError(cause, location=Location(reference))
    if len(found) > 1:
        ids = ", ".join(run.id for run in found[:5])
        raise EvalkitError(f"{len(found)} runs have an id that starts with {reference!r}: {ids}")
    if not found:
        kind = "stored run" if os.path.exists(reference) else "file, and no such stored run"
        hint = "`evalkit history` lists the stored runs."
        raise EvalkitError(f"there is no such {kind}", location=Location(reference), hint=hint)
    return found[0]
