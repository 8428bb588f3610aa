"""Reads an earlier run's measures the way that a later run's were read.

A reader picks one field as the score, so adding a measure can change what the score is. It can
change names too: lm-eval puts the task before each metric once there are several tasks.
"""

import re
from collections.abc import Collection, Sequence

from attrs import evolve
from msgspec.structs import replace

from evalkit import Run, split_paths
from evalkit_plugins.analysis.comparison.arrays import are_among, distinct
from evalkit_plugins.analysis.comparison.baseline_file import PooledFigure
from evalkit_plugins.analysis.comparison.measures import (
    METRIC,
    PASSED,
    SCORE,
    Producer,
    newest_graded,
)
from evalkit_plugins.analysis.comparison.sides.unnamed_score import likely_sources
from evalkit_plugins.analysis.comparison.trials import NO_TRIALS, Trials, TrialsByMeasure
from evalkit_plugins.analysis.workspace import Workspace
from evalkit_plugins.engine.connection import of_runs

Figures = dict[str, PooledFigure]

_SHARED_TASKS = "select task from cases where {} intersect select task from cases where {}"


def align_pool(pool: TrialsByMeasure, runs: Sequence[Run], workspace: Workspace) -> TrialsByMeasure:
    """Read each run like the newest. `runs` is newest first."""
    producers = [Producer.of([run]) for run in runs]
    newest = runs.index(newest_graded(runs))
    now = producers[newest]
    for age, was in enumerate(producers):
        if was.score_fields != now.score_fields:
            both = (of_runs([runs[place].id]) for place in (age, newest))
            tasks = [task for (task,) in workspace.rows(_SHARED_TASKS.format(*both))]
            run = align(pool.of_run(age), was, pool.of_run(newest), now, tasks)
            pool = TrialsByMeasure({m: pool[m][pool[m].age != age] + run[m] for m in pool | run})
    return pool


def align(
    old: TrialsByMeasure, was: Producer, new: TrialsByMeasure, now: Producer, tasks: Sequence[str]
) -> TrialsByMeasure:
    """`old` with the names that `new` has, and with its score taken from the same field.

    Nothing is lost: the old score stays as a metric. `tasks` are those that both have.
    """
    names = {measure.removeprefix(METRIC) for measure in new.keys() - old.keys()}
    aligned = TrialsByMeasure(old)
    for measure in old.metrics:
        if measure not in new:
            name = _across_tasks(measure.removeprefix(METRIC), names, tasks)
            aligned[METRIC + name] = aligned.pop(measure)
    new_sources = _sources(new, now.score_fields)
    old_sources = _sources(old, was.score_fields) or likely_sources(old, was, new, now, new_sources)
    if now.score_fields == "" and not old_sources:  # whatever the old score was, it is gone
        old_sources = _sources(old, "")
    if not (old_sources and new_sources) or was.score_fields == now.score_fields:
        return aligned

    if old_sources[0] not in (*old, PASSED):
        aligned[old_sources[0]] = old[SCORE]
    if was.verdicts_are_scores:
        aligned.pop(PASSED, None)
    aligned[SCORE] = _scores_from(aligned, new_sources, new)
    for source in set(new_sources) - {*new, PASSED}:  # `new` has it only as the score
        aligned.pop(source, None)
    if now.verdicts_are_scores and not len(aligned[PASSED]):
        aligned[PASSED] = _as_verdicts(aligned[SCORE], SCORE in now.lower_is_better)
    return TrialsByMeasure.nonempty(aligned)


def _sources(trials: TrialsByMeasure, fields: str | None) -> list[str]:
    """The measures that the score copies, or else its own fields, named as metrics."""
    if fields is None:
        return []
    if not fields:  # a result without a score gets its verdict as one
        return [PASSED if trials[SCORE].equals(trials[PASSED]).all() else METRIC + SCORE]
    copied = []
    # Commas join the fields, but a metric's name may hold one too.
    for measure in sorted(trials.metrics, key=len, reverse=True):
        path = rf"(^|,)([^,]*\.)?{re.escape(measure.removeprefix(METRIC))}(?=,|$)"
        fields, count = re.subn(path, "", fields)
        if count:
            copied.append(measure)
    own = [SCORE if name.lower() == SCORE else name for name in split_paths(fields)]
    return [METRIC + name for name in own] or copied


def _scores_from(old: TrialsByMeasure, sources: Sequence[str], new: TrialsByMeasure) -> Trials:
    """For each cell, the old trials of the source that gave it its new score.

    Shards and tasks may each have their own source. Any other cell takes the first that it has.
    """
    copies = {s: new[SCORE].cell[new[SCORE].equals(new[s])] for s in sources}
    likeliest_first = sorted(sources, key=lambda source: -len(copies[source]))
    settled = distinct(*copies.values())
    choices = [old[s][are_among(old[s].cell, copies[s])] for s in likeliest_first]
    choices += [old[s][~are_among(old[s].cell, settled)] for s in likeliest_first]
    scores = NO_TRIALS
    for choice in choices:
        scores += choice[~are_among(choice.cell, scores.cell)]
    return scores


def _as_verdicts(scores: Trials, lower_is_better: bool) -> Trials:
    if not scores.at(scores.key).is_binary:
        return NO_TRIALS
    rate = 1 - scores.mean if lower_is_better else scores.mean
    return evolve(scores, mean=rate, low=(rate == 1) * 1.0)


def align_figures(
    old: Figures, was: Producer, new: Figures, now: Producer, tasks: Sequence[str]
) -> Figures:
    """`old` renamed like `new`, where a prefix is lm-eval's task or Inspect's non-first scorer."""
    aligned = {}
    for old_name, figure in old.items():
        name = old_name if old_name in new else _across_tasks(old_name, new, tasks)
        if was.score_name != now.score_name:
            name = _counterpart(name, new, was.score_name, now.score_name)
        if name != old_name and figure.mean_of:  # its cells are judged, headline or not
            figure = replace(figure, headline=new[name].headline)
        aligned[name] = figure
    return aligned


def _across_tasks(name: str, names: Collection[str], tasks: Sequence[str]) -> str:
    """The name with its task added or dropped. Only a run of a single task leaves the task out."""
    return _counterpart(name, names, tasks[0], tasks[0]) if len(tasks) == 1 else name


def _counterpart(name: str, names: Collection[str], added: str | None, dropped: str | None) -> str:
    """The name with a prefix added or dropped, if that makes it one of `names`."""
    forms = f"{added}/{name}", name.removeprefix(f"{dropped}/")
    return next((form for form in forms if form in names), name)
