"""Pairs the baseline's measures and figures with the run's, by the fields that they came from."""

from collections.abc import Mapping

from attrs import evolve
from msgspec.structs import replace

from evalkit_plugins.analysis.comparison.measures import SCORE
from evalkit_plugins.analysis.comparison.sides.alignment import align, align_figures
from evalkit_plugins.analysis.comparison.sides.side import Side
from evalkit_plugins.analysis.comparison.trials import renumbering

_TASKS = "select task, list(case_no) from candidate_cases where task is not null group by task"


def aligned_base(
    base: Side, candidate: Side, successors: Mapping[int, int], base_systems: Mapping[int, int]
) -> Side:
    """The base, with its measures and figures read as the candidate's were."""
    was, now = base.producer, candidate.producer
    paired = set(successors.values())
    tasks = [task for task, cases in base.workspace.rows(_TASKS) if not paired.isdisjoint(cases)]
    figures = dict(base.figures)
    for after, before in base_systems.items():
        old, new = base.figures.get(before, {}), candidate.figures.get(after, {})
        figures[before] = align_figures(old, was, new, now, tasks)
    if was.score_fields == now.score_fields:
        return evolve(base, figures=figures)
    predecessors = renumbering({after: before for before, after in successors.items()})
    trials = candidate.trials.renumbered(predecessors, renumbering(base_systems))
    if was.fields and now.fields:  # the direction of the old score stays with its field
        lower = [was.score_name or n if n == SCORE else n for n in was.lower_is_better]
        was = replace(was, lower_is_better=lower)
    trials = align(base.trials, was, trials, now, tasks)
    return evolve(base, producer=was, trials=trials, figures=figures)
