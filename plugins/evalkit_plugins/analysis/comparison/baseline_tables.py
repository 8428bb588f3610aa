"""Trials as the baseline file lays them out: for each test, a small table for each measure."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import Annotated, Any

import msgspec
import numpy as np

from evalkit_plugins.analysis.comparison.inference.moments import Floats
from evalkit_plugins.analysis.comparison.measures import COST, ERROR
from evalkit_plugins.analysis.comparison.trials import Trials, TrialsByMeasure, distinct, key_of

Count = Annotated[int, msgspec.Meta(ge=1, lt=1 << 53)]
Entry = float | tuple[float, Count, Annotated[float, msgspec.Meta(ge=0)]] | None
"""One trial, the mean, count and variance of several, or none."""
Table = list[list[Entry]]
"""A row for each run, newest first, with a column for each system."""

_decode = msgspec.json.Decoder(dict[str, Table]).decode


def as_json(tables: dict[str, Table]) -> msgspec.Raw:
    return msgspec.Raw(msgspec.json.encode(tables))


def to_tables(trials: TrialsByMeasure, tests: int, systems: int) -> list[msgspec.Raw]:
    tables: list[dict[str, Table]] = [{} for _ in range(tests)]
    for measure, each in sorted(trials.items()):
        if measure == ERROR:  # most of these go without saying
            each = each[(each.mean > 0) | (each.count != _no_errors(trials).at(each.key).count)]
        for test, table in _tables(each, systems):
            tables[test][measure] = table
    return list(map(as_json, tables))


def _tables(trials: Trials, systems: int) -> Iterator[tuple[int, Table]]:
    """For each test that has the measure, down to its oldest run."""
    entries, several = _numbers(trials.mean), trials[trials.count > 1]
    groups = zip(*map(_numbers, (several.mean, several.count, several.variance)), strict=True)
    entries[trials.count > 1] = np.fromiter(groups, object)
    tests = distinct(trials.case)
    place, runs = np.searchsorted(tests, trials.case), np.zeros(len(tests), int)
    np.maximum.at(runs, place, trials.age + 1)
    tables = np.full((len(tests), runs.max(initial=0), systems), None)
    tables[place, trials.age, trials.system] = entries
    for test, table, rows in zip(tests.tolist(), tables.tolist(), runs.tolist(), strict=True):
        yield test, table[:rows]


def _numbers(values: Floats) -> Any:
    """As Python's, with 1 in place of 1.0."""
    numbers, is_whole = values.astype(object), (values % 1 == 0) & (abs(values) < 2**53)
    numbers[is_whole] = values[is_whole].astype(int)
    return numbers


def from_tables(tests: Iterable[msgspec.Raw], runs: int, systems: int) -> TrialsByMeasure:
    """Raises `ValueError` for a table that makes no sense."""
    row_keys, entries = defaultdict(list), defaultdict[str, list[Any]](list)
    for test, tables in enumerate(map(_decode, tests)):
        first_key = int(key_of(test))
        for measure, table in tables.items():
            for age, row in enumerate(table):
                if age >= runs or len(row) != systems:
                    raise ValueError(f"a table of {measure} does not fit the runs and systems")
                row_keys[measure].append(first_key + age)
                entries[measure] += row
    trials = TrialsByMeasure()
    for measure, means in entries.items():
        count, variance = np.ones(len(means)), np.zeros(len(means))
        for place in [place for place, entry in enumerate(means) if type(entry) is tuple]:
            means[place], count[place], variance[place] = means[place]
        mean = np.array(means, float)  # None becomes NaN
        keys = np.add.outer(row_keys[measure], key_of(0, np.arange(systems))).ravel()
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
