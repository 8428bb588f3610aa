"""Removes old runs."""

import os
from collections import Counter
from collections.abc import Callable, Sequence
from datetime import UTC, datetime, timedelta

from evalkit import EvalkitError, Plugins, Run, Store, open_store


def prune(
    store: Store | str | os.PathLike[str],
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
        raise EvalkitError("give exactly one of `keep=N` and `older_than=DAYS`")
    if not limits[0] >= 0:  # NaN too
        name = "`older_than=DAYS`" if keep is None else "`keep=N`"
        raise EvalkitError(f"{name} must be 0 or more")
    store = open_store(store, plugins)
    runs = [run for run in store.runs() if suite in (None, run.suite)]
    old = _older_than(runs, limits[0]) if keep is None else _after_newest(runs, keep)
    if not old or not confirm(old):
        return []
    store.delete_many([run.id for run in old])
    return old


def _older_than(runs: Sequence[Run], days: float) -> list[Run]:
    now = datetime.now(UTC)
    return [run for run in runs if (now - run.time) / timedelta(days=1) > days]


def _after_newest(runs: Sequence[Run], keep: int) -> list[Run]:
    seen, old = Counter[str](), []
    for run in runs:
        seen[run.suite] += 1
        if seen[run.suite] > keep:
            old.append(run)
    return old
