"""Gets fresh trials from the harnesses, and accepts only those that were asked for."""

from contextlib import AbstractContextManager, ExitStack
from functools import cached_property
from typing import Any

import numpy as np
from attrs import evolve

import evalkit
from evalkit import EvalkitError, RunData, counted
from evalkit_plugins.analysis.comparison.confirmation.freshness import Seen
from evalkit_plugins.analysis.comparison.confirmation.harness import Harness, Reruns
from evalkit_plugins.analysis.comparison.confirmation.lookup import SideCells
from evalkit_plugins.analysis.comparison.confirmation.rounds import Trials
from evalkit_plugins.analysis.comparison.inference.moments import Ints, Moments
from evalkit_plugins.analysis.comparison.judgement import Assessed, Judgement
from evalkit_plugins.analysis.comparison.measures import METRIC, SCORE
from evalkit_plugins.analysis.comparison.phrases import listed
from evalkit_plugins.analysis.comparison.sides.side import Side
from evalkit_plugins.analysis.workspace import open_workspace
from evalkit_plugins.analysis.workspace.references import as_options

_DELIVERED = """
    select case_id, system, count_if(not cached), count_if(cached), sum(cost) filter (not cached)
    from results group by all
"""
_VALUES = f"""
    with trials as (from results where not cached and outcome <> 'error')
    select case_id, system, measure, count(*), avg(value), var_pop(value), min(value), max(value)
    from (
        select case_id, system, 'passed' as measure, passed::double as value from trials
        union all select case_id, system, 'score', score from trials
        union all select case_id, system, '{METRIC}' || metric.name, metric.value
            from (select case_id, system, unnest(metrics) as metric from trials)
    )
    where abs(value) < 1e100 group by all
"""


class FreshTrials:
    """The `Draw` of a real comparison. Once a harness has failed, it makes no more rounds."""

    def __init__(self, judgement: Judgement, reruns: Reruns) -> None:
        self._grid, self._reruns = judgement.grid, reruns
        self._measures = [each.measure for each in judgement.judged]
        self._limits = [_largest_value(each) for each in judgement.judged]
        self._rounds = 0
        self._seen = Seen(self._grid.pairing)
        self.calls = 0
        self.cost: float | None = None
        self.failure: str | None = None

    @cached_property
    def _sides(self) -> list[tuple[str, Harness, Side, SideCells]]:
        pairing = self._grid.pairing
        given = (
            ("this change", self._reruns.rerun, pairing.candidate),
            ("the base", self._reruns.rerun_base, pairing.base),
        )
        return [
            (title, harness, side, SideCells(self._grid, side))
            for title, harness, side in given
            if harness is not None
        ]

    def __call__(self, wanted: Ints, trials: int) -> list[Trials]:
        cells, sides = wanted.tolist(), []
        self._rounds += 1
        for title, harness, side, known in self._sides:
            cases = known.request(cells)
            if self._reruns.progress:
                self._reruns.progress(
                    f"Re-run {self._rounds}: {counted(len(cases), 'case')} on {title}, "
                    f"{counted(trials, 'trial')} each ({counted(self.calls, 'call')} so far)"
                )
            try:
                with ExitStack() as stack:
                    runs = self._load(stack, harness(cases, trials))
                    sides.append(self._measure(runs, side, known, cells, trials))
            except EvalkitError as error:
                self.failure = f"the re-run of {title} failed: {_in_one_line(error)}"
                return []
        return sides

    def _load(self, stack: ExitStack, results: Any) -> list[RunData]:
        if isinstance(results, AbstractContextManager):
            results = stack.enter_context(results)
        if results is None or (isinstance(results, list) and not results):
            raise EvalkitError("it gave no results")
        runs = [results] if isinstance(results, RunData) else results
        if not (isinstance(runs, list) and all(isinstance(run, RunData) for run in runs)):
            # Merging would take two files with equal trials for copies of one shard.
            options = evolve(as_options(self._reruns.options), merge=False)
            runs = stack.enter_context(evalkit.load(results, options, plugins=self._reruns.plugins))
        return runs

    def _measure(
        self, runs: list[RunData], side: Side, known: SideCells, cells: list[int], trials: int
    ) -> Trials:
        size, rows = len(self._grid.case), {m.key: row for row, m in enumerate(self._measures)}
        fresh, cached = np.zeros((2, size))
        values = np.zeros((3, len(rows), len(runs), size))
        best, calls_before, why_stale = np.full((len(rows), size), -np.inf), self.calls, None
        for number, data in enumerate(runs):
            with open_workspace([data]) as workspace:
                if why := self._seen.why_stale(workspace, side, len(set(self._grid.case[cells]))):
                    why_stale = why
                    continue
                cells_of = known.locate(workspace, cells)
                for case, system, uncached, replayed, cost in workspace.rows(_DELIVERED):
                    fresh[cells_of(case, system)] += uncached or 0
                    cached[cells_of(case, system)] += replayed or 0
                    self.calls += uncached or 0
                    self.cost = self.cost if cost is None else (self.cost or 0) + cost
                for case, system, key, count, mean, variance, *extremes in workspace.rows(_VALUES):
                    is_comparable = key in rows and mean <= self._limits[rows[key]]
                    if is_comparable and (key != SCORE or _has_the_same_score(data, side)):
                        row, sign = rows[key], self._measures[rows[key]].sign
                        for cell in cells_of(case, system):
                            values[:, row, number, cell] = count, mean * sign, variance
                            best[row, cell] = max(best[row, cell], *(sign * x for x in extremes))
        if short := [cell for cell in cells if fresh[cell] < trials]:
            why = why_stale or "results must name their case and system as the first run did"
            if cached[short].any():
                why = "cached results do not count"
            names = listed(list(dict.fromkeys(map(known.name_of, short))), 3)
            raise EvalkitError(
                f"it did not give {counted(trials, 'fresh trial')} of {names}; {why}"
            )
        return Trials(Moments(*values).pooled(), best, self.calls - calls_before)


def _has_the_same_score(fresh: RunData, side: Side) -> bool:
    """A missing score falls back to the verdict or to another field, which is not what fell."""
    if not (fresh.run.fields and side.producer.score_name):
        return True
    first = {run.fields[SCORE] for run in side.runs if SCORE in run.fields}
    field = fresh.run.fields.get(SCORE)
    return field is not None and (not first or field in {SCORE, *first})


def _largest_value(measure: Assessed) -> float:
    """Shares that come back as percentages, or as marks out of ten, would clear any suspect."""
    evidence = measure.assessment.evidence
    sides = (measure.in_own_units(side.mean) for side in (evidence.history, evidence.current))
    are_shares = all(side.min() >= 0 and side.max() <= 1 for side in sides)
    return 2 if are_shares and measure.measure.better == "higher" else np.inf


def _in_one_line(error: EvalkitError) -> str:
    """Without the temporary folder, which is gone by the time that anyone reads this."""
    if not error.location:
        return error.message
    return f"{str(error.location).rpartition('/')[2]}: {error.message}"
