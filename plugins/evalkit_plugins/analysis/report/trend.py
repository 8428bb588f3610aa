"""What the store knows of a run's suite."""

from attrs import Factory, frozen

from evalkit import Run, Store
from evalkit_plugins.analysis.comparison import Base, Baseline
from evalkit_plugins.analysis.history.stability import flaky_cases
from evalkit_plugins.analysis.summary.summary import Summary, summarize
from evalkit_plugins.analysis.workspace import open_workspace
from evalkit_plugins.matching.runs import stored_copy

MOST_RUNS = 30
RECENT_RUNS = 10


@frozen
class Trend:
    suite: str
    runs: list[Summary] = Factory(list)
    """Oldest first, and ending with the run itself. Empty if none came before it."""
    flaky: frozenset[tuple[str, str]] = frozenset()
    """The case id and the system of each cell that is unstable in the recent stored runs."""


def suite_trend(summary: Summary, base: Base, store: Store | None, stored: list[Run]) -> Trend:
    """`stored` is the store's runs, newest first."""
    # A file that was ingested has its suite and its time from then.
    run = stored_copy(summary.run, stored) or summary.run
    suite = run.suite if run in stored else _suite_of_file(run, base)
    before = stored[stored.index(run) + 1 :] if run in stored else stored
    earlier = [r for r in before if r.suite == suite and r.time <= run.time][: MOST_RUNS - 1]
    if not earlier:
        return Trend(run.suite)
    known = [run, *earlier] if run in stored else earlier
    with open_workspace(store=store, choose=lambda _: known) as workspace:
        summaries = summarize(workspace, earlier[::-1])
        unstable = flaky_cases(workspace, known[:RECENT_RUNS])
    only = run.systems[0].name if len(run.systems) == 1 else None
    flaky = frozenset((cell.case_id, only or cell.system) for cell in unstable)
    return Trend(suite, [*summaries, Summary(run, summary.systems)], flaky)


def _suite_of_file(run: Run, base: Base) -> str:
    """A file that names no suite is taken to be of its baseline's."""
    if "suite" not in run.assumed or not base:
        return run.suite
    if isinstance(base, Baseline):
        return base.dataset
    first = base if isinstance(base, Run) else base[0]
    return first.suite
