"""Gets fresh trials from the harnesses, and accepts only those that were asked for."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, ExitStack
from functools import cached_property
from typing import Any

import numpy as np
from attrs import evolve

import evalkit
from evalkit import EvalkitError, RunData, counted
from evalkit_plugins.analysis.comparison.confirmation.cells import SideCells
from evalkit_plugins.analysis.comparison.confirmation.harness import Harness, Reruns
from evalkit_plugins.analysis.comparison.confirmation.rule import Round
from evalkit_plugins.analysis.comparison.inference.moments import Flags, Moments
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
    select case_id, system, measure, count(*), avg(value), var_pop(value)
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
        pairing = self._grid.pairing
        self._seen = {run.id for run in (*pairing.candidate.runs, *pairing.base.runs)}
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

    def __call__(self, wanted: Flags, trials: int) -> Round | None:
        cells, calls_before, sides = np.flatnonzero(wanted).tolist(), self.calls, []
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
                return None
        return Round(sides[0], sides[1] if len(sides) > 1 else None, self.calls - calls_before)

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
        fresh = list(_without_copies(runs, self._seen))
        if runs and not fresh:
            raise EvalkitError("it gave a copy of earlier results, which are not fresh trials")
        return fresh

    def _measure(
        self, runs: list[RunData], side: Side, known: SideCells, cells: list[int], trials: int
    ) -> Moments:
        size, rows = len(self._grid.case), {m.key: row for row, m in enumerate(self._measures)}
        fresh, cached = np.zeros((2, size))
        values = np.zeros((3, len(self._measures), len(runs), size))
        for number, data in enumerate(runs):
            with open_workspace([data]) as workspace:
                cells_of = known.locate(workspace, cells)
                for case, system, uncached, replayed, cost in workspace.rows(_DELIVERED):
                    fresh[cells_of(case, system)] += uncached or 0
                    cached[cells_of(case, system)] += replayed or 0
                    self.calls += uncached or 0
                    self.cost = self.cost if cost is None else (self.cost or 0) + cost
                for case, system, key, count, mean, variance in workspace.rows(_VALUES):
                    is_comparable = key in rows and mean <= self._limits[rows[key]]
                    if is_comparable and (key != SCORE or _has_the_same_score(data, side)):
                        mean *= self._measures[rows[key]].sign
                        for cell in cells_of(case, system):
                            values[:, rows[key], number, cell] = count, mean, variance
        if short := [cell for cell in cells if fresh[cell] < trials]:
            raise _too_few(known, short, trials, is_cached=bool(cached[short].any()))
        return Moments(*values).pooled()


def _without_copies(runs: list[RunData], seen: set[str]) -> Iterator[RunData]:
    """Where rows have ids, an eval already `seen`, on any side or in any round, is no new trial."""
    for data in runs:
        has_ids = any(
            batch["row_id"].null_count < batch.num_rows for batch in data.batches("results")
        )
        if not (has_ids and data.run.id in seen):
            yield data
        seen.add(data.run.id)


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


def _too_few(known: SideCells, cells: list[int], trials: int, *, is_cached: bool) -> EvalkitError:
    names = listed(list(dict.fromkeys(map(known.name_of, cells))), 3)
    why = "cached results do not count"
    if not is_cached:
        why = "results must name their case and system as the first run did"
    return EvalkitError(f"it did not give {counted(trials, 'fresh trial')} of {names}; {why}")


def _in_one_line(error: EvalkitError) -> str:
    """Without the temporary folder, which is gone by the time that anyone reads this."""
    if not error.location:
        return error.message
    return f"{str(error.location).rpartition('/')[2]}: {error.message}"
