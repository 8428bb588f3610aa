"""Joins a side's cases or systems before they are paired."""

from collections import defaultdict
from collections.abc import Collection

import numpy as np
from attrs import evolve

from evalkit_plugins.analysis.comparison.measures import COST, ERROR, LATENCY, PASSED, SCORE
from evalkit_plugins.analysis.comparison.sides.facts import stored_cases
from evalkit_plugins.analysis.comparison.sides.side import ALL_SYSTEMS, Side
from evalkit_plugins.analysis.comparison.trials import Trials, TrialsByMeasure, key_of, lookup
from evalkit_plugins.matching.cases import match_keys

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


def ignore_vars(
    base: Side, candidate: Side, names: Collection[str]
) -> tuple[Side, Side, dict[str, str]]:
    """Set both sides' `match_key` without these vars, and join the cases that become one.

    Also gives the keys of the cases that the remaining vars cannot identify, each with the cause.
    """
    if not names:
        return base, candidate, {}
    runs = {
        (s.name, run): cases for s in (base, candidate) for run, cases in stored_cases(s).items()
    }
    found = match_keys(list(runs.values()), names)
    rows: defaultdict[str, list[tuple[str | None, str, str]]] = defaultdict(list)
    for (name, run), keys in zip(runs, found.by_run, strict=True):
        rows[name] += [(run, *pair) for pair in keys.items()]

    def rekeyed(side: Side) -> Side:
        if not rows[side.name]:
            return side
        columns = dict.fromkeys(("run_id", "key", "match_key"), "varchar")
        side.workspace.put("rekeyed", columns, rows[side.name])
        side.workspace.rows(_REKEY.format(side=side.name))
        return evolve(side, trials=_join_cases(side, "match_key, variant"))

    return rekeyed(base), rekeyed(candidate), found.undecidable


def fold(side: Side) -> Side:
    """One trial for each key and all systems together, as supereval counts."""
    joined = _join_cases(side, "match_key")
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
    return evolve(side, systems=[ALL_SYSTEMS], trials=TrialsByMeasure(folded))


def _join_cases(side: Side, shared: str) -> TrialsByMeasure:
    """Make one case of those that share some columns."""
    numbers = dict(side.workspace.rows(_JOIN_CASES.format(side=side.name, shared=shared)))
    return side.trials.renumbered(lookup(numbers, side.case_limit))
