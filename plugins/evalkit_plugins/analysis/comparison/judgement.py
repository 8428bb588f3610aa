"""Chooses the measures to judge, runs the statistics on them, and gives each cell its status."""

from collections import ChainMap
from collections.abc import Iterator, Mapping
from functools import cache, cached_property

import numpy as np
from attrs import frozen
from numpy.typing import NDArray

from evalkit import EvalkitError
from evalkit_plugins.analysis.comparison.arrays import Flags, Ints
from evalkit_plugins.analysis.comparison.baseline_file import PooledFigure
from evalkit_plugins.analysis.comparison.inference.assessment import (
    NOTICE,
    Assessment,
    assess,
    assess_all,
)
from evalkit_plugins.analysis.comparison.inference.history import start_of_streak
from evalkit_plugins.analysis.comparison.inference.moments import Evidence
from evalkit_plugins.analysis.comparison.inference.scale import MATERIAL, ROUNDING, STEP
from evalkit_plugins.analysis.comparison.measures import (
    ERROR,
    EXPENSES,
    METRIC,
    PASS_RATE,
    PASSED,
    SCORE,
    Measure,
    matches,
    measure_of,
)
from evalkit_plugins.analysis.comparison.pairs.grid import Grid
from evalkit_plugins.analysis.comparison.pairs.pairing import Pairing
from evalkit_plugins.analysis.comparison.policy import Policy
from evalkit_plugins.analysis.comparison.sides.pool import RUNS_TO_FORGET, is_loss


@frozen(eq=False)
class Judgement:
    grid: Grid
    policy: Policy
    grades: list[Measure]
    """The measures that must not get worse or go missing. The first is the main one."""
    others: list[Measure]
    """All the other measures."""
    judged: list[Assessment]
    """Those of the grades that could be compared."""
    reported: list[Assessment]
    """Cost, latency, counts, and the measures that are left out or only repeat another."""
    leading_means: dict[tuple[int, str], Measure]
    """By system and name, the producer's leading figures that are means of grades."""

    # For each cell of the grid:
    status: NDArray[np.object_]
    broke_on: NDArray[np.object_]
    """The key of the measure, if it broke."""
    confirmed: Flags
    already_failing: Flags
    failing_since: Ints
    """If it began to fail during the baseline's runs, the place of the first such run, or -1."""

    @property
    def pairing(self) -> Pairing:
        return self.grid.pairing

    @property
    def score(self) -> Measure:
        return next((m for m in self.grades if m.key == SCORE), Measure(SCORE, SCORE, "higher"))

    @cached_property
    def primary(self) -> list[Measure]:
        """The grades that give cells their status. Any other can only break them."""
        return [m for m in self.grades if m.key in (PASSED, SCORE) or m == self.grades[0]]

    @cached_property
    def rescaled(self) -> dict[Measure, str]:
        """The measures that are now on another scale, and what shows it."""
        found = {}
        was, now = self.pairing.base.producer.out_of, self.pairing.candidate.producer.out_of
        for each in self.judged:
            values, ceiling = each.current.mean * each.unit, each.ceiling
            before = each.baseline.levels.mean * each.unit
            if each.measure.key == SCORE and was and now and ceiling.top > 1:  # not a share
                if was != now:
                    found[each.measure] = f"it was out of {was:g}, and is now out of {now:g}"
            elif any(
                ceiling.is_outgrown(values[rows])
                or ceiling.hides_a_fall(before[rows], values[rows])
                for rows in each.systems.values()
            ):
                found[each.measure] = f"it was at most {ceiling.top}, and reaches {values.max():g}"
        return found

    @property
    def lost_verdict(self) -> str | None:
        """Says that the baseline's verdict came from a field that this run lacks, if it did."""
        field = self.pairing.candidate.producer.lost_verdict(self.pairing.base.producer)
        is_lost = field and not self.policy.metric
        return f"the baseline's verdict, `{field}`, went missing" if is_lost else None

    def mark_broken(self, cells: Ints | int, measure: Measure) -> None:
        self.status[cells], self.broke_on[cells] = "broke", measure.key
        self.already_failing[cells], self.failing_since[cells] = False, -1


