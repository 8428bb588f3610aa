"""Both sides' figures as arrays, with a row for each of the judged cells."""

from typing import Any

import numpy as np
from attrs import frozen

from evalkit_plugins.analysis.comparison.inference.moments import Flags, Ints, Moments
from evalkit_plugins.analysis.comparison.measures import ERROR
from evalkit_plugins.analysis.comparison.pairs.systems import Pairing

_TABLES = """
    create or replace temp view both_cells as
    select p.case_no, s.system_no, measure, age + 1 as place, n, mean, variance from base_cells b
    join case_pairs p on p.base_no = b.case_no join system_pairs s on s.base_no = b.system_no
    union all
    select case_no, system_no, measure, 0, n, mean, variance
    from candidate_cells semi join judged_systems using (system_no);

    create or replace temp table grid as
    select row_number() over (order by case_no, system_no) - 1 as cell_no, case_no, system_no,
        case_no not in (select case_no from case_pairs) as is_added
    from (select distinct case_no, system_no from both_cells)
"""
_CELLS = "select case_no, system_no::bigint, is_added from grid order by cell_no"
_MEASURES = "select measure, count(*), max(place) from both_cells group by 1 order by 1"
_FIGURES = """
    select cell_no, place, n::double, mean, variance
    from both_cells join grid using (case_no, system_no) order by measure
"""


@frozen(eq=False)
class Grid:
    """The owner of the table `grid`, which numbers the cells."""

    pairing: Pairing
    case: Ints
    system: Ints
    is_added: Flags
    """Whether the baseline lacks the cell's case."""
    is_known: Flags
    """Whether its case is a known failure."""
    runs: int
    figures: dict[str, list[Any]]
    """For each measure, the columns of `_FIGURES`."""

    def sides(self, measure: str) -> tuple[Moments, Moments]:
        """A measure in each of the baseline's runs, newest first, and in the current run."""
        dense = np.zeros((3, len(self.case), self.runs + 1))
        if measure in self.figures:
            cell, place, *values = self.figures[measure]
            dense[:, cell, place] = values
        both = Moments(*dense)
        return both[:, 1:], both[:, 0]

    def errored(self) -> Flags:
        """The cells that had only errors in the current run."""
        _, errors = self.sides(ERROR)
        has_only_errors: Flags = errors.mean == 1
        return has_only_errors


def make_grid(pairing: Pairing, known_failures: list[int]) -> Grid:
    workspace = pairing.workspace

    def arrays(sql: str) -> list[Any]:
        return list(workspace.connection.execute(sql).fetchnumpy().values())

    workspace.rows(_TABLES)
    case, system, is_added = arrays(_CELLS)
    columns, figures, start, runs = arrays(_FIGURES), {}, 0, 1
    for measure, count, oldest in workspace.rows(_MEASURES):
        figures[measure] = [column[start : start + count] for column in columns]
        start, runs = start + count, max(runs, oldest)
    return Grid(pairing, case, system, is_added, np.isin(case, known_failures), runs, figures)
