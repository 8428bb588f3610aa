"""Both sides' trials, lined up with a row for each of the judged cells."""

from functools import cached_property
from typing import NamedTuple

import numpy as np
from attrs import frozen

from evalkit_plugins.analysis.comparison.arrays import (
    Flags,
    Ints,
    are_among,
    distinct,
    renumbering,
    rows_having,
)
from evalkit_plugins.analysis.comparison.inference.moments import Moments
from evalkit_plugins.analysis.comparison.measures import ERROR
from evalkit_plugins.analysis.comparison.pairs.pairing import Pairing
from evalkit_plugins.analysis.comparison.trials import case_of, key_of, system_of
from evalkit_plugins.analysis.slices import slices_sql

_SLICES = """
    select distinct cell_no, g.system_no, key, value
    from ({slices}) join candidate_results r using (position)
    join grid g on g.case_no = r.case_no and g.system_no = {system}
"""
# Only cases' labels. A result's own may follow from its grade, and low grades always seem to fall.
_OF_CASES = """
    select cell_no, dense_rank() over (order by system_no, key, value) from ({})
    where lower(key) similar to '(sub_?)?(task|category|topic|domain|subject|set|group)|tags?|type'
        || '|lang(uage)?|locale|intent|slice|segment|split|dataset|scenario|feature|difficulty'
    or key in (
        select unnest(list_concat(json_keys(c.metadata), json_keys(vars)))
        from candidate_cases join cases c using (run_id, id)
    )
"""


class Measured(NamedTuple):
    """One measure, in the cells that have it on either side. There may be very few."""

    rows: Ints
    history: Moments
    """In each of the baseline's runs, newest first."""
    current: Moments

    @property
    def in_base(self) -> Flags:
        return np.asarray(self.history.count.any(axis=1))

    @property
    def in_run(self) -> Flags:
        return self.current.count > 0


@frozen(eq=False)
class Grid:
    """A row for each cell. The SQL table `grid` has the first four arrays too, and `cell_no`."""

    pairing: Pairing
    case: Ints
    system: Ints
    base_case: Ints
    base_system: Ints
    """The baseline's own numbers for the cell, or -1 where it has none."""
    is_known: Flags
    """Whether its case is a known failure."""
    runs: int
    measures: dict[str, Measured]

    def measured(self, measure: str) -> Measured:
        if found := self.measures.get(measure):
            return found
        history, current = Moments(*np.zeros((3, 0, self.runs))), Moments(*np.zeros((3, 0)))
        return Measured(np.zeros(0, np.int64), history, current)

    def sides(self, measure: str) -> tuple[Moments, Moments]:
        """A measure's history and its current trials, with a row for every cell."""
        rows, history, current = self.measured(measure)
        return history.spread(rows, len(self.case)), current.spread(rows, len(self.case))

    def repeats(self, one: str, other: str) -> bool:
        """Whether two measures have the same values in every cell."""
        (rows, *sides), (other_rows, *other_sides) = self.measured(one), self.measured(other)
        return np.array_equal(rows, other_rows) and all(
            (a.count == b.count).all() and (a.mean == b.mean).all()
            for a, b in zip(sides, other_sides, strict=True)
        )

    def slices_sql(self, key: str | None = None) -> str:
        """A query for each cell with each slice that it is in, of one key or of all."""
        side = self.pairing.candidate
        return _SLICES.format(slices=slices_sql(side.runs[0], key), system=side.system_sql)

    def slices(self) -> list[Ints]:
        return self.pairing.workspace.arrays(_OF_CASES.format(self.slices_sql()))

    @cached_property
    def errored(self) -> Flags:
        """The cells that had only errors in the current run."""
        _, errors = self.sides(ERROR)
        has_only_errors: Flags = errors.mean == 1
        return has_only_errors


def make_grid(pairing: Pairing, known_failures: list[int]) -> Grid:
    base, candidate, successors = pairing.base, pairing.candidate, pairing.successors
    cells = _cells(pairing)
    case, system = case_of(cells), system_of(cells)
    base_case = renumbering({new: old for old, new in successors.items()})(case)
    base_system = renumbering(pairing.base_systems)(system)
    base_cells = key_of(base_case, base_system)

    tried = base.trials[ERROR]
    runs = int(tried.age[are_among(tried.cell, np.sort(base_cells))].max(initial=0)) + 1
    base_keys = base_cells[:, None] + np.arange(runs)
    measures, successor = {}, renumbering(successors)
    for name in sorted({*base.trials, *candidate.trials}):
        old, new = base.trials[name], candidate.trials[name]
        rows = rows_having(case, distinct(successor(old.case), new.case))
        found = Measured(rows, old.at(base_keys[rows]), new.at(cells[rows]))
        if (has_it := found.in_base | found.in_run).any():
            measures[name] = Measured(rows[has_it], found.history[has_it], found.current[has_it])
    numbers = case, system, base_case, base_system
    columns = dict(zip(("case_no", "system_no", "base_case", "base_system"), numbers, strict=True))
    pairing.workspace.put_arrays("grid", columns | {"cell_no": np.arange(len(cells))})
    return Grid(pairing, *numbers, np.isin(case, known_failures), runs, measures)


def _cells(pairing: Pairing) -> Ints:
    """The keys of the run's cells, and of those that it should have since the baseline has them."""
    old, new = (distinct(side.trials[ERROR].cell) for side in (pairing.base, pairing.candidate))
    if pairing.is_within_one_run:
        new = new[np.isin(system_of(new), list(pairing.systems))]
    case = renumbering(pairing.successors)(case_of(old))
    case, system = case[case >= 0], system_of(old[case >= 0])
    expected = (key_of(case[system == b], after) for after, b in pairing.base_systems.items())
    return distinct(new, *expected)