def judge(grid: Grid, policy: Policy) -> Judgement:
    grades, others = _choose_measures(grid, policy)
    leading, size = dict(_leading_means(grid, grades, policy)), len(grid.case)
    evidence = list(_evidence(grid, grades, policy, leading))
    found = Judgement(
        grid,
        policy,
        grades,
        others,
        judged=assess_all(evidence, cells_fail=policy.fail_on == "case"),
        reported=[assess(each, NOTICE) for each in _evidence(grid, others, policy, {})],
        leading_means=leading,
        status=np.full(size, "same", object),
        broke_on=np.full(size, None),
        confirmed=np.zeros(size, bool),
        already_failing=np.zeros(size, bool),
        failing_since=np.full(size, -1),
    )
    is_free = np.ones(size, bool)
    for each in found.judged:
        if each.measure in found.primary:
            _mark_changes(found, each, is_free[each.cells])
            is_free[each.cells] = False
        is_first_break = each.breaks.broke & (found.status[each.cells] != "broke")
        found.mark_broken(each.cells[is_first_break], each.measure)
        found.confirmed[each.cells] |= each.breaks.confirmed
    is_open = found.status != "broke"
    for measure in found.primary:  # the first that the baseline has for a cell is its grade
        cells, measured = lost(grid, measure.key), grid.measured(measure.key)
        found.status[cells[is_open[cells]]] = "missing"
        is_open[measured.rows[measured.in_base]] = False
    found.status[grid.errored] = "errored"
    found.status[grid.is_known] = "known"
    return found


def lost(grid: Grid, key: str) -> Ints:
    """The cells that lack a measure which they had in the baseline's last run without errors.

    If that run lost the measure in many cells at once, the runs just before it count too.
    """
    rows, history, current = grid.measured(key)
    if current.count.all():
        return rows[:0]
    errors = grid.sides(ERROR)[0][rows]
    has_run = (errors.count > 0) & (errors.mean < 1)
    place = has_run.cumsum(axis=1)
    had_it, had_it_lately = (
        (has_run & (place <= runs) & (history.count > 0)).any(axis=1)
        for runs in (1, RUNS_TO_FORGET)
    )
    if is_loss(had_it.sum(), had_it_lately.sum()):
        had_it = had_it_lately
    cells: Ints = rows[had_it & (current.count == 0) & ~grid.errored[rows] & ~grid.is_known[rows]]
    return cells


def _mark_changes(found: Judgement, each: Assessment, is_free: Flags) -> None:
    """Give a status to the cells that are free, having none from an earlier measure."""
    baseline, is_verdict = each.baseline, each.measure.key == PASSED
    before, after = baseline.cells.mean, each.current.mean
    drop = np.minimum(before, baseline.levels.mean) - after
    dropped = drop > (ROUNDING if is_verdict else MATERIAL)
    found.status[each.cells[is_free & dropped & ~baseline.already]] = "noisy"
    found.status[each.cells[is_free & each.fixes]] = "fixed"

    got_worse = (baseline.since >= 0) & (each.history.pooled().mean > before + ROUNDING)
    got_worse &= baseline.latest < before + STEP
    began = is_free & (baseline.already | (got_worse & (after < before + STEP)))
    if is_verdict:
        began &= after == 0
    found.already_failing[each.cells] |= began | (is_verdict & (before == 0) & (after == 0))
    since = baseline.since[began]
    first_low = start_of_streak(each.history[began], baseline.latest[began])
    found.failing_since[each.cells[began]] = np.where(since < 0, first_low, since)


def _evidence(
    grid: Grid, measures: list[Measure], policy: Policy, leading: Mapping[tuple[int, str], Measure]
) -> Iterator[Evidence]:
    pairing = grid.pairing
    edits = {new: pairing.base.edits.get(old, ()) for new, old in pairing.base_systems.items()}
    slices = cache(grid.slices)
    for measure in measures:
        found = grid.measured(measure.key)
        is_compared = found.in_base & found.in_run & ~grid.is_known[found.rows]
        is_score = measure.key == SCORE or measure.name == policy.metric
        if len(rows := found.rows[is_compared]):
            history, current = (side[is_compared] * measure.sign for side in found[1:])
            least_drop = policy.score_drop if is_score else None
            headlines = {system for (system, _), own in leading.items() if own == measure}
            cells = rows, grid.case[rows], grid.system[rows]
            yield Evidence(measure, *cells, history, current, edits, least_drop, headlines, slices)


