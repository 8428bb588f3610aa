"""Joins a side's cases or systems before they are paired."""

from collections import defaultdict
from collections.abc import Callable, Collection, Hashable

import numpy as np
from attrs import evolve

from evalkit_plugins.analysis.comparison.arrays import renumbering
from evalkit_plugins.analysis.comparison.measures import COST, ERROR, LATENCY, PASSED, SCORE
from evalkit_plugins.analysis.comparison.sides.facts import case_facts
from evalkit_plugins.analysis.comparison.sides.side import ALL_SYSTEMS, Side, SideCase
from evalkit_plugins.analysis.comparison.trials import Trials, TrialsByMeasure, key_of
from evalkit_plugins.matching.cases import match_keys

_JOIN_CASES = """
    delete from {side}_cases where case_no not in (select new_no from renumbered);
    create or replace temp table {side}_members as
    select m.* replace (new_no as case_no) from {side}_members m join renumbered using (case_no)
"""


def ignore_vars(base: Side, candidate: Side, names: Collection[str]) -> tuple[Side, Side]:
    """Set both sides' `match_key` without these vars, and join the cases that become one."""
    if not names:
        return base, candidate
    runs = defaultdict(list)
    for side in base, candidate:
        for number, facts in case_facts(side).items():
            runs[side.name, side.cases[number].run_id].append(facts)
    found = match_keys(list(runs.values()), names)
    keys = defaultdict(dict, zip(runs, found.by_run, strict=True))

    def rekeyed(side: Side) -> Side:
        cases = {
            number: case._replace(match_key=keys[side.name, case.run_id].get(case.key, case.key))
            for number, case in side.cases.items()
        }
        side = evolve(side, cases=cases, undecidable=found.undecidable)
        return _joined(side, lambda case: (case.match_key, case.variant))

    return rekeyed(base), rekeyed(candidate)


def fold(side: Side) -> Side:
    """One trial for each key and all systems together, as supereval counts."""
    by_cell = side.trials[ERROR]
    errored = [side.cases[number].match_key for number in by_cell.case[by_cell.mean == 1]]
    side = _joined(side, lambda case: case.match_key)
    verdicts, scores, errors, costs, latencies = (
        side.trials[name].pooled(key_of(side.trials[name].case))
        for name in (PASSED, SCORE, ERROR, COST, LATENCY)
    )
    is_errored = (errors.mean > 0) & ~np.isin(errors.key, verdicts.key[verdicts.low == 0])
    verdicts, scores = (t[~np.isin(t.key, errors.key[is_errored])] for t in (verdicts, scores))
    folded = {
        PASSED: Trials.single(verdicts.key, verdicts.low),
        SCORE: Trials.single(scores.key, scores.low),
        ERROR: Trials.single(errors.key, is_errored.astype(float)),
        COST: Trials.single(costs.key, costs.count * costs.mean),
        LATENCY: Trials.single(latencies.key, latencies.mean),
    }
    trials = TrialsByMeasure(folded)
    return evolve(side, systems=[ALL_SYSTEMS], trials=trials, folded_errors=errored)


def _joined(side: Side, shared: Callable[[SideCase], Hashable]) -> Side:
    """Join the cases for which `shared` gives the same value, under the first one's number."""
    firsts: dict[Hashable, int] = {}
    numbers = {n: firsts.setdefault(shared(case), n) for n, case in side.cases.items()}
    if side.runs:
        side.workspace.put("renumbered", {"case_no": "bigint", "new_no": "bigint"}, numbers.items())
        side.workspace.rows(_JOIN_CASES.format(side=side.name))
    cases = {number: side.cases[number] for number in firsts.values()}
    return evolve(side, cases=cases, trials=side.trials.renumbered(renumbering(numbers)))
