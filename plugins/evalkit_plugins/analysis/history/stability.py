"""What "flaky", "failing since" and "a bad run" mean, for `history` and for the report.

A bad run is one that the gate would distrust too: an outage, with a surge of errors, or an
outlier, whose results as a whole are unlike the other runs'. It never makes a case flaky.
"""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from statistics import median
from typing import Literal

import numpy as np
from arro3.core import Table
from attrs import frozen

from evalkit import Run
from evalkit_plugins.analysis.comparison.arrays import Flags, Floats, Ints, ratio
from evalkit_plugins.analysis.comparison.inference.history import outlier_runs
from evalkit_plugins.analysis.comparison.inference.moments import Moments
from evalkit_plugins.analysis.history.lineage import lasting_names
from evalkit_plugins.analysis.statistics import is_surge
from evalkit_plugins.analysis.workspace import Workspace
from evalkit_plugins.engine.connection import of_runs

BadRun = Literal["outage", "outlier"]

_MOST_USUAL_ERRORS = 0.3
"""Caps the usual error rate, so that a mostly failed run is an outage even if many others were."""
_SHORTEST_STREAK, _SHORTEST_STREAK_IF_FLAKY = 2, 3

_COLUMNS = {
    "cases": "run_id, id, key, variant, name",
    "results": "run_id, case_id, system, passed, outcome = 'error' as is_error",
}
_TABLES = """
    create or replace temp table series_cases as
    select run_id, id, name, age, dense_rank() over (order by suite, key, variant) as case_no
    from ({cases}) join series_runs using (run_id);

    create or replace temp table series_cells as
    select series, case_no, step, count(*) filter (passed)::integer as passes,
        count(passed)::integer as trials, count(*) filter (is_error)::integer as errors,
        count(*)::integer as results
    from ({results}) r join series_systems using (run_id, system)
    join series_cases c on c.run_id = r.run_id and c.id = r.case_id
    group by all
"""
_NEWEST_NAMES = "select case_no, arg_min(id, age), arg_min(name, age) from series_cases group by 1"
_COUNTS = "select * exclude (series) from series_cells where series = {series}"


@frozen
class Flaky:
    case: str
    case_id: str
    suite: str
    system: str
    runs: int
    passes: int
    trials: int
    flips: int
    """How often the case went from passing every trial to passing none, or back, between runs."""
    mixed_runs: int
    """In how many runs it both passed and failed."""


@frozen(eq=False)
class Stability:
    """Each array has an item for each case of a `Series`."""

    flips: Ints
    mixed_runs: Ints
    failing_since: Ints
    """The run that began the current streak of failures, or -1 if the streak could be chance."""
    is_flaky: Flags


@frozen(eq=False, kw_only=True)
class Series:
    """One system of one suite over time. Arrays have a row per case and a column per run."""

    suite: str
    system: str
    runs: list[Run]
    """Oldest first."""
    setups: list[tuple[str | None, str]]
    """Each run's branch, and the system's fingerprint. A change in either explains a flip."""
    cases: list[tuple[str, str]]
    """Each case's newest id and name."""
    passes: Floats
    trials: Floats
    errors: Floats
    bad_runs: dict[int, BadRun]

    def stability(self, *, before_newest: bool = False) -> Stability:
        size = len(self.cases)
        flips, mixed, streak, longest, since = np.zeros((5, size), np.int64)
        rates = np.where(self.trials > 0, ratio(self.passes, self.trials), np.nan)
        [(trunk, _)] = Counter(branch for branch, _ in self.setups).most_common(1)
        newest_branch, _ = self.setups[-1]
        latest: defaultdict[object, Floats] = defaultdict(lambda: np.full(size, np.nan))
        for step, setup in enumerate(self.setups[:-1] if before_newest else self.setups):
            branch, _ = setup
            rate = rates[:, step]
            if step not in self.bad_runs:
                flips += abs(rate - latest[setup]) == 1
                mixed += (rate > 0) & (rate < 1)
                latest[setup] = np.where(np.isnan(rate), latest[setup], rate)
            if branch in (trunk, newest_branch):
                longest = np.where(rate > 0, np.maximum(longest, streak), longest)
                since = np.where(streak == 0, step, since)
                streak = np.where(rate > 0, 0, streak + (rate == 0))
        is_unsteady = (flips > 1) | (mixed > 0)
        needed = np.maximum(longest + 1, _SHORTEST_STREAK_IF_FLAKY)
        is_failing = streak >= np.where(is_unsteady, needed, _SHORTEST_STREAK)
        return Stability(flips, mixed, np.where(is_failing, since, -1), is_unsteady & ~is_failing)


