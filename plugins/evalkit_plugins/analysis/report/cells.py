"""What the page says of one case on one system."""

from operator import attrgetter
from typing import Any

from attrs import frozen

from evalkit_plugins.analysis.comparison import Cell, outline
from evalkit_plugins.analysis.report.trend import CellHistory
from evalkit_plugins.rendering import display

Counts = tuple[int, int, int, int, float | None]
"""How many trials passed, failed, errored and were unjudged; and the score, if any was unjudged."""

_SHOWN = (
    *("status", "measure", "is_confirmed", "is_already_failing", "since"),
    *("base_passes", "base_trials", "passes", "trials", "base_score", "score"),
)
shown_fields = attrgetter(*_SHOWN)
"""Gets the fields of a `Cell` that the page shows. None names the case, so they cache well."""


@frozen(eq=False)
class GridCell:
    marks: list[str]
    """The cell's status in the comparison, and labels such as `failed` and `flaky`."""
    score: float | None
    is_old: bool
    """Whether the cell was already failing or flaky before this run."""
    for_script: list[int | str]
    """The values that `readCell` in cells.js takes, without the empty ones at the end."""


def describe_cell(
    counts: Counts,
    compared: tuple[Any, ...] | None,
    history: CellHistory | None,
    rerun: str | None,
    groups: tuple[str, ...] | None,
    case_mark: str | None,
) -> GridCell:
    """`compared` comes from `shown_fields`. `rerun` is the outcome of re-running the cell."""
    passed, failed, errors, unjudged, score = counts
    history = history or CellHistory()
    fields = dict(zip(_SHOWN, compared, strict=True)) if compared else {"status": "same"}
    change = Cell(case="", key="", case_id="", system="", **fields)

    was_flaky = history.was_flaky and history.is_flaky
    may_be_noise = rerun == "flaky" or (was_flaky and not (change.is_confirmed or change.measure))
    kinds = {
        "failed": failed,
        "errored": errors,
        "flaky": history.is_flaky or rerun == "flaky" or (passed and failed),
        "doubted": may_be_noise and change.status in ("broke", "fixed", "noisy"),
        "confirmed": rerun == "confirmed",
        "already": change.is_already_failing,
    }
    marks: list[str] = [] if change.status in ("same", "errored") else [change.status]
    marks += [kind for kind, applies in kinds.items() if applies]
    if case_mark:
        marks.append(case_mark)
    since = history.failing_since or change.since or ""

    before, after = outline.grades(change)
    for_script: list[int | str] = [passed, failed, errors, unjudged]
    for_script += (
        "" if before == display.UNKNOWN else before,
        history.outcomes,
        " ".join([*marks, *(groups or ())]),
        "" if change.status == "same" else after,
        "" if score is None else display.number(score),
        since,
    )
    while for_script and not for_script[-1]:
        for_script.pop()
    return GridCell(marks, score, bool(since or kinds["doubted"] or kinds["already"]), for_script)
