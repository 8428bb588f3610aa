"""A run with its tables, and what tells apart two runs that have one id."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator
from math import isclose

from attrs import evolve

from evalkit import _tables as tables
from evalkit._digest import digest
from evalkit._runs import Run
from evalkit._tables import Batch, Table

_MEASUREMENTS = [
    *("row_id", "case_id", "system", "metrics", "cached", "latency_ms", "cost"),
    *("input_tokens", "output_tokens", "total_tokens"),
]
"""What every export of one evaluation agrees on. Texts may be stripped from some."""


class RunData(ABC):
    """A run, complete and checked, whose tables can be streamed any number of times."""

    run: Run

    @abstractmethod
    def batches(self, table: Table) -> Iterable[Batch]: ...

    def discard(self) -> None:  # noqa: B027
        """Remove any temporary files, once the run has been stored."""

    def sizes(self, table: Table) -> Iterable[tuple[int, int]]:
        """For each batch, if known: its row count, and an upper bound on a column's bytes."""
        return ()

    def apart_from(self, other: "RunData") -> "RunData":
        """This run; or, if `other` has its id but other numbers, this run under a new id.

        An id covers the producer's row ids and verdicts, which a script that edits results keeps.
        """
        if self.run.id != other.run.id or not set(self.run.origins).isdisjoint(other.run.origins):
            return self
        measured, figures, others = _measured(self), _figures(self.run), _figures(other.run)
        agree = all(isclose(value, others.get(name, value)) for name, value in figures.items())
        if agree and measured == _measured(other):
            return self
        return Renamed(self, digest([self.run.id, str(measured), sorted(figures.items())]))


class Renamed(RunData):
    def __init__(self, data: RunData, run_id: str) -> None:
        self._data, self.run = data, evolve(data.run, id=run_id)

    def batches(self, table: Table) -> Iterator[Batch]:
        if table == "runs" or table == "systems":
            yield tables.run_batch(table, [self.run])
            return
        for batch in self._data.batches(table):
            run_ids = tables.column([self.run.id] * batch.num_rows, tables.TEXT)
            yield batch.set_column(0, "run_id", run_ids)

    def discard(self) -> None:
        self._data.discard()

    def sizes(self, table: Table) -> Iterable[tuple[int, int]]:
        return self._data.sizes(table)


def _measured(data: RunData) -> int:
    """A digest that is the same for rows in any order."""
    rows = tables.rows_of(batch.select(_MEASUREMENTS) for batch in data.batches("results"))
    named = (row | {"metrics": {m["name"]: m["value"] for m in row["metrics"]}} for row in rows)
    return sum(int(digest(row), 16) for row in named)


def _figures(run: Run) -> dict[tuple[str, str], float]:
    return {(s.name, name): f.value for s in run.systems for name, f in s.figures.items()}
