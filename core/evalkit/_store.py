"""What a store must do."""

import os
import re
from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Iterable, Sequence
from contextlib import AbstractContextManager, nullcontext

from evalkit._errors import StoreError
from evalkit._plugins.descriptors import StoreType
from evalkit._plugins.registry import Plugins
from evalkit._runs import Run
from evalkit._tables import Batch, Table, runs_from


class RunData(ABC):
    """A run, complete and checked, whose tables can be streamed any number of times."""

    run: Run

    @abstractmethod
    def batches(self, table: Table) -> Iterable[Batch]: ...

    def sizes(self, table: Table) -> Iterable[tuple[int, int]]:
        """For each batch, if known: its rows, and at least the bytes of its largest column."""
        return ()


class Store(ABC):
    """Where runs are kept. It holds no lock or connection between calls."""

    patience: float = 30
    """How many seconds to wait for any one holder of the store's lock, if it has one."""
    on_wait: Callable[[str], None] | None = None
    """Is told who holds the lock, when that takes a while."""

    @abstractmethod
    def add(self, runs: Sequence[RunData], replacing: Collection[str] = ()) -> None:
        """Store each run whole or not at all, in place of the runs whose ids are in `replacing`.

        A run that is stored already, and is not being replaced, is left as it is.
        """

    @abstractmethod
    def amend(self, run: Run) -> None:
        """Rewrite a stored run's rows in `runs` and `systems`."""

    @abstractmethod
    def scan(self, table: Table, run_ids: Collection[str] | None = None) -> Iterable[Batch]:
        """The rows of one table, for some runs or for all."""

    @abstractmethod
    def delete(self, run_id: str) -> None:
        """Remove a run whole."""

    def exclusive(self, incoming: Sequence[RunData]) -> AbstractContextManager[object]:
        """Keep other writers out while `incoming` is checked and added, if there is a way to."""
        return nullcontext()

    def runs(self) -> list[Run]:
        """Every run, newest first."""
        runs = runs_from(self.scan("runs"), self.scan("systems"))
        return sorted(runs, key=lambda run: (run.time, run.ingested_at, run.id), reverse=True)


def open_store(location: str | os.PathLike[str], plugins: Plugins | None = None) -> Store:
    """The store at a path, or at `KIND:WHERE`. Nothing is created until a run is added."""
    plugins = plugins or Plugins()
    # One letter before the colon is a Windows drive.
    if isinstance(location, str) and (named := re.match(r"([a-z][\w+-]+):(.*)", location, re.S)):
        return plugins.get(StoreType, named[1]).open(named[2])
    kinds = [kind for kind in plugins.all(StoreType) if kind.opens_plain_paths]
    if len(kinds) != 1:
        names = " and ".join(kind.name for kind in kinds)
        raise StoreError(
            f"both {names} open plain paths" if kinds else "no installed store opens plain paths",
            hint="Name the kind of store, as in KIND:PATH. `evalkit plugins` lists them.",
        )
    return kinds[0].open(os.fspath(location))
