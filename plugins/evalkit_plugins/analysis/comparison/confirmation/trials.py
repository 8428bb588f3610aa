"""Gets fresh trials from the harnesses, and accepts only those that were asked for."""

from collections import Counter, defaultdict
from contextlib import AbstractContextManager, ExitStack
from functools import cached_property
from typing import Any

from attrs import evolve

import evalkit
from evalkit import EvalkitError, Run, RunData, counted
from evalkit_plugins.analysis.comparison.confirmation.freshness import Seen
from evalkit_plugins.analysis.comparison.confirmation.harness import Harness, Reruns
from evalkit_plugins.analysis.comparison.confirmation.lookup import SideCells
from evalkit_plugins.analysis.comparison.confirmation.rounds import FreshValues
from evalkit_plugins.analysis.comparison.judgement import Judgement
from evalkit_plugins.analysis.comparison.measures import METRIC, PASSED, SCORE
from evalkit_plugins.analysis.comparison.sides.side import Side
from evalkit_plugins.analysis.workspace import open_workspace
from evalkit_plugins.analysis.workspace.references import as_options
from evalkit_plugins.rendering.display import listed

_DELIVERED = """
    select case_id, system, count_if(not cached), count_if(cached), sum(cost) filter (not cached)
    from results group by all
"""
_VALUES = f"""
    with trials as (from results where not cached and outcome <> 'error')
    select case_id, system, measure, avg(value), list(value)
    from (
        select case_id, system, 'passed' as measure, passed::double as value from trials
        union all select case_id, system, 'score', score from trials
        union all select case_id, system, '{METRIC}' || metric.name, metric.value
            from (select case_id, system, unnest(metrics) as metric from trials)
    )
    where abs(value) < 1e100 group by all
"""


class FreshTrials:
    """The `Draw` of a real comparison."""

    def __init__(self, judgement: Judgement, reruns: Reruns) -> None:
        self._grid, self._reruns = judgement.grid, reruns
        self._measures = {each.measure.key: each for each in judgement.judged}
        self._rounds = self._calls = 0
        self._seen = Seen(self._grid.pairing)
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

    def __call__(
        self, cells: list[int], trials: int, only_base: bool
    ) -> tuple[list[FreshValues], int]:
        sides, calls_before = [], self._calls
        self._rounds += 1
        wanted = [self._sides[-1]] if only_base else self._sides
        for title, harness, side, known in wanted:
            cases = known.request(cells)
            if self._reruns.progress:
                self._reruns.progress(
                    f"Re-run {self._rounds}: {counted(len(cases), 'case')} on {title}, "
                    f"{counted(trials, 'trial')} each ({counted(self._calls, 'call')} so far)"
                )
            try:
                with ExitStack() as stack:
                    runs = self._load(stack, harness(cases, trials))
                    sides.append(self._measure(runs, side, known, cells, trials))
            except EvalkitError as error:
                self.failure = f"the re-run of {title} failed: {_in_one_line(error)}"
                return [], self._calls - calls_before
        return sides, self._calls - calls_before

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
    ) -> FreshValues:
        fresh, found = Counter[int](), defaultdict[tuple[str, int], list[float]](list)
        why = "results must name their case and system as the first run did"
        for data in runs:
            with open_workspace([data]) as workspace:
                if stale := self._seen.why_stale(workspace, side, len(set(self._grid.case[cells]))):
                    why = stale
                    continue
                cells_of = known.locate(workspace, cells)
                for case, system, uncached, cached, cost in workspace.rows(_DELIVERED):
                    fresh.update(dict.fromkeys(cells_of(case, system), uncached or 0))
                    self._calls += uncached or 0
                    self.cost = self.cost if cost is None else (self.cost or 0) + cost
                    if cached and cells_of(case, system):
                        why = "cached results do not count"
                for case, system, key, mean, values in workspace.rows(_VALUES):
                    if self._is_comparable(key, mean, data.run):
                        sign = self._measures[key].measure.sign
                        for cell in cells_of(case, system):
                            found[key, cell] += [sign * value for value in values]
        if short := {known.name_of(cell): None for cell in cells if fresh[cell] < trials}:
            wanted = f"{counted(trials, 'fresh trial')} of {listed(list(short), 3)}"
            raise EvalkitError(f"it did not give {wanted}; {why}")
        return found

    def _is_comparable(self, key: str, mean: float, fresh: Run) -> bool:
        """Whether fresh values are of a judged measure, from its field and on its scale."""
        if key not in self._measures:
            return False
        # A share may have become a percentage. On a larger scale, one high trial proves nothing.
        if (ceiling := self._measures[key].ceiling).top == 1 and mean > ceiling.limit:
            return False
        # A missing score falls back to the verdict or to another field, which is not what fell.
        is_score = key == SCORE or (key == PASSED and "verdict" in fresh.assumed)
        wanted, given = self._grid.pairing.candidate.producer.score_name, fresh.fields.get(SCORE)
        if is_score and given == "":  # results in memory, none of which has a score
            return False
        if not (is_score and wanted and fresh.fields):
            return True
        return given == SCORE or f",{given}," in f",{wanted},"


def _in_one_line(error: EvalkitError) -> str:
    """The error without the temporary folder's path, which is gone before anyone reads it."""
    if not error.location:
        return error.message
    return f"{str(error.location).rpartition('/')[2]}: {error.message}"