def flaky_cases(workspace: Workspace, runs: Sequence[Run]) -> list[Flaky]:
    """Cells that flip to and fro, or that pass and fail within a run, most unstable first."""
    found = []
    for series in read_series(workspace, runs):
        stability = series.stability()
        for row in np.flatnonzero(stability.is_flaky):
            case_id, name = series.cases[row]
            flaky = Flaky(
                case=name,
                case_id=case_id,
                suite=series.suite,
                system=series.system,
                runs=int(np.count_nonzero(series.trials[row])),
                passes=int(series.passes[row].sum()),
                trials=int(series.trials[row].sum()),
                flips=int(stability.flips[row]),
                mixed_runs=int(stability.mixed_runs[row]),
            )
            found.append(flaky)

    def rank(f: Flaky) -> tuple[object, ...]:
        return -(f.flips + f.mixed_runs) / f.runs, abs(f.passes / f.trials - 0.5), f.case, f.system

    return sorted(found, key=rank)


def outages(errors: Sequence[float], results: Sequence[float]) -> list[int]:
    """The indexes of the runs in which a system had many more errors than in its other runs."""
    shares = [count / total for count, total in zip(errors, results, strict=True)]
    return [
        step
        for step, (count, total) in enumerate(zip(errors, results, strict=True))
        if is_surge(count, total, 0)
        and is_surge(count, total, _usual(shares[:step] + shares[step + 1 :]))
    ]


def _usual(shares: Sequence[float]) -> float:
    return min(median(shares or [0]), _MOST_USUAL_ERRORS)


def read_series(
    workspace: Workspace, runs: Sequence[Run], newest_in: Workspace | None = None
) -> Iterator[Series]:
    """A series for each system of each suite in `runs`, which is newest first.

    If the newest run is not in `workspace`, `newest_in` is the workspace that holds it.
    """
    members: dict[tuple[str, str], list[tuple[Run, str, str]]] = defaultdict(list)
    for run in reversed(runs):
        for system, name in zip(run.systems, lasting_names(run), strict=True):
            members[run.suite, name].append((run, system.name, system.fingerprint))
    places = [
        (number, step, run.id, system)
        for number, each in enumerate(members.values())
        for step, (run, system, _) in enumerate(each)
    ]
    columns = {"series": "integer", "step": "integer", "run_id": "varchar", "system": "varchar"}
    workspace.put("series_systems", columns, places)
    columns = {"age": "integer", "run_id": "varchar", "suite": "varchar"}
    workspace.put("series_runs", columns, [(n, run.id, run.suite) for n, run in enumerate(runs)])
    tables = {table: _rows_of(table, runs[1:] if newest_in else runs) for table in _COLUMNS}
    if newest_in:
        for table in _COLUMNS:
            newest = Table.from_arrow(newest_in.connection.sql(_rows_of(table, runs[:1])))
            workspace.connection.register(f"newest_{table}", newest)
            tables[table] += f" union all from newest_{table}"
    workspace.rows(_TABLES.format(**tables))
    names = {row[0]: row[1:] for row in workspace.rows(_NEWEST_NAMES)}

    for number, ((suite, name), each) in enumerate(members.items()):
        case, step, *values = workspace.arrays(_COUNTS.format(series=number))
        cases, row = np.unique(case, return_inverse=True)
        counts = np.zeros((len(values), len(cases), len(each)))
        counts[:, row, step] = values
        passes, trials, errors, results = counts
        bad_runs: dict[int, BadRun] = dict.fromkeys(_outliers(passes, trials), "outlier")
        totals = errors.sum(axis=0).tolist(), results.sum(axis=0).clip(min=1).tolist()
        bad_runs |= dict.fromkeys(outages(*totals), "outage")
        yield Series(
            suite=suite,
            system=name,
            runs=[run for run, _, _ in each],
            setups=[(run.tags.get("branch"), fingerprint) for run, _, fingerprint in each],
            cases=[names[case] for case in cases.tolist()],
            passes=passes,
            trials=trials,
            errors=errors,
            bad_runs=bad_runs,
        )


def _rows_of(table: str, runs: Sequence[Run]) -> str:
    return f"select {_COLUMNS[table]} from {table} where {of_runs([run.id for run in runs])}"


def _outliers(passes: Floats, trials: Floats) -> list[int]:
    """The runs that the gate would set aside, if it judged the newest against the others."""
    graded = np.flatnonzero(trials.any(axis=0))[::-1]
    if len(graded) < 2:
        return []
    rate = ratio(passes, trials)
    cells = Moments(trials, rate, rate * (1 - rate))[:, graded]
    cells = cells[(cells.count[:, 0] > 0) & cells.count[:, 1:].any(axis=1)]
    return [int(graded[1 + age]) for age in outlier_runs(cells[:, 1:], cells[:, 0])]
