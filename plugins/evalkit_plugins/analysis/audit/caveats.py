"""What an audit cannot show, and what it had to assume."""

from collections.abc import Iterator, Sequence

import numpy as np

from evalkit import Notice, Run, counted
from evalkit_plugins.analysis.audit.grid import Grid
from evalkit_plugins.analysis.audit.model import FEWEST_CASES, Model, is_binary
from evalkit_plugins.analysis.audit.records import AuditedSystem
from evalkit_plugins.analysis.workspace import Workspace
from evalkit_plugins.rendering.display import listed

_FEWEST_SYSTEMS = 3

_JOINS = """
    select count(*) filter (is_positional and runs = 1), count(*) filter (is_edited)
    from (
        select count(*) as runs, bool_or(basis = 'position') as is_positional,
            count(distinct expected::varchar) > 1
                or count(distinct variant) filter (basis = 'id' and variant <> '') > 1 as is_edited
        from audit_members join cases using (run_id, id) group by case_no
    )
"""


def gaps(
    runs: Sequence[Run], grid: Grid, systems: Sequence[AuditedSystem], model: Model | None
) -> Iterator[Notice]:
    """Notices of missing evidence. There is at least one if the reliability is unknown."""
    if not any(system.graded for system in systems):
        yield Notice("nothing-graded", f"no result was graded, so there is no {grid.measure.name}")
    elif len(systems) == 1:
        yield Notice(
            "one-system",
            "there is only one system, and an audit compares several; add runs of other models",
        )
    elif model is None:
        yield Notice(
            "no-shared-cases",
            "no case was graded on two systems; "
            "if a var differs between the runs, add `ignore_vars=NAME`",
        )
    else:
        if len(model.effects) < _FEWEST_SYSTEMS:
            yield Notice("few-systems", "with only two systems, the reliability is a rough guess")
        if len(model.levels) < FEWEST_CASES or model.reliability is None:
            shared = counted(len(model.levels), "shared case")
            yield Notice("few-cases", f"the systems have {shared}, too few to compare them")
        unranked = [system.name for system in systems if system.rank is None]
        if unranked:
            yield Notice(
                "unranked",
                f"{listed(unranked)} cannot be ranked: no graded case is shared with the others",
            )
        if thin := [name for name in _thinly_covered(grid) if name not in unranked]:
            yield Notice(
                "low-coverage",
                f"fewer than half of the cases can be used to compare {listed(thin)}",
            )
    if partial := [run.sources[0].name for run in runs if run.partial]:
        yield Notice("partial", f"these runs are partial: {listed(partial)}")


def _thinly_covered(grid: Grid) -> list[str]:
    """The systems that can be compared with another on fewer than half of the cases."""
    graded = np.isfinite(grid.values)
    is_shared = graded.sum(axis=1) > 1
    shares = graded[is_shared].sum(axis=0) / len(grid.cases)
    return [system.name for system, share in zip(grid.systems, shares, strict=True) if share < 0.5]


def notes(
    workspace: Workspace, runs: Sequence[Run], grid: Grid, model: Model | None
) -> Iterator[Notice]:
    """Notices of limits and assumptions that do not keep the audit from passing."""
    # A p of 0.05 takes 20 permutations: three passes in six verdicts have 20, four scores 24.
    needed = 6 if is_binary(grid.values) else 4
    if model and len(model.effects) < needed:
        yield Notice(
            "inversion-unprovable",
            f"finding inverted cases (where weaker systems do better) needs {needed} systems, "
            f"but there are {len(model.effects)}",
        )
    if len(runs) > 1:
        yield from _joining_notes(workspace, runs, grid)


def _joining_notes(workspace: Workspace, runs: Sequence[Run], grid: Grid) -> Iterator[Notice]:
    if repeated := [s.name for s in grid.systems if len(s.members) > 1]:
        yield Notice("repeats", f"the runs of {listed(repeated)} are averaged as repeats")
    if numbered := [s.name for s in grid.systems if s.name != s.facts.name]:
        yield Notice(
            "namesakes",
            "systems with the same name but another provider, config or prompt count separately: "
            + listed(numbered),
        )
    if any("system" in run.assumed for run in runs):
        yield Notice(
            "named-by-file",
            "some files name no system, so each counts as a system named after the file; "
            "to change that, read the files with `system=NAME`",
        )
    [(positional, edited)] = workspace.rows(_JOINS)
    if positional:
        yield Notice(
            "positional",
            f"{counted(positional, 'case')} known only by position could not be paired; "
            "add `pair_by_position=True` if the runs have the same tests in the same order",
        )
    if edited:
        yield Notice(
            "edited", f"the assertions or input of {counted(edited, 'case')} differ between runs"
        )
