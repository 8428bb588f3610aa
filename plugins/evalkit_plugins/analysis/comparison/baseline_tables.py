"""Trials as the baseline file lays them out, in three small tables for each test."""

from array import array
from collections import defaultdict
from collections.abc import Iterable, Iterator
from math import nan

import msgspec
import numpy as np
from attrs import evolve

from evalkit_plugins.analysis.comparison.inference.moments import Flags, Floats
from evalkit_plugins.analysis.comparison.measures import COST, ERROR
from evalkit_plugins.analysis.comparison.trials import Trials, TrialsByMeasure, distinct, key_of

Rows = list[list[float | None]]
"""A row for each run, newest first, with a column for each system. None is for no trials."""
Table = dict[str, Rows]
"""By measure."""


class Tables(msgspec.Struct, omit_defaults=True, gc=False):
    """One test's results."""

    means: Table = {}
    counts: Table = {}
    """Without the measures that have one trial for each mean."""
    variances: Table = {}
    """Without the measures that never vary within a run."""


_decode = msgspec.json.Decoder(Tables).decode


def to_tables(trials: TrialsByMeasure, tests: int, systems: int) -> list[msgspec.Raw]:
    """Each test's `Tables`, as JSON."""
    tables = [Tables() for _ in range(tests)]
    for measure, each in sorted(trials.items()):
        if measure == ERROR:  # most of these go without saying
            each = each[(each.mean > 0) | (each.count != _no_errors(trials).at(each.key).count)]
        for case, rows in _as_rows(each, each.mean, each.count > 0, systems):
            tables[case].means[measure] = rows
        for case, rows in _as_rows(each, each.count, each.count > 1, systems):
            tables[case].counts[measure] = rows
        for case, rows in _as_rows(each, each.variance, each.variance > 0, systems):
            tables[case].variances[measure] = rows
    return list(map(as_json, tables))


def as_json(tables: Tables) -> msgspec.Raw:
    return msgspec.Raw(msgspec.json.encode(tables))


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


def from_tables(tests: Iterable[msgspec.Raw], runs: int, systems: int) -> TrialsByMeasure:
    """Raises `ValueError` for tables that make no sense."""
    parts = _Numbers(runs, systems), _Numbers(runs, systems), _Numbers(runs, systems)
    for number, tables in enumerate(map(_decode, tests)):
        parts[0].add(number, tables.means)
        parts[1].add(number, tables.counts)
        parts[2].add(number, tables.variances)
    means, counts, variances = (part.as_trials() for part in parts)
    for measure in means.keys() & {*counts, *variances}:
        given = means[measure]
        found = counts[measure].at(given.key)
        count = np.where(found.count > 0, found.mean, 1)
        variance = variances[measure].at(given.key).mean
        if ((count < 1) | (count % 1 > 0) | (count >= 2**53) | (variance < 0)).any():
            raise ValueError(f"a count or a variance of {measure} is impossible")
        means[measure] = evolve(given, count=count, variance=variance)
    implied = _no_errors(means)
    means[ERROR] += implied[means[ERROR].at(implied.key).count == 0]
    return means


class _Numbers:
    """Gathers one kind of table from all the tests."""

    def __init__(self, runs: int, systems: int) -> None:
        self._runs, self._systems = runs, systems
        self._first_keys: defaultdict[str, array[int]] = defaultdict(lambda: array("q"))
        self._values: defaultdict[str, array[float]] = defaultdict(lambda: array("d"))

    def add(self, test: int, table: Table) -> None:
        first_key = int(key_of(test))
        for measure, rows in table.items():
            for age, row in enumerate(rows):
                if age >= self._runs or len(row) != self._systems:
                    raise ValueError(f"a table of {measure} does not fit the runs and systems")
                self._first_keys[measure].append(first_key + age)
                self._values[measure].fromlist([nan if v is None else v for v in row])

    def as_trials(self) -> TrialsByMeasure:
        """Each number as a single trial."""
        trials, columns = TrialsByMeasure(), key_of(0, np.arange(self._systems))
        for measure, listed in self._values.items():
            keys = np.add.outer(self._first_keys[measure], columns).ravel()
            values = np.array(listed)
            found = Trials.single(keys[~np.isnan(values)], values[~np.isnan(values)])
            trials[measure] = found.pooled(found.key)
        return trials


def _no_errors(trials: TrialsByMeasure) -> Trials:
    """The errors that the other measures imply: none, in as many trials as any of them has."""
    keys = distinct(*(each.key for measure, each in trials.items() if measure != ERROR))
    count, zeros = np.ones(len(keys)), np.zeros(len(keys))
    for measure in trials.keys() - {ERROR, COST}:
        rows = np.searchsorted(keys, trials[measure].key)
        count[rows] = np.maximum(count[rows], trials[measure].count)
    return Trials(keys, count, zeros, zeros, zeros)
