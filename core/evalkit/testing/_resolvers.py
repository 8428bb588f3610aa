"""The contract of a resolver."""

import pickle
import subprocess
import sys
import tempfile
from collections.abc import Collection, Sequence
from functools import partial
from pathlib import Path
from random import Random
from typing import NamedTuple

from msgspec.structs import replace

from evalkit._options import Options
from evalkit._pipeline.api import load
from evalkit._plugins.descriptors import Resolver
from evalkit._plugins.registry import Plugins
from evalkit._records import Case, Result, RunInfo, System
from evalkit._tables import rows_of
from evalkit.testing._rules import enforce, require
from evalkit.testing._samples import Files, listed, opened, runs_in, strength_of


class _Identity(NamedTuple):
    case: tuple[str, str]
    system: tuple[str, str]


class _Run(NamedTuple):
    """One run's records. Each result has its number for an id, so that it can be found again."""

    name: str
    facts: list[RunInfo]
    results: list[Result]

    def __str__(self) -> str:
        return self.name


def check_resolver(
    name: str,
    samples: Files = (),
    *,
    skip: Collection[str] = (),
    plugins: Plugins | None = None,
) -> None:
    """Check the resolver of that name on a made-up run, and on the runs in `samples`."""
    plugins = plugins or Plugins()
    resolver = plugins.get(Resolver, name)
    made_up = _made_up_run()
    runs = [made_up, *(run for path in listed(samples) for run in _runs_in(path, plugins))]
    is_installed = any(resolver in plugin.provides and plugin.distribution for plugin in plugins)

    def separates(run: _Run) -> None:
        if run is made_up:
            found = _identities(name, run, plugins).values()
            cases, systems = len({i.case for i in found}), len({i.system for i in found})
            require(cases == 4, f"4 cases that differ in every field became {cases}")
            require(systems == 2, f"2 systems that differ in every field became {systems}")

    def ignores_order(run: _Run) -> None:
        expected = _identities(name, run, plugins)
        shuffled = (Random(seed).sample(run.results, len(run.results)) for seed in range(2))
        for results in (run.results[::-1], *shuffled):
            found = _identities(name, run._replace(results=results), plugins)
            require(found == expected, "the rows in another order get other identities")

    def is_stable(run: _Run) -> None:
        if run is made_up:
            if is_installed:
                found = _identities_in_new_process(name, run._replace(results=run.results[::-1]))
            else:  # a new process would not have the resolver
                found = _identities(name, run, plugins)
            require(found == _identities(name, run, plugins), "another ingest gives other keys")

    rules = {"separates": separates, "order": ignores_order, "stable": is_stable}
    enforce(f"resolver {name}", rules, partial(iter, runs), skip)


def _made_up_run() -> _Run:
    results = [
        Result(
            Case(
                id=f"case-{word}",
                input=f"Spell {word}.",
                vars={"word": word},
                task=f"task-{word}",
                description=f"Spells {word}",
                expected=word,
                metadata={"topic": word},
                test=test,
            ),
            System(f"model-{column}", f"provider-{column}", f"prompt-{column}", column),
            passed=bool(trial),
        )
        for test, word in enumerate(("oak", "elm", "ash", "yew"))
        for column in range(2)
        for trial in range(2)
    ]
    return _numbered("a made-up run", [], results)


def _runs_in(path: Path, plugins: Plugins) -> list[_Run]:
    with tempfile.TemporaryDirectory(prefix="evalkit-") as scratch:
        source = opened(path, Path(scratch))
        reader = max(plugins.readers(), key=partial(strength_of, source))
        if not strength_of(source, reader):
            raise ValueError(f"no reader claims {path}")
        runs = runs_in(source, reader)
        return [_numbered(path.name, facts, results) for facts, results in runs if results]


def _numbered(name: str, facts: list[RunInfo], results: Sequence[Result]) -> _Run:
    return _Run(name, facts, [replace(result, id=str(n)) for n, result in enumerate(results)])


def _identities(resolver: str, run: _Run, plugins: Plugins) -> dict[str, _Identity]:
    records: list[RunInfo | Result] = [*run.facts, *run.results]
    with load(records, Options(resolver=resolver), plugins=plugins) as [data]:
        cases = {c["id"]: (c["key"], c["variant"]) for c in rows_of(data.batches("cases"))}
        systems = {system.name: (system.name, system.fingerprint) for system in data.run.systems}
        return {
            row["row_id"]: _Identity(cases[row["case_id"]], systems[row["system"]])
            for row in rows_of(data.batches("results"))
        }


def _identities_in_new_process(resolver: str, run: _Run) -> object:
    """A new process has another seed for `hash()`, and none of the resolver's state."""
    done = subprocess.run(
        [sys.executable, "-R", "-c", f"import {__name__} as m; m._answer()"],
        input=pickle.dumps((sys.path, resolver, run)),
        capture_output=True,
    )
    require(not done.returncode, f"it fails in a new process: {done.stderr.decode()}")
    return pickle.loads(done.stdout)


def _answer() -> None:
    """The new process's entry point. Whatever a plugin prints must stay out of the pickle."""
    answer, sys.stdout = sys.stdout.buffer, sys.stderr
    sys.path[:], resolver, run = pickle.load(sys.stdin.buffer)
    pickle.dump(_identities(resolver, run, Plugins()), answer)
