"""Pairs the baseline's cases with those of the run, and says how they were edited."""

import re
from collections import Counter
from collections.abc import Collection, Hashable, Iterable, Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np
from attrs import evolve

from evalkit import counted, digest
from evalkit_plugins.analysis.comparison.measures import ERROR
from evalkit_plugins.analysis.comparison.records import CaseName, Edit, Reason
from evalkit_plugins.analysis.comparison.sides.facts import case_facts
from evalkit_plugins.analysis.comparison.sides.pool import RUNS_TO_FORGET, fullest, is_loss
from evalkit_plugins.analysis.comparison.sides.side import Side
from evalkit_plugins.analysis.comparison.trials import key_of
from evalkit_plugins.matching.case_pairs import CasePair, pair_cases
from evalkit_plugins.matching.edits import changed_vars, describe_edit
from evalkit_plugins.matching.positions import GENERATED_NAME

_CASES_TO_EXAMINE = 5000


class CasePairs(NamedTuple):
    successors: dict[int, int]
    """The candidate's number for each of the base's cases that pair."""
    added: list[CaseName]
    removed: list[CaseName]
    edited: list[Edit]
    notes: list[Reason]


def find_case_pairs(
    base: Side, candidate: Side, ignored: Collection[str], *, by_position: bool
) -> CasePairs:
    old, new = (
        {
            (case.match_key, case.variant, case.expected): number
            for number, case in side.cases.items()
            if by_position or case.basis != "position"
        }
        for side in (base, candidate)
    )
    successors = {number: new[unchanged] for unchanged, number in old.items() if unchanged in new}
    base, pairs = _without_numbered_copies(base, successors), []
    if len(successors) < min(len(base.cases), len(candidate.cases)):
        before, after = (case_facts(side).values() for side in (base, candidate))
        pairs = pair_cases(before, after, ignored_vars=ignored, by_position=by_position)
        successors = {was.number: now.number for was, now in pairs}

    added = _unpaired(candidate, set(successors.values()))
    removed, retired = _unpaired(base, successors), _retired_keys(base)
    edited = sorted(_edits(base, candidate, pairs, ignored), key=_assertions_first)
    notes = list(_per_run_vars(pairs, ignored))
    if count := sum(case.key in retired for case in removed):
        message = f"this run and the baseline's newest run both lack {counted(count, 'older case')}"
        notes.append(Reason("retired", "pass", message))
    return CasePairs(successors, added, [c for c in removed if c.key not in retired], edited, notes)


def _without_numbered_copies(base: Side, paired: Collection[int]) -> Side:
    """0.1.0 told equal rows of a CSV apart by their numbers. They are now trials of one case."""
    cases, firsts = dict(base.cases), dict[Hashable, int]()
    for number, case in base.cases.items():
        is_numbered = number not in paired and re.fullmatch(GENERATED_NAME, case.name)
        if is_numbered and firsts.setdefault((case.match_key, case.expected), number) != number:
            del cases[number]
    return evolve(base, cases=cases)


def _unpaired(side: Side, paired: Collection[int]) -> list[CaseName]:
    names = sorted((case.name, case.key) for n, case in side.cases.items() if n not in paired)
    return [CaseName(name, key) for name, key in names]


def _edits(
    base: Side, candidate: Side, pairs: list[CasePair], ignored: Collection[str]
) -> Iterator[Edit]:
    # supereval's baseline does not say what the assertions were.
    are_assertions_known = any(system.fingerprint for system in base.systems)
    for old, new in pairs:
        known = old if are_assertions_known else old._replace(expected=new.expected)
        if changes := describe_edit(known, new, ignored):
            was, now = base.cases[old.number], candidate.cases[new.number]
            yield Edit(now.name, now.key, was.name, was.key, changes)


def _assertions_first(edit: Edit) -> tuple[bool, str, str]:
    return not edit.changes[0].startswith("assertion"), edit.case, edit.key


def _per_run_vars(pairs: list[CasePair], ignored: Collection[str]) -> Iterator[Reason]:
    """Such cases still pair, but each night is another case to a baseline that pools nights."""
    examined = pairs[:_CASES_TO_EXAMINE]
    changes = Counter(name for old, new in examined for name in changed_vars(old, new, ignored))
    for name, count in changes.items():
        if count == len(examined) > 1:
            message = (
                f"the var {name!r} changed in all {counted(len(pairs), 'paired case')}; "
                f"if it changes with every run, add `ignore_vars={[name]!r}`"
            )
            yield Reason("per-run-var", "pass", message)


def why_few_pair(
    base: Side, candidate: Side, successors: Mapping[int, int], ignored: Collection[str]
) -> str:
    sides = [
        [case for number, case in case_facts(side).items() if number not in paired]
        for side, paired in ((base, set(successors)), (candidate, set(successors.values())))
    ]
    if any(case.basis == "position" for cases in sides for case in cases):
        return (
            "some are known only by their position; "
            "add `pair_by_position=True` if both runs have the same tests in the same order"
        )
    # In the order of their names, so that the few that are examined are likely to be the same.
    first = (sorted(cases, key=lambda case: case.name or "")[:_CASES_TO_EXAMINE] for cases in sides)
    old, new = ({case.key: case.variables() for case in cases}.values() for cases in first)
    would_pair = Counter[str]()
    for name in sorted({name for case in [*old, *new] for name in case}.difference(ignored))[:50]:
        before, after = (_still_unique(side, {name, *ignored}) for side in (old, new))
        would_pair[name] = len(before & after)
    for name, count in would_pair.most_common(1):
        if count:
            return f"the var {name!r} differs between the runs; add `ignore_vars={[name]!r}`"
    return "the runs may be of different suites, or their inputs may have changed"


def _still_unique(cases: Iterable[dict[str, Any]], ignored: Collection[str]) -> set[str]:
    """Digests of the cases that the other vars still identify."""
    remaining = ({name: case[name] for name in case if name not in ignored} for case in cases)
    uses = Counter(map(digest, filter(None, remaining)))
    return {kept for kept, count in uses.items() if count == 1}


def _retired_keys(base: Side) -> set[str]:
    """The cases that the baseline's newest run lacks by intent, and so a later run may lack too.

    A run that lacks many cases at once is taken to have lost a shard.
    """
    if len(base.run_names) < 2:
        return set()
    tried = base.trials[ERROR]
    tried = tried.pooled(key_of(tried.case, 0, tried.age))
    sizes = np.bincount(tried.age, minlength=RUNS_TO_FORGET)[:RUNS_TO_FORGET].tolist()
    oldest_needed = fullest(sizes) if is_loss(sizes[0], max(sizes)) else 0
    recent = tried.case[tried.age <= oldest_needed].tolist()
    needed = {base.cases[number].key for number in recent if number in base.cases}
    return {base.cases[n].key for n in tried.case.tolist() if n in base.cases} - needed
