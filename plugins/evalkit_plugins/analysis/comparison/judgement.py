"""Chooses the measures to judge, runs the statistics on them, and gives each cell its status."""

from collections import ChainMap
from collections.abc import Iterator, Mapping

import numpy as np
from attrs import frozen
from numpy.typing import NDArray

from evalkit import EvalkitError
from evalkit_plugins.analysis.comparison.baseline_file import PooledFigure
from evalkit_plugins.analysis.comparison.inference.assessment import (
    NOTICE,
    Assessment,
    assess,
    assess_all,
)
from evalkit_plugins.analysis.comparison.inference.moments import (
    MATERIAL,
    ROUNDING,
    STEP,
    Evidence,
    Flags,
    Floats,
    Ints,
)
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
from evalkit_plugins.analysis.comparison.policy import Policy
from evalkit_plugins.analysis.comparison.sides.pool import RUNS_TO_FORGET, is_loss


@frozen(eq=False)
class Assessed:
    """One measure, on the cells that have it on both sides."""

    measure: Measure
    rows: Ints
    """Their rows in the grid."""
    assessment: Assessment

    def in_own_units(self, values: Floats) -> Floats:
        return values * self.assessment.scale * self.measure.sign


@frozen(eq=False)
class Judgement:
    grid: Grid
    grades: list[Measure]
    """The measures that must not get worse or go missing. The first is the main one."""
    judged: list[Assessed]
    """Those of them that could be compared."""
    reported: list[Assessed]
    """Cost, latency, counts, and the measures that are left out or only repeat another."""
    leading_means: dict[tuple[int, str], Measure]
    """By system and name, the producer's leading figures that are means of grades."""

    # For each cell of the grid:
    status: NDArray[np.object_]
    shown: Ints
    """The place in `judged` of the measure that gave it its status, or -1."""
    confirmed: Flags
    already_failing: Flags
    failing_since: Ints
    """If it began to fail during the baseline's runs, the place of the first such run, or -1."""

    @property
    def score_sign(self) -> int:
        return next((measure.sign for measure in self.grades if measure.key == SCORE), 1)


def is_primary(measure: Measure, grades: list[Measure]) -> bool:
    """Whether it gives cells their status. Any other measure can only break them."""
    return measure.key in (PASSED, SCORE) or measure == grades[0]


def judge(grid: Grid, policy: Policy) -> Judgement:
    grades, others = _choose_measures(grid, policy)
    leading = dict(_leading_means(grid, grades, policy))
    usable = list(_evidence(grid, grades, policy, leading))
    assessments = assess_all([e for _, _, e in usable], cells_fail=policy.fail_on == "case")
    judged = [Assessed(m, rows, a) for (m, rows, _), a in zip(usable, assessments, strict=True)]
    reported = [
        Assessed(measure, rows, assess(evidence, NOTICE, is_relative=_is_amount(measure)))
        for measure, rows, evidence in _evidence(grid, others, policy, {})
    ]
    size = len(grid.case)
    found = Judgement(
        grid,
        grades,
        judged,
        reported,
        leading,
        status=np.full(size, "same", object),
        shown=np.full(size, -1),
        confirmed=np.zeros(size, bool),
        already_failing=np.zeros(size, bool),
        failing_since=np.full(size, -1),
    )
    for place, each in enumerate(judged):
        if is_primary(each.measure, grades):
            _mark_changes(found, place)
        _mark_breaks(found, place)
    is_open = found.status != "broke"
    for measure in grades:
        if is_primary(measure, grades):  # the first that the baseline has for a cell is its grade
            found.status[lost(grid, measure.key) & is_open] = "missing"
            is_open &= ~grid.sides(measure.key)[0].count.any(axis=1)
    found.status[grid.errored()] = "errored"
    found.status[grid.is_known] = "known"
    return found


def _is_amount(measure: Measure) -> bool:
    return measure.better is None or measure in EXPENSES


def lost(grid: Grid, key: str) -> Flags:
    """The cells that lack a measure which they had in the baseline's last run without errors.

    If that run lost the measure in many cells at once, the runs just before it count too.
    """
    (history, current), (errors, _) = grid.sides(key), grid.sides(ERROR)
    has_run = (errors.count > 0) & (errors.mean < 1)
    place = has_run.cumsum(axis=1)
    had_it, had_it_lately = (
        (has_run & (place <= runs) & (history.count > 0)).any(axis=1)
        for runs in (1, RUNS_TO_FORGET)
    )
    if is_loss(had_it.sum(), had_it_lately.sum()):
        had_it = had_it_lately
    is_lost: Flags = had_it & (current.count == 0) & ~grid.errored() & ~grid.is_known
    return is_lost


def _mark_changes(found: Judgement, place: int) -> None:
    """Give a status to the cells that have none from an earlier measure."""
    rows, assessment = found.judged[place].rows, found.judged[place].assessment
    baseline, evidence = assessment.baseline, assessment.evidence
    before, after = baseline.cells.mean, evidence.current.mean
    is_free = found.shown[rows] < 0
    is_verdict = found.judged[place].measure.key == PASSED
    drop = np.minimum(before, baseline.levels.mean) - after
    dropped = drop > (ROUNDING if is_verdict else MATERIAL)
    found.shown[rows[is_free]] = place
    found.status[rows[is_free & dropped & ~baseline.already]] = "noisy"
    found.status[rows[is_free & assessment.fixes().broke]] = "fixed"

    got_worse = (baseline.since >= 0) & (evidence.history.pooled().mean > before + ROUNDING)
    got_worse &= baseline.latest < before + STEP
    began = is_free & (baseline.already | (got_worse & (after < before + STEP)))
    if is_verdict:
        began &= after == 0
        found.already_failing[rows[(before == 0) & (after == 0)]] = True
    found.already_failing[rows[began]] = True
    found.failing_since[rows[began]] = baseline.since[began].clip(min=0)


def _mark_breaks(found: Judgement, place: int) -> None:
    rows, breaks = found.judged[place].rows, found.judged[place].assessment.breaks()
    first_broke = rows[breaks.broke & (found.status[rows] != "broke")]
    found.status[first_broke], found.shown[first_broke] = "broke", place
    found.already_failing[first_broke], found.failing_since[first_broke] = False, -1
    found.confirmed[rows[breaks.confirmed]] = True


def _evidence(
    grid: Grid, measures: list[Measure], policy: Policy, leading: Mapping[tuple[int, str], Measure]
) -> Iterator[tuple[Measure, Ints, Evidence]]:
    pairing = grid.pairing
    edits = {new: pairing.base.edits.get(old, ()) for new, old in pairing.base_systems.items()}
    for measure in measures:
        history, current = grid.sides(measure.key)
        rows = np.flatnonzero(history.count.any(axis=1) & (current.count > 0) & ~grid.is_known)
        is_score = measure.key == SCORE or measure.name == policy.metric
        if len(rows):
            sides = history[rows] * measure.sign, current[rows] * measure.sign
            least_drop = policy.score_drop if is_score else None
            headlines = {system for (system, _), own in leading.items() if own == measure}
            cells = grid.case[rows], grid.system[rows]
            yield measure, rows, Evidence(*cells, *sides, edits, least_drop, headlines)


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
        means = [side.mean for side in grid.sides(key)]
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
        return not grid.sides(grade.key)[0].count.any(), not was_main

    return sorted(grades, key=rank), [each for each in every if each not in grades]
