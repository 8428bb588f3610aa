"""Tells old results from fresh trials. Equal answers prove nothing, as models can repeat them."""

from datetime import UTC, datetime
from functools import cached_property

from evalkit_plugins.analysis.comparison.pairs.pairing import Pairing
from evalkit_plugins.analysis.comparison.sides.side import Side
from evalkit_plugins.analysis.workspace import Workspace
from evalkit_plugins.matching.runs import is_among

_TIMINGS = """
    select key, latency_ms, count(*) over (partition by latency_ms) = 1 and latency_ms > 50
    from results r join cases c on c.run_id = r.run_id and c.id = r.case_id
    where r.run_id in (select unnest($runs))
"""
"""The last column is true for a latency that neither chance nor made-up timings would repeat."""


class Seen:
    """The results that the gate has had so far: both sides' runs, and those of earlier rounds."""

    def __init__(self, pairing: Pairing) -> None:
        self._pairing = pairing
        self._runs = [*pairing.candidate.runs, *pairing.base.runs]
        self._ids = {*(run.id for run in self._runs), *pairing.base.run_ids}

    def why_stale(self, fresh: Workspace, side: Side, cases_asked: int) -> str | None:
        """Why the run in `fresh` holds no new trials of `side`, if that can be told."""
        run, [judged] = fresh.run(), self._pairing.candidate.runs
        [(has_row_ids,)] = fresh.rows("select count(row_id) > 0 from results")
        is_repeated = has_row_ids and run.id in self._ids
        self._ids.add(run.id)
        # A harness that repeats itself gives its own side's file again, but never the other's.
        other = self._pairing.candidate if side is self._pairing.base else self._pairing.base
        is_others = run.cases > cases_asked and is_among(run, other.run_ids, other.runs)
        if is_repeated or is_others:
            return "a copy of earlier results does not count"
        is_dated = "time" not in (*run.assumed, *judged.assumed)
        if is_dated and run.time < judged.time <= datetime.now(UTC):
            return "results that are dated before the run itself do not count"
        timings = [row[:2] for row in fresh.rows(_TIMINGS, {"runs": [run.id]})]
        is_replay = not has_row_ids and all(timing in self._timings for timing in timings)
        if is_replay and any(self._timings[timing] for timing in timings):
            return "results with the very latencies of earlier ones are cached, and do not count"
        return None

    @cached_property
    def _timings(self) -> dict[tuple[str, float | None], bool]:
        """The earlier latencies. Empty without base runs: one side cannot show that they vary."""
        runs = [run.id for run in self._runs] if self._pairing.base.runs else [""]
        rows = self._pairing.workspace.rows(_TIMINGS, {"runs": runs})
        return {(key, latency): is_telling for key, latency, is_telling in rows}
