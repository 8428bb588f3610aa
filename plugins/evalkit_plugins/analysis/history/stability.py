"""What "flaky", "failing since" and "a bad run" mean, for `history` and for the report.

A bad run is one that the gate would distrust too: its errors surged, or its results are unlike
those of the other runs as a whole. It makes no case flaky.
"""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from statistics import median
from typing import Literal

import numpy as np
from attrs import frozen

from evalkit import Run
from evalkit_plugins.analysis.comparison.inference.history import outlier_runs
from evalkit_plugins.analysis.comparison.inference.moments import (
    Flags,
    Floats,
    Ints,
    Moments,
    ratio,
)
from evalkit_plugins.analysis.history.lineage import lasting_names
from evalkit_plugins.analysis.statistics import is_surge
from evalkit_plugins.analysis.workspace import Workspace
from evalkit_plugins.engine.connection import of_runs

BadRun = Literal["outage", "outlier"]

_MOST_USUAL_ERRORS = 0.3
"""So that a run in which most calls failed is an outage, however many others were."""
_SHORTEST_STREAK, _SHORTEST_STREAK_IF_FLAKY = 2, 3

_CELLS = """
    select r.run_id, system, key, variant, c.id, c.name,
        count_if(passed)::integer as passes, count(passed)::integer as trials,
        count_if(outcome = 'error')::integer as errors, count(*)::integer as results
    from results r join cases c on c.run_id = r.run_id and c.id = r.case_id
    where {results} and {cases} group by all
"""
_CELL_COLUMNS = dict.fromkeys(("run_id", "system", "key", "variant", "id", "name"), "varchar")
_CELL_COLUMNS |= dict.fromkeys(("passes", "trials", "errors", "results"), "integer")
_TABLES = """
    create or replace temp table series_cells as
    from ({cells} union all from other_cells) join series_runs using (run_id, system);

    create or replace temp table series_cases as
    select series, key, variant, arg_max(id, step) as id, arg_max(name, step) as name,
        row_number() over (partition by series order by key, variant) - 1 as row
    from series_cells group by series, key, variant
"""
_CASES = "select id, name from series_cases where series = $1 order by row"
_COUNTS = """
    select row, step, passes, trials, errors, results
    from series_cells join series_cases using (series, key, variant) where series = $1
"""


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
    """How often it went from always passing to never, or back, between runs."""
    mixed_runs: int
    """In how many runs it both passed and failed."""


@frozen(eq=False)
class Stability:
    """Each array has an item for each case of a `Series`."""

    flips: Ints
    mixed_runs: Ints
    failing_since: Ints
    """The first of the runs in a row that it has now failed, or -1 if those could be chance."""
    is_flaky: Flags


@frozen(eq=False, kw_only=True)
class Series:
    """One system of one suite. Arrays have a row for each case and a column for each run."""

    suite: str
    system: str
    runs: list[Run]
    """Oldest first."""
    setups: list[tuple[str | None, str]]
    """Each run's branch, and the system's fingerprint. A change in either explains a flip."""
    cases: list[tuple[str, str]]
    """The newest id and name of each."""
    passes: Floats
    trials: Floats
    errors: Floats
    bad_runs: dict[int, BadRun]

    def stability(self, *, before_newest: bool = False) -> Stability:
        size = len(self.cases)
        flips, mixed, streak, longest, since = np.zeros((5, size), np.int64)
        rates = np.where(self.trials > 0, ratio(self.passes, self.trials), np.nan)
        [(trunk, _)] = Counter(branch for branch, _ in self.setups).most_common(1)
        latest: defaultdict[object, Floats] = defaultdict(lambda: np.full(size, np.nan))
        for step, setup in enumerate(self.setups[:-1] if before_newest else self.setups):
            rate = rates[:, step]
            if step not in self.bad_runs:
                flips += abs(rate - latest[setup]) == 1
                mixed += (rate > 0) & (rate < 1)
                latest[setup] = np.where(np.isnan(rate), latest[setup], rate)
            if setup[0] in (trunk, self.setups[-1][0]):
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
        totals = (each.sum(axis=1) for each in (series.trials > 0, series.passes, series.trials))
        counts = np.column_stack([*totals, stability.flips, stability.mixed_runs]).astype(int)
        for row in np.flatnonzero(stability.is_flaky):
            case_id, name = series.cases[row]
            found.append(Flaky(name, case_id, series.suite, series.system, *counts[row].tolist()))

    def rank(f: Flaky) -> tuple[object, ...]:
        return -(f.flips + f.mixed_runs) / f.runs, abs(f.passes / f.trials - 0.5), f.case, f.system

    return sorted(found, key=rank)


def outages(errors: Sequence[float], results: Sequence[float]) -> list[int]:
    """Of one system's runs, the places of those with many more errors than the others."""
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
    """`runs` is newest first. `newest_in` holds the first of them, if `workspace` does not."""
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
    workspace.put("series_runs", columns, places)
    others = newest_in.rows(_cells_of(runs[:1])) if newest_in else []
    workspace.put("other_cells", _CELL_COLUMNS, others)
    workspace.rows(_TABLES.format(cells=_cells_of(runs[1:] if newest_in else runs)))

    for number, ((suite, name), each) in enumerate(members.items()):
        cases = workspace.rows(_CASES, [number])
        row, step, *values = workspace.connection.execute(_COUNTS, [number]).fetchnumpy().values()
        counts = np.zeros((len(values), len(cases), len(each)))
        counts[:, row, step] = [np.ma.filled(column, 0) for column in values]
        passes, trials, errors, results = counts
        bad_runs: dict[int, BadRun] = dict.fromkeys(_outliers(passes, trials), "outlier")
        totals = errors.sum(axis=0).tolist(), results.sum(axis=0).clip(min=1).tolist()
        bad_runs |= dict.fromkeys(outages(*totals), "outage")
        yield Series(
            suite=suite,
            system=name,
            runs=[run for run, _, _ in each],
            setups=[(run.tags.get("branch"), fingerprint) for run, _, fingerprint in each],
            cases=cases,
            passes=passes,
            trials=trials,
            errors=errors,
            bad_runs=bad_runs,
        )


def _cells_of(runs: Sequence[Run]) -> str:
    ids = [run.id for run in runs]
    return _CELLS.format(results=of_runs(ids, "r.run_id"), cases=of_runs(ids, "c.run_id"))


def _outliers(passes: Floats, trials: Floats) -> list[int]:
    """The runs that the gate would set aside, if it judged the newest against the others."""
    graded = np.flatnonzero(trials.any(axis=0))[::-1]
    if len(graded) < 2:
        return []
    rate = ratio(passes, trials)
    cells = Moments(trials, rate, rate * (1 - rate))[:, graded]
    cells = cells[(cells.count[:, 0] > 0) & cells.count[:, 1:].any(axis=1)]
    return [int(graded[1 + age]) for age in outlier_runs(cells[:, 1:], cells[:, 0])]
