"""Trials as the baseline file lays them out, in three small tables for each test."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain
from typing import Protocol

import numpy as np

from evalkit_plugins.analysis.comparison.inference.moments import Flags, Floats, Ints
from evalkit_plugins.analysis.comparison.measures import COST, ERROR
from evalkit_plugins.analysis.comparison.trials import Trials, TrialsByMeasure, distinct, key_of

Rows = list[list[float | None]]
"""A row for each run, newest first, with a column for each system. None is for no trials."""
Table = dict[str, Rows]
"""By measure."""


class Test(Protocol):
    means: Table | None
    counts: Table | None
    variances: Table | None


def fill_tables(tests: Sequence[Test], trials: TrialsByMeasure, systems: int) -> None:
    """`trials` numbers its cases by their places in `tests`."""
    tables: list[list[Table]] = [[{} for _ in tests] for _ in range(3)]
    for measure, each in sorted(trials.items()):
        if measure == ERROR:  # most of these go without saying
            each = each[(each.mean > 0) | (each.count != _no_errors(trials).at(each.key).count)]
        columns = (
            (each.mean, np.ones(len(each), bool)),
            (each.count, each.count > 1),
            (each.variance, each.variance > 0),
        )
        for table, (values, is_needed) in zip(tables, columns, strict=True):
            for case, rows in _as_rows(each, values, is_needed, systems):
                table[case][measure] = rows
    for test, means, counts, variances in zip(tests, *tables, strict=True):
        test.means, test.counts, test.variances = means or None, counts or None, variances or None


def _as_rows(
    trials: Trials, values: Floats, is_needed: Flags, systems: int
) -> Iterator[tuple[int, Rows]]:
    """For each case of which any value is needed, its rows up to the oldest run that it has."""
    kept = np.isin(trials.case, trials.case[is_needed])
    trials, values = trials[kept], values[kept]
    cases = distinct(trials.case)
    place, runs = np.searchsorted(cases, trials.case), np.zeros(len(cases), int)
    np.maximum.at(runs, place, trials.age + 1)
    starts = runs.cumsum() - runs
    is_whole = (values == np.rint(values)) & (abs(values) < 2**53)
    numbers = values.astype(object)
    numbers[is_whole] = values[is_whole].astype(int)  # 1 is shorter than 1.0
    grid = np.full((runs.sum(), systems), None)
    grid[starts[place] + trials.age, trials.system] = numbers
    rows = grid.tolist()
    for case, start, count in zip(cases.tolist(), starts.tolist(), runs.tolist(), strict=True):
        yield case, rows[start : start + count]


def from_tables(tests: Sequence[Test], runs: int, systems: int) -> TrialsByMeasure:
    """Raises `ValueError` for tables that make no sense."""
    means = _as_trials((test.means for test in tests), runs, systems)
    counts = _as_trials((test.counts for test in tests), runs, systems)
    variances = _as_trials((test.variances for test in tests), runs, systems)
    trials = TrialsByMeasure()
    for measure, given in means.items():
        found = counts[measure].at(given.key)
        count = np.where(found.count > 0, found.mean, 1)
        variance = variances[measure].at(given.key).mean
        if ((count < 1) | (count % 1 > 0) | (count >= 2**53) | (variance < 0)).any():
            raise ValueError(f"a count or a variance of {measure} is impossible")
        trials[measure] = Trials(given.key, count, given.mean, variance, given.mean)
    implied = _no_errors(trials)
    trials[ERROR] = Trials.join(trials[ERROR], implied[trials[ERROR].at(implied.key).count == 0])
    return trials


def _as_trials(tables: Iterable[Table | None], runs: int, systems: int) -> TrialsByMeasure:
    """Each number of the tables, as a single trial."""
    by_measure: defaultdict[str, dict[int, Rows]] = defaultdict(dict)
    for number, table in enumerate(tables):
        for measure, rows in table.items() if table else ():
            by_measure[measure][number] = rows
    trials = TrialsByMeasure()
    for measure, cases in by_measure.items():
        sizes: Ints = np.array(list(map(len, cases.values())))
        rows = list(chain.from_iterable(cases.values()))
        if sizes.max() > runs or set(map(len, rows)) - {systems}:
            raise ValueError(f"the results for {measure} do not fit its runs and systems")
        ages = np.arange(len(rows)) - np.repeat(sizes.cumsum() - sizes, sizes)
        keys = key_of(np.repeat(list(cases), sizes), 0, ages)[:, None] + key_of(
            0, np.arange(systems)
        )
        values = np.array(list(chain.from_iterable(rows)), float)  # None becomes NaN
        given = Trials.single(keys.ravel(), values)[~np.isnan(values)]
        trials[measure] = given.pooled(given.key)
    return trials


def _no_errors(trials: TrialsByMeasure) -> Trials:
    """The errors that the other measures imply: none, in as many trials as any of them has."""
    keys = distinct(*(each.key for measure, each in trials.items() if measure != ERROR))
    implied = Trials.single(keys, np.zeros(len(keys)))
    for measure in trials.keys() - {ERROR, COST}:
        rows = np.searchsorted(keys, trials[measure].key)
        implied.count[rows] = np.maximum(implied.count[rows], trials[measure].count)
    return implied
