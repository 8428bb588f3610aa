"""The stored runs, one case over time, or the flaky cases, in one call."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING

from attrs import frozen

from evalkit import Plugins, Run, open_store
from evalkit_plugins.analysis.history.cases import CaseHistory, case_history
from evalkit_plugins.analysis.settings import SettingError, check_count, check_type
from evalkit_plugins.analysis.summary.summary import Summary, summarize
from evalkit_plugins.analysis.workspace import StoreLike, open_workspace

if TYPE_CHECKING:
    from evalkit_plugins.analysis.history.stability import Flaky


@frozen
class History:
    runs: list[Run]
    """Newest first. Of the other fields, only the one that was asked for is filled in."""
    summaries: Sequence[Summary] = ()
    case: CaseHistory | None = None
    flaky: Sequence["Flaky"] = ()


def history(
    store: StoreLike,
    *,
    suite: str | None = None,
    tags: Mapping[str, str] | None = None,
    limit: int | None = None,
    case: str | None = None,
    flaky: bool = False,
    plugins: Plugins | None = None,
) -> History:
    """The summaries of the newest `limit` stored runs that have this suite and these tags.

    `case` follows one case through those runs instead, and `flaky` lists the flaky cases.
    """
    if case and flaky:
        raise SettingError("choose `case=...` or `flaky=True`, not both")
    check_type("tags", tags or {}, Mapping, "a dict")
    check_type("case", case or "", str, "a string")
    if limit is not None:
        check_count("limit", limit, least=1)

    def choose(runs: list[Run]) -> list[Run]:
        wanted = {(name, str(value)) for name, value in (tags or {}).items()}
        of_suite = [run for run in runs if suite is None or run.suite == suite]
        return [run for run in of_suite if wanted <= run.tags.items()][:limit]

    store, only_totals = open_store(store, plugins), not (case or flaky)
    with open_workspace(store=store, choose=choose, only_totals=only_totals) as workspace:
        runs = workspace.runs
        if case:
            return History(runs, case=case_history(workspace, runs, case))
        if flaky:
            from evalkit_plugins.analysis.history.stability import flaky_cases  # needs NumPy

            return History(runs, flaky=flaky_cases(workspace, runs))
        return History(runs, summarize(workspace))