def is_leading(name: str, figure: PooledFigure, grid: Grid, policy: Policy) -> bool:
    """Whether a figure is a headline that is not ignored, or was named and is no metric."""
    if name == policy.metric:
        return figure.headline or METRIC + name not in grid.measures
    is_ignored = any(matches(n, policy.ignore_metrics) for n in (name, figure.mean_of or name))
    return figure.headline and not is_ignored


def _leading_means(
    grid: Grid, grades: list[Measure], policy: Policy
) -> Iterator[tuple[tuple[int, str], Measure]]:
    by_key = {grade.key: grade for grade in grades}
    for system, figures in grid.pairing.candidate.figures.items():
        for name, figure in figures.items():
            if figure.mean_of and is_leading(name, figure, grid, policy):
                key = METRIC + figure.mean_of
                key = key if key in grid.measures else figure.mean_of
                twins = (grade for grade in grades if grid.repeats(grade.key, key))
                if grade := by_key.get(key) or next(twins, None):
                    yield (system, name), grade


def _choose_measures(grid: Grid, policy: Policy) -> tuple[list[Measure], list[Measure]]:
    """The grades, and the measures that are only reported."""
    was, now = producers = grid.pairing.base.producer, grid.pairing.candidate.producer
    names = [key.removeprefix(METRIC) for key in grid.measures if key.startswith(METRIC)]

    def measure(key: str, *known_as: str) -> Measure:
        means = [side.mean for side in grid.measured(key)[1:]]
        is_share = all(((mean >= 0) & (mean <= 1)).all() for mean in means)
        return measure_of(key, known_as, producers, policy, is_share=is_share)

    twins = [name for name in names if grid.repeats(SCORE, METRIC + name)]
    given = (now if now.fields else was).score_name
    score = measure(SCORE, SCORE, *twins[:1], *filter(None, [given]))
    metrics = {name: measure(METRIC + name, name) for name in names}
    every = [PASS_RATE, score, *metrics.values(), *EXPENSES]

    # Verdicts that were only guessed from scores of 0 and 1 say nothing that the scores do not.
    is_guess = any(producer.verdicts_are_scores for producer in producers)
    is_one_sided = not all(side.count.any() for side in grid.sides(PASSED))
    is_inverted = score.better == "lower" and score.source != "producer"
    has_verdicts = PASSED in grid.measures and not (is_guess and (is_one_sided or is_inverted))
    if is_guess and is_inverted:
        every.remove(PASS_RATE)

    if policy.metric:
        by_name = {SCORE: score} | metrics
        figures = ChainMap(*grid.pairing.candidate.figures.values())
        if policy.metric in by_name:
            grades = [by_name[policy.metric]]
        elif policy.metric in figures:  # if it is no mean of the cells, they are not judged
            measures = {PASSED: PASS_RATE} | by_name
            grades = [measures[n] for n in measures if n == figures[policy.metric].mean_of]
        else:
            known = ", ".join(dict.fromkeys([*names, SCORE, *figures]))
            raise EvalkitError(
                f"there is no metric {policy.metric!r}", hint=f"The metrics are: {known}."
            )
    else:
        grades = [PASS_RATE] if has_verdicts else []
        is_ignored = any(matches(name, policy.ignore_metrics) for name in (SCORE, score.name))
        if not (is_ignored or (has_verdicts and grid.repeats(SCORE, PASSED))):
            grades.append(score)
        grades += [
            metric
            for name, metric in metrics.items()
            if metric.better
            and not matches(name, policy.ignore_metrics)
            and not (name in twins and score in grades)
        ]

    def rank(grade: Measure) -> tuple[bool, bool]:
        """The main measure is one that the baseline has: its own main one, if possible."""
        was_the_score = f".{was.score_name}".endswith(f".{grade.name}")  # its field may be nested
        was_main = grade.key in (PASSED, SCORE) or was_the_score
        return not grid.measured(grade.key).in_base.any(), not was_main

    graded = set(grades)
    return sorted(grades, key=rank), [each for each in every if each not in graded]
