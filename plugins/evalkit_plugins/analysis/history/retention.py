"""Removes old runs."""

from collections import Counter
from collections.abc import Callable, Sequence
from datetime import UTC, datetime, timedelta

from evalkit import Plugins, Run, open_store
from evalkit_plugins.analysis.settings import SettingError, check_number
from evalkit_plugins.analysis.workspace import StoreLike


def prune(
    store: StoreLike,
    *,
    keep: int | None = None,
    older_than: float | None = None,
    suite: str | None = None,
    confirm: Callable[[Sequence[Run]], bool] = lambda _: True,
    plugins: Plugins | None = None,
) -> list[Run]:
    """Remove all but the newest `keep` runs of each suite, or the runs `older_than` some days.

    `confirm` sees the runs first, and nothing is removed unless it returns true.
    Returns the runs that were removed, newest first.
    """
    limits = [limit for limit in (keep, older_than) if limit is not None]
    if len(limits) != 1:
        raise SettingError("give exactly one of `keep=...` and `older_than=...`")
    check_number("older_than" if keep is None else "keep", limits[0])
    store = open_store(store, plugins)
    runs = [run for run in store.runs() if suite is None or run.suite == suite]
    if keep is None:
        now = datetime.now(UTC)
        old = [run for run in runs if (now - run.time) / timedelta(days=1) > limits[0]]
    else:
        old, newer = [], Counter[str]()
        for run in runs:
            if newer[run.suite] >= keep:
                old.append(run)
            newer[run.suite] += 1
    old = _sparing_complete_runs(old, runs)
    if not old or not confirm(old):
        return []
    store.delete_many([run.id for run in old])
    return old


def _sparing_complete_runs(old: Sequence[Run], runs: Sequence[Run]) -> list[Run]:
    """`old`, without the newest complete run of each suite that keeps any run.

    A baseline cannot be made from partial runs alone.
    """
    old_ids = {run.id for run in old}
    staying = {run.suite for run in runs if run.id not in old_ids}
    complete = {run.suite: run.id for run in reversed(runs) if not run.partial}
    return [run for run in old if run.suite not in staying or run.id != complete.get(run.suite)]
