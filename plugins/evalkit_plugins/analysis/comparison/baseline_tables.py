"""Trials as the baseline file lays them out: for each test, a small table for each measure."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from itertools import chain, compress, repeat
from operator import getitem
from typing import Annotated, Any

import msgspec
import numpy as np

from evalkit_plugins.analysis.comparison.arrays import Floats, Ints, distinct
from evalkit_plugins.analysis.comparison.measures import COST, ERROR
from evalkit_plugins.analysis.comparison.trials import Trials, TrialsByMeasure, key_of

Count = Annotated[int, msgspec.Meta(ge=1, lt=1 << 53)]
Entry = float | tuple[float, Count, Annotated[float, msgspec.Meta(ge=0)]] | None
"""One trial's value; or the mean, count and variance of several; or None for no trial."""
Table = list[list[Entry]]
"""A row for each run, newest first, with a column for each system."""
Results = dict[str, msgspec.Raw]
"""A test's `Table` for each measure. As JSON they are small, and quick to convert all at once."""


def to_tables(trials: TrialsByMeasure, tests: int, systems: int) -> list[Results]:
    results: list[Results] = [{} for _ in range(tests)]
    for measure, each in sorted(trials.items()):
        if measure == ERROR:  # zeros are left out, where the other measures imply them
            each = each[(each.mean > 0) | (each.count != _no_errors(trials).at(each.key).count)]
        holders = distinct(each.case)
        lines = msgspec.json.Encoder().encode_lines(_tables(each, holders, systems)).splitlines()
        for test, table in zip(holders.tolist(), map(msgspec.Raw, lines), strict=True):
            results[test][measure] = table
    return results


def _tables(trials: Trials, tests: Ints, systems: int) -> Iterator[Table]:
    """Each test's table, with rows back to its oldest run."""
    entries, several = _numbers(trials.mean), trials[trials.count > 1]
    groups = zip(*map(_numbers, (several.mean, several.count, several.variance)), strict=True)
    entries[trials.count > 1] = np.fromiter(groups, object)
    place, runs = np.searchsorted(tests, trials.case), np.zeros(len(tests), int)
    np.maximum.at(runs, place, trials.age + 1)
    tables = np.full((len(tests), runs.max(initial=0), systems), None)
    tables[place, trials.age, trials.system] = entries
    return map(getitem, tables.tolist(), map(slice, runs.tolist()))


def _numbers(values: Floats) -> Any:
    """The values as Python numbers, with 1 in place of 1.0."""
    numbers, is_whole = values.astype(object), (values % 1 == 0) & (abs(values) < 2**53)
    numbers[is_whole] = values[is_whole].astype(int)
    return numbers


def from_tables(tests: Iterable[Results], runs: int, systems: int) -> TrialsByMeasure:
    """Raises `ValueError` for a table that makes no sense."""
    by_measure = defaultdict[str, dict[int, msgspec.Raw]](dict)
    for test, results in enumerate(tests):
        for measure, table in results.items():
            by_measure[measure][test] = table
    trials = TrialsByMeasure()
    for measure, by_test in by_measure.items():
        tables = msgspec.json.decode(b"[%b]" % b",".join(by_test.values()), type=list[Table])
        heights, rows = np.fromiter(map(len, tables), int), list(chain.from_iterable(tables))
        if heights.max() > runs or set(map(len, rows)) - {systems}:
            raise ValueError(f"a table of {measure} does not fit the runs and systems")
        means: list[Any] = list(chain.from_iterable(rows))
        count, variance = np.ones(len(means)), np.zeros(len(means))
        for place in compress(range(len(means)), map(isinstance, means, repeat(tuple))):
            means[place], count[place], variance[place] = means[place]
        mean = np.array(means, float)  # None becomes NaN
        test_place, age = np.nonzero(np.arange(runs) < heights[:, None])
        row_keys = key_of(np.fromiter(by_test, int)[test_place], 0, age)
        keys = np.add.outer(row_keys, key_of(0, np.arange(systems))).ravel()
        found = Trials(keys, count, mean, variance, mean)
        trials[measure] = found.pooled(np.where(np.isnan(mean), -1, keys))
    implied = _no_errors(trials)
    trials[ERROR] += implied[trials[ERROR].at(implied.key).count == 0]
    return trials


def _no_errors(trials: TrialsByMeasure) -> Trials:
    """The errors that the other measures imply: none, in as many trials as any of them has."""
    keys = distinct(*(each.key for measure, each in trials.items() if measure != ERROR))
    count, zeros = np.ones(len(keys)), np.zeros(len(keys))
    for measure in trials.keys() - {ERROR, COST}:
        rows = np.searchsorted(keys, trials[measure].key)
        count[rows] = np.maximum(count[rows], trials[measure].count)
    return Trials(keys, count, zeros, zeros, zeros)
