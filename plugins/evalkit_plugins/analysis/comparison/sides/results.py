"""Reads the results of a side's runs as trials."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np

from evalkit import Run
from evalkit_plugins.analysis.comparison.arrays import Flags, Floats, Ints, first_rows, rows_by
from evalkit_plugins.analysis.comparison.measures import (
    COST,
    ERROR,
    LATENCY,
    METRIC,
    PASSED,
    SCORE,
    Producer,
    newest_graded,
)
from evalkit_plugins.analysis.comparison.trials import LARGEST, Trials, TrialsByMeasure, key_of
from evalkit_plugins.analysis.workspace import Workspace
from evalkit_plugins.engine.connection import of_runs

_ROWS = """
    select case_no, system_no, age, coalesce(cached, false) as cached, {columns}
    from {side}_results {once_each}
"""
# A resumed run repeats the rows of the run that it went on from.
_ONCE_EACH = """
    qualify row_id is null
        or row_number() over (partition by row_id order by outcome = 'error', age) = 1
"""
_VALUES = """
    outcome = 'error', coalesce(passed::double, 'nan'), coalesce(score, 'nan'),
    coalesce(cost, 'nan'), coalesce(latency_ms, 'nan')
"""
_OUT_OF = r"""
    select if(min(top) = max(top), min(top), null) from (
        select try_cast(regexp_extract(metadata,
            '(?i)"(?:max.?(?:score|rating|points)|score.?max|out.?of|points.?possible)":"?([\d.]+)',
            1) as double) as top
        from results where {runs}
    )
"""
_MOSTLY_EMPTY = """
    select system from results where {runs} and output = '' and outcome in ('passed', 'unjudged')
    group by system having 2 * count(*) > {results_per_system}
"""
_METRIC_NAMES = "select distinct name from metrics where {runs} order by name"
_METRICS = """
    select case_no, system_no, age, cached, number, metric.value
    from (select * exclude (metrics), unnest(metrics) as metric from ({}))
    join metric_names on name = metric.name where metric.value is not null
"""


def read_trials(workspace: Workspace, side: str, run_ids: Sequence[str]) -> TrialsByMeasure:
    rows = partial(_ROWS.format, side=side, once_each=_ONCE_EACH if len(run_ids) > 1 else "")
    key, cached, is_error, passed, score, cost, latency = _fetch(workspace, rows(columns=_VALUES))
    was_called = ~(cached | is_error)
    never = np.zeros(len(key), bool)
    trials = {
        PASSED: _trials(key, passed, cached),
        SCORE: _trials(key, score, cached),
        ERROR: _trials(key, is_error * 1.0, cached & ~is_error, in_every_run=True),
        COST: _trials(key, np.where(was_called | (cost != 0), cost, np.nan), never),
        LATENCY: _trials(key, np.where(was_called, latency, np.nan), never),
    }
    if names := [name for (name,) in workspace.rows(_METRIC_NAMES.format(runs=of_runs(run_ids)))]:
        workspace.put("metric_names", {"number": "integer", "name": "varchar"}, enumerate(names))
        key, cached, number, value = _fetch(workspace, _METRICS.format(rows(columns="metrics")))
        for place, group in rows_by(number).items():
            trials[METRIC + names[place]] = _trials(key[group], value[group], cached[group])
    return TrialsByMeasure.nonempty(trials)


def read_producer(workspace: Workspace, runs: Sequence[Run]) -> Producer:
    """The producer of `runs`, newest first, with `out_of` from a column such as `max_score`."""
    producer = Producer.of(runs)
    run = newest_graded(runs)
    sql = _MOSTLY_EMPTY.format(
        runs=of_runs([run.id]), results_per_system=run.results / len(run.systems)
    )
    producer.has_hidden_outage |= bool(workspace.rows(sql))
    if producer.score_name:
        [(producer.out_of,)] = workspace.rows(_OUT_OF.format(runs=of_runs([runs[0].id])))
    return producer


def _fetch(workspace: Workspace, sql: str) -> list[Any]:
    """Run a query, combine its first three columns into a key, and sort all columns by it."""
    case, system, age, *others = workspace.arrays(sql)
    key = key_of(case, system, age)
    order = np.argsort(key)
    return [column[order] for column in (key, *others)]


def _trials(key: Ints, values: Floats, cached: Flags, *, in_every_run: bool = False) -> Trials:
    """A cell's cached results are one trial, in the newest run that has any or in every run.

    That trial is their lower median, so it fails where the graders split evenly.
    """
    is_known = ~np.isnan(values)
    values = values.clip(-10 * LARGEST, 10 * LARGEST)  # still too large, but safe to square
    fresh, replayed = (
        Trials.single(key[rows], values[rows]) for rows in (is_known & ~cached, is_known & cached)
    )
    if not len(replayed):
        return fresh.pooled(fresh.key)
    replayed = replayed[np.lexsort((replayed.mean, replayed.key))]
    starts = first_rows(replayed.key)
    replayed = replayed[starts + (np.diff(starts, append=len(replayed)) - 1) // 2]
    return fresh + (replayed if in_every_run else replayed[first_rows(replayed.cell)])
