"""Pairs the baseline's cases with those of the run, and says how they were edited."""

from collections import Counter
from collections.abc import Collection, Iterable, Iterator
from typing import Any, NamedTuple

import numpy as np

from evalkit import counted, digest
from evalkit_plugins.analysis.comparison.measures import ERROR
from evalkit_plugins.analysis.comparison.records import CaseName, Edit, Reason
from evalkit_plugins.analysis.comparison.sides.facts import case_facts
from evalkit_plugins.analysis.comparison.sides.pool import RUNS_TO_FORGET, fullest, is_loss
from evalkit_plugins.analysis.comparison.sides.side import Side
from evalkit_plugins.analysis.comparison.trials import key_of
from evalkit_plugins.matching.case_pairs import pair_cases
from evalkit_plugins.matching.cases import CaseFacts
from evalkit_plugins.matching.edits import changed_vars, describe_edit
from evalkit_plugins.matching.positions import GENERATED_NAME

# Most cases are unchanged, and need not leave the database.
_UNCHANGED = """
    create or replace temp table case_pairs as
    select b.case_no as base_no, c.case_no
    from base_cases b join candidate_cases c using (match_key, variant)
    where ($by_position or 'position' not in (b.basis, c.basis))
        and b.expected is not distinct from c.expected
"""
# 0.1.0 kept two equal rows of a CSV apart by their numbers. They are now trials of one case.
_DROP_NUMBERED_COPIES = """
    delete from base_cases where case_no in (
        select case_no from base_cases
        where regexp_full_match(name, $numbered) and case_no not in (select base_no from case_pairs)
        qualify row_number() over (partition by match_key, expected order by variant) > 1
    )
"""
_UNPAIRED = """
    select {columns} from {side}_cases where case_no not in (select {number} from case_pairs)
    order by name, key
"""
_CASES_TO_EXAMINE = 5000


class CasePairs(NamedTuple):
    successors: dict[int, int]
    """The candidate's number for each of the base's cases that pair."""
    added: list[CaseName]
    removed: list[CaseName]
    edited: list[Edit]
    notes: list[Reason]


def fill_case_pairs(
    base: Side, candidate: Side, ignored: Collection[str], *, by_position: bool
) -> CasePairs:
    """Make the table `case_pairs`."""
    workspace = candidate.workspace
    workspace.rows(_UNCHANGED, {"by_position": by_position})
    workspace.rows(_DROP_NUMBERED_COPIES, {"numbered": GENERATED_NAME})
    pairs = []
    if _unpaired(base, "key") and _unpaired(candidate, "key"):
        pairs = pair_cases(
            case_facts(base), case_facts(candidate), ignored_vars=ignored, by_position=by_position
        )
        numbers = [(old.number, new.number) for old, new in pairs]
        workspace.put("case_pairs", {"base_no": "bigint", "case_no": "bigint"}, numbers)
    successors = dict(workspace.rows("select base_no, case_no from case_pairs"))
    added, removed = ([CaseName(*r) for r in _unpaired(s, "name, key")] for s in (candidate, base))
    edited = sorted(_edits(base, candidate, pairs, ignored), key=_assertions_first)
    notes, retired = list(_per_run_vars(pairs, ignored)), _retired_keys(base)
    if count := sum(case.key in retired for case in removed):
        message = f"this run and the baseline's newest run both lack {counted(count, 'older case')}"
        notes.append(Reason("retired", "pass", message))
    return CasePairs(successors, added, [c for c in removed if c.key not in retired], edited, notes)


def _edits(
    base: Side, candidate: Side, pairs: list[tuple[CaseFacts, CaseFacts]], ignored: Collection[str]
) -> Iterator[Edit]:
    old_names, new_names = (_names(side) if pairs else {} for side in (base, candidate))
    # supereval's baseline does not say what the assertions were.
    are_assertions_known = any(system.fingerprint for system in base.systems)
    for old, new in pairs:
        known = old if are_assertions_known else old._replace(expected=new.expected)
        if changes := describe_edit(known, new, ignored):
            yield Edit(*new_names[new.number], *old_names[old.number], changes)


def _names(side: Side) -> dict[int, tuple[str, str]]:
    rows = side.workspace.rows(f"select case_no, name, key from {side.name}_cases")
    return {number: (name, key) for number, name, key in rows}


def _assertions_first(edit: Edit) -> tuple[bool, str, str]:
    return not edit.changes[0].startswith("assertion"), edit.case, edit.key


def _per_run_vars(
    pairs: list[tuple[CaseFacts, CaseFacts]], ignored: Collection[str]
) -> Iterator[Reason]:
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


def _unpaired(side: Side, columns: str) -> list[tuple[Any, ...]]:
    number = "base_no" if side.name == "base" else "case_no"
    return side.workspace.rows(_UNPAIRED.format(side=side.name, number=number, columns=columns))


def why_few_pair(base: Side, candidate: Side, ignored: Collection[str]) -> str:
    sides = []
    for side in base, candidate:
        facts = {case.number: case for case in case_facts(side)}
        sides.append([facts[number] for (number,) in _unpaired(side, "case_no")])
    if any(case.basis == "position" for cases in sides for case in cases):
        return (
            "some are known only by their position; "
            "add `pair_by_position=True` if both runs have the same tests in the same order"
        )
    old, new = (
        {case.key: case.variables(()) for case in cases[:_CASES_TO_EXAMINE]}.values()
        for cases in sides
    )
    rescued = Counter[str]()
    for name in sorted({name for case in [*old, *new] for name in case}.difference(ignored))[:50]:
        before, after = (_told_apart(side, {name, *ignored}) for side in (old, new))
        rescued[name] = len(before & after)
    for name, count in rescued.most_common(1):
        if count:
            return f"the var {name!r} differs between the runs; add `ignore_vars={[name]!r}`"
    return "the runs may be of different suites, or their inputs may have changed"


def _told_apart(cases: Iterable[dict[str, Any]], ignored: Collection[str]) -> set[str]:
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
    is_recent = tried.age <= oldest_needed
    keys = dict(base.workspace.rows("select case_no, key from base_cases"))
    older, recent = (
        set(map(keys.get, tried.case[rows].tolist())) for rows in (~is_recent, is_recent)
    )
    return set(filter(None, older - recent))
