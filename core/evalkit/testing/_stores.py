"""The contract of a store."""

import tempfile
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, NamedTuple

from attrs import evolve, frozen

from evalkit._pipeline.api import load
from evalkit._plugins.descriptors import StoreType
from evalkit._plugins.registry import Plugins
from evalkit._records import Case, Check, Figure, Notice, Result, RunBreak, RunInfo, System
from evalkit._runs import Run
from evalkit._store import RunData, Store
from evalkit._tables import SCHEMAS, Batch, Table, rows_of, run_batch
from evalkit.testing._rules import Breach, enforce, require

_AWKWARD = "'\"; -- \\ \0 \u2028 \r\n é 😀"


def check_store(
    name: str,
    location: Callable[[], str] | None = None,
    *,
    skip: Collection[str] = (),
    plugins: Plugins | None = None,
) -> None:
    """Check the kind of store of that name.

    Each call of `location` must give what follows `NAME:` for a new, empty store.
    By default that is a path in a temporary folder.
    """
    plugins = plugins or Plugins()
    kind = plugins.get(StoreType, name)
    with (
        tempfile.TemporaryDirectory(prefix="evalkit-") as scratch,
        load([*_records(1), RunBreak(), *_records(2)], plugins=plugins) as [older, newer],
    ):

        def fresh() -> Iterator[_Trial]:
            where = location() if location else str(Path(tempfile.mkdtemp(dir=scratch), "store"))
            yield _Trial(kind, where, older, newer)

        rules = {
            "empty": _starts_empty,
            "round-trip": _round_trips,
            "twice": _takes_a_run_twice,
            "abort": _aborts_cleanly,
            "replace": _replaces,
            "amend": _amends,
            "delete": _deletes,
        }
        enforce(f"store {name}", rules, fresh, skip)


def _records(day: int) -> list[RunInfo | Figure | Result]:
    system = System(f"model {_AWKWARD}", "provider", "prompt", 0, "Say {{x}}", {"temperature": 0})
    case = Case("a", _AWKWARD, {"x": [1, None]}, "task", "first", {"is": 4}, {"topic": "sums"})
    return [
        RunInfo(
            suite=_AWKWARD,
            time=datetime(2025, 1, day, 3, 4, 5, 678901, UTC),
            tags={"day": str(day)},
            notices=(Notice("code", _AWKWARD),),
        ),
        Figure(_AWKWARD, 0.1 + 0.2, system=system, headline=True, mean_of="score", stderr=0.01),
        Result(
            case, system, passed=True, score=0.1 + 0.2, reason="", prompt="?", output=_AWKWARD,
            latency_ms=1.5, cost=1e-9, input_tokens=2**40, output_tokens=0, total_tokens=2**40,
            cached=True, metrics={"f1": -2.5, "none": None}, id=f"row-{day}", trial=0,
            checks=[Check("equals", False, 0.0, _AWKWARD, "f1", "4"), Check("bare")],
            metadata={"seed": day},
        ),
        Result(case, System("other"), error="timed out"),
        Result(Case("b"), system),
    ]  # fmt: skip


class _Trial(NamedTuple):
    """A new store, and two runs to try it with."""

    kind: StoreType
    location: str
    older: RunData
    newer: RunData

    def __str__(self) -> str:
        return "a new store"

    def open(self) -> Store:
        """Open the store afresh, so that a rule sees only what was persisted."""
        return self.kind.open(self.location)

    def add(self, *runs: RunData, replacing: Collection[str] = ()) -> None:
        store = self.open()
        with store.exclusive(runs):
            store.add(runs, replacing)

    def expect(self, runs: Sequence[RunData], when: str, ids: list[str] | None = None) -> None:
        store = self.open()
        for table in SCHEMAS:
            wanted = _sorted_rows(batch for data in runs for batch in data.batches(table))
            found = _sorted_rows(store.scan(table, ids))
            counts = f"{len(found)} rows, not {len(wanted)}"
            require(len(found) == len(wanted), f"{when}, `{table}` has {counts}")
            for ours, theirs in zip(wanted, found, strict=True):
                for column, value in ours.items():
                    kept = theirs[column]
                    require(kept == value, f"{when}, `{table}.{column}` is {kept!r}, not {value!r}")


def _sorted_rows(batches: Iterable[Batch]) -> list[dict[str, Any]]:
    keys = ("run_id", "id", "position")
    return sorted(rows_of(batches), key=lambda row: [row[key] for key in keys if key in row])


@frozen
class _Altered(RunData):
    """Another run's cases and results under new facts, perhaps failing after its last result."""

    run: Run
    original: RunData
    fails: bool = False

    def batches(self, table: Table) -> Iterator[Batch]:
        if table == "runs" or table == "systems":
            yield run_batch(table, [self.run])
        else:
            yield from self.original.batches(table)
        if self.fails and table == "results":
            raise RuntimeError("this run fails on purpose, as a test")


def _starts_empty(trial: _Trial) -> None:
    require(trial.open().runs() == [], "it lists runs before any was added")
    trial.expect([], "before any run is added")


def _round_trips(trial: _Trial) -> None:
    older, newer = trial.older, trial.newer
    trial.add(older, newer)
    trial.expect([older, newer], "with two runs added")
    trial.expect([newer], "scanned for one run", [newer.run.id])
    trial.expect([], "scanned for no runs", [])
    require(trial.open().runs() == [newer.run, older.run], "`runs()` is not both, newest first")


def _takes_a_run_twice(trial: _Trial) -> None:
    trial.add(trial.older)
    trial.add(_Altered(evolve(trial.older.run, suite="again"), trial.older), trial.newer)
    trial.expect([trial.older, trial.newer], "with a stored run added again")


def _aborts_cleanly(trial: _Trial) -> None:
    older, newer = trial.older, trial.newer
    trial.add(older)
    for replacing, doing in (([], "adding"), ([older.run.id], "replacing")):
        try:
            trial.add(_Altered(newer.run, newer, fails=True), replacing=replacing)
        except Exception:
            trial.expect([older], f"after a failure in {doing} a run")
        else:
            raise Breach("`add` hides a failure to read the run")
    trial.add(newer)
    trial.expect([older, newer], "with the failed run added again")


def _replaces(trial: _Trial) -> None:
    older, newer = trial.older, trial.newer
    renamed = _Altered(evolve(older.run, suite="renamed"), older)
    trial.add(older)
    trial.add(renamed, replacing=[older.run.id])
    trial.expect([renamed], "with a run replaced by one of the same id")
    trial.add(newer, replacing=[older.run.id])
    trial.expect([newer], "with a run replaced by another")


def _amends(trial: _Trial) -> None:
    run = trial.older.run
    systems = tuple(evolve(system, template="amended") for system in run.systems)
    amended = evolve(run, suite="amended", systems=systems)
    trial.add(trial.older, trial.newer)
    trial.open().amend(amended)
    trial.expect([_Altered(amended, trial.older), trial.newer], "with a run amended")


def _deletes(trial: _Trial) -> None:
    trial.add(trial.older, trial.newer)
    trial.open().delete(trial.older.run.id)
    trial.expect([trial.newer], "with one of two runs deleted")
    trial.add(trial.older)
    require(not trial.open().deleted(), "`deleted()` lists a run that is stored")
    trial.open().delete_many([trial.newer.run.id])
    trial.expect([trial.older], "with a run deleted by `delete_many`")
