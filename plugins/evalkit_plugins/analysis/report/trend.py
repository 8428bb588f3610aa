"""The earlier runs of a run's suite, and each cell's history in them."""

from collections.abc import Sequence
from functools import cache
from typing import NamedTuple

import numpy as np
from attrs import Factory, evolve, frozen

from evalkit import Run, Store, brief
from evalkit_plugins.analysis.comparison import Base, Baseline
from evalkit_plugins.analysis.history.lineage import lasting_names
from evalkit_plugins.analysis.history.stability import Series, read_series
from evalkit_plugins.analysis.summary.summary import Summary, summarize
from evalkit_plugins.analysis.workspace import Workspace, open_workspace
from evalkit_plugins.matching.runs import stored_copy
from evalkit_plugins.rendering import display

MOST_RUNS = 30
RECENT_RUNS = 10


class CellHistory(NamedTuple):
    outcomes: str = ""
    """A letter for each recent run: passed, failed, mixed, error, or `-` for none of those."""
    is_flaky: bool = False
    was_flaky: bool = False
    """Whether the earlier runs alone show it to be flaky."""
    failing_since: str | None = None


@frozen
class Trend:
    suite: str
    runs: list[Summary] = Factory(list)
    """Oldest first, and ending with the run itself. Empty if none came before it."""
    names: dict[str, str] = Factory(dict)
    """What to call each run, by its id."""
    cells: dict[str, dict[str, CellHistory]] = Factory(dict)
    """By system and case id."""
    outliers: frozenset[tuple[str, str]] = frozenset()
    """The run id and the system of each recent run that was unlike the others as a whole."""


def suite_trend(workspace: Workspace, summary: Summary, base: Base, store: Store | None) -> Trend:
    """The trend up to the summary's run, which `workspace` holds."""
    stored = store.runs() if store else []
    # If the file was ingested, use the suite and the time that it was stored with.
    run = stored_copy(summary.run, stored) or summary.run
    is_stored = run in stored
    suite = run.suite if is_stored else _suite_of_file(run, base)
    before = stored[stored.index(run) + 1 :] if is_stored else stored
    earlier = [r for r in before if r.suite == suite and r.time <= run.time][: MOST_RUNS - 1]
    if not earlier:
        return Trend(run.suite)
    names = _run_names([run, *earlier])
    newest = evolve(summary.run, suite=suite, tags=run.tags)
    names[newest.id] = names[run.id]
    first_failures = dict(names)
    if len(earlier) >= RECENT_RUNS:  # a streak may have begun before the oldest run that is read
        first_failures[earlier[RECENT_RUNS - 2].id] += " or earlier"
    own_names = dict(zip(lasting_names(newest), (s.name for s in newest.systems), strict=True))
    cells = {}
    outliers = set()
    with open_workspace(store=store, choose=lambda _: earlier, only_totals=True) as past:
        summaries = summarize(past)[::-1]
        # `past.runs` are `earlier`, but with the secrets in runs of store format 1 masked.
        recent = [newest, *past.runs][:RECENT_RUNS]
        for series in read_series(past, recent, newest_in=workspace):
            if series.runs[-1] is newest:
                system = own_names[series.system]
                cells[system] = _cell_histories(series, recent[::-1], first_failures)
                odd = (step for step, kind in series.bad_runs.items() if kind == "outlier")
                outliers |= {(series.runs[step].id, system) for step in odd}
    runs = [*summaries, Summary(run, summary.systems)]
    return Trend(suite, runs, names, cells, frozenset(outliers))


def _cell_histories(
    series: Series, runs: Sequence[Run], names: dict[str, str]
) -> dict[str, CellHistory]:
    """Each case's history, by id. `runs` is oldest first, and some may lack the series' system."""
    passed, failed = series.passes > 0, series.passes < series.trials
    letters = np.full((len(series.cases), len(runs)), "-")
    letters[:, [runs.index(run) for run in series.runs]] = np.select(
        [passed & failed, passed, failed, series.errors > 0], list("mpfe"), "-"
    )
    now, before = series.stability(), series.stability(before_newest=True)

    @cache
    def history(outcomes: str, is_flaky: bool, was_flaky: bool, since: int) -> CellHistory:
        first_failure = names[series.runs[since].id] if since >= 0 else None
        return CellHistory(outcomes, is_flaky, was_flaky, first_failure)

    words = letters.view(f"U{len(runs)}").ravel()
    columns = (each.tolist() for each in (words, now.is_flaky, before.is_flaky, now.failing_since))
    case_ids = (case_id for case_id, _ in series.cases)
    return dict(zip(case_ids, map(history, *columns), strict=True))


def _run_names(runs: Sequence[Run]) -> dict[str, str]:
    """A name by run id: the first of a tag, day, commit, file, time or id to tell most apart."""
    keys = sorted({key for run in runs for key in run.tags} - {"commit", "branch"})
    ways = [
        *([f"{key} {run.tags[key]}" if key in run.tags else "" for run in runs] for key in keys),
        ["" if "time" in run.assumed else f"{run.time:%Y-%m-%d}" for run in runs],
        [run.tags.get("commit", "")[:7] for run in runs],
        [run.sources[0].name for run in runs],
        [display.moment(run.time) for run in runs],
        [run.id[:8] for run in runs],
    ]

    def tells_runs_apart(names: list[str]) -> bool:
        earlier = names[1:]  # the newest may be a file that has no tags yet
        distinct = set(earlier) - {""}
        # Some may share a name, as a rerun does.
        return len(distinct) >= 0.75 * len(earlier) and len(set(names)) > 1

    best = next(filter(tells_runs_apart, ways))
    return {run.id: brief(name, 40) or run.id[:8] for run, name in zip(runs, best, strict=True)}


def _suite_of_file(run: Run, base: Base) -> str:
    """The suite of a run that is not stored. If its file names none, that of its baseline."""
    if "suite" not in run.assumed or not base:
        return run.suite
    if isinstance(base, Baseline):
        return base.dataset
    first = base if isinstance(base, Run) else base[0]
    return first.suite
