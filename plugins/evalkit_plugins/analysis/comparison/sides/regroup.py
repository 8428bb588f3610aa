"""Joins a side's cases or systems before they are paired."""

from collections import defaultdict
from collections.abc import Collection

import numpy as np
from attrs import evolve

from evalkit_plugins.analysis.comparison.inference.moments import Ints
from evalkit_plugins.analysis.comparison.measures import COST, ERROR, LATENCY, PASSED, SCORE
from evalkit_plugins.analysis.comparison.sides.facts import case_facts
from evalkit_plugins.analysis.comparison.sides.side import ALL_SYSTEMS, Side
from evalkit_plugins.analysis.comparison.trials import Trials, TrialsByMeasure, key_of, lookup
from evalkit_plugins.matching.cases import StoredCase, match_keys

_KEYED_BY_VARS = "select case_no, run_id, var_digests from {side}_cases where basis = 'vars'"
_REKEY = """
    update {side}_cases c set match_key = k.match_key from rekeyed k
    where k.run_id is not distinct from c.run_id and k.key = c.key
"""
_JOIN_CASES = """
    create or replace temp table renumbered as
    select case_no, min(case_no) over (partition by {shared}) as new_no from {side}_cases;
    delete from {side}_cases where case_no not in (select new_no from renumbered);
    create or replace temp table {side}_members as
    select m.* replace (new_no as case_no) from {side}_members m join renumbered using (case_no);
    from renumbered
"""


def ignore_vars(base: Side, candidate: Side, names: Collection[str]) -> tuple[Side, Side]:
    """Set both sides' `match_key` without these vars, and join the cases that become one."""
    if not names:
        return base, candidate
    runs = defaultdict(list)
    for side in base, candidate:
        facts = {case.number: case for case in case_facts(side)}
        for number, run, digests in side.workspace.rows(_KEYED_BY_VARS.format(side=side.name)):
            case = facts[number]
            runs[side.name, run].append(StoredCase.from_columns(case.key, case.vars, digests))
    found = match_keys(list(runs.values()), names)

    def rekeyed(side: Side) -> Side:
        by_run = zip(runs, found.by_run, strict=True)
        rows = [
            (run, *k) for (name, run), keys in by_run if name == side.name for k in keys.items()
        ]
        side.workspace.put(
            "rekeyed", dict.fromkeys(("run_id", "key", "match_key"), "varchar"), rows
        )
        side.workspace.rows(_REKEY.format(side=side.name))
        trials = side.trials.renumbered(_join_cases(side, "match_key, variant"))
        return evolve(side, trials=trials, undecidable=found.undecidable)

    return rekeyed(base), rekeyed(candidate)


def fold(side: Side) -> Side:
    """One trial for each key and all systems together, as supereval counts."""
    numbers, by_cell = _join_cases(side, "match_key"), side.trials[ERROR]
    joined, errored = side.trials.renumbered(numbers), numbers[by_cell.case[by_cell.mean == 1]]
    verdicts, scores, errors, costs, latencies = (
        joined[name].pooled(key_of(joined[name].case))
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
    return evolve(
        side, systems=[ALL_SYSTEMS], trials=TrialsByMeasure(folded), folded_errors=errored.tolist()
    )


def _join_cases(side: Side, shared: str) -> Ints:
    """Make one case of those that share some columns, and give each one's new number."""
    numbers = dict(side.workspace.rows(_JOIN_CASES.format(side=side.name, shared=shared)))
    return lookup(numbers, side.case_limit)
