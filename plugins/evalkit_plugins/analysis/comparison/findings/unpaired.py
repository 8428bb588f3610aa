"""The cases and systems that were added, removed or edited, and why they may not have paired."""

from collections import Counter
from collections.abc import Collection, Iterable, Iterator
from typing import Any

import numpy as np

from evalkit import counted, digest
from evalkit_plugins.analysis.comparison.measures import ERROR
from evalkit_plugins.analysis.comparison.pairs.pairing import Pairing
from evalkit_plugins.analysis.comparison.pairs.systems import left_out
from evalkit_plugins.analysis.comparison.policy import Policy
from evalkit_plugins.analysis.comparison.records import CaseName, ComparisonData, Edit, Reason, gap
from evalkit_plugins.analysis.comparison.sides.facts import case_facts
from evalkit_plugins.analysis.comparison.sides.pool import RUNS_TO_FORGET, fullest, is_loss
from evalkit_plugins.analysis.comparison.sides.side import Side
from evalkit_plugins.analysis.comparison.trials import key_of
from evalkit_plugins.matching.case_pairs import CasePair
from evalkit_plugins.matching.edits import assertion_lines, changed_vars, describe_edit
from evalkit_plugins.rendering.display import listed

_CASES_TO_EXAMINE = 5000
_WITHOUT_ASSERTIONS = (
    "select distinct case_no from candidate_results where reason = 'No assertions'"
)
"""That is the reason that Promptfoo gives."""


def add_pairs(found: ComparisonData, pairing: Pairing, policy: Policy) -> None:
    base, candidate, successors = pairing.base, pairing.candidate, pairing.successors
    found.paired, found.systems = len(successors), list(pairing.systems.values())
    if pairing.is_within_one_run:
        for name in left_out(candidate.systems, policy.pairs):
            message = f"{name} has no counterpart, and was not compared"
            found.findings.append(Reason("unpaired", "pass", message))
    else:
        old, new = {*pairing.base_systems.values()}, pairing.base_systems
        found.missing_systems += [s.name for n, s in enumerate(base.systems) if n not in old]
        found.added_systems = [s.name for n, s in enumerate(candidate.systems) if n not in new]

    removed, retired = _unpaired(base, successors), _retired_keys(base)
    found.removed = [case for case in removed if case.key not in retired]
    found.added = _unpaired(candidate, set(successors.values()))
    found.edited = sorted(
        _edits(pairing, policy.ignore_vars),
        key=lambda edit: (not edit.changes[0].startswith("assertion"), edit.case, edit.key),
    )
    found.findings += _per_run_vars(pairing.case_pairs, policy.ignore_vars)
    if count := len(removed) - len(found.removed):
        message = f"this run and the baseline's newest run both lack {counted(count, 'older case')}"
        found.findings.append(Reason("retired", "pass", message))


def _unpaired(side: Side, paired: Collection[int]) -> list[CaseName]:
    names = sorted((case.name, case.key) for n, case in side.cases.items() if n not in paired)
    return [CaseName(name, key) for name, key in names]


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


def _edits(pairing: Pairing, ignored: Collection[str]) -> Iterator[Edit]:
    for old, new in pairing.case_pairs:
        # supereval's baseline does not say what the assertions were.
        known = old._replace(expected=new.expected) if pairing.base.is_folded else old
        if changes := describe_edit(known, new, ignored):
            was, now = pairing.base.cases[old.number], pairing.candidate.cases[new.number]
            yield Edit(now.name, now.key, was.name, was.key, changes)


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


def missing_cases(found: ComparisonData, pairing: Pairing, policy: Policy) -> Iterator[Reason]:
    removed, added, undecidable = found.removed, found.added, pairing.candidate.undecidable
    old, new = ([undecidable[c.key] for c in s if c.key in undecidable] for s in (removed, added))
    is_explained = False
    if (causes := max(old, new, key=len)) and removed and added:
        summary = f"{counted(len(causes), 'case')} cannot be paired"
        message = (
            f"{summary} with `ignore_vars={list(policy.ignore_vars)}`, because {causes[0]}; "
            "write the baseline or ingest the runs again from their files, with that option"
        )
        yield gap(policy, "unpaired", message, summary)
        is_explained = len(causes) >= len(removed)
    # Added cases make up for nothing, or a case that broke could be swapped for one that passes.
    is_only_unpaired = found.paired < len(removed) <= len(added)
    if removed and not is_only_unpaired:
        summary = f"{counted(len(removed), 'case')} went missing"
        message = f"{summary}; if that is intended, `accept` the run"
        if added:
            message += ". A rewritten case pairs if it keeps its id or description"
        yield gap(policy, "removed", message, summary)
    if found.paired < len(removed) and not is_explained:
        total = found.paired + len(removed)
        summary = f"only {found.paired:,} of the baseline's {total:,} cases pair with this run's"
        if not found.paired:
            summary = f"this run has none of the baseline's {counted(total, 'case')}"
        why = pairing.resolver_change() or _why_few_pair(pairing, policy.ignore_vars)
        yield gap(policy, "unpaired", f"{summary}: {why}", summary)


def missing_assertions(pairing: Pairing, policy: Policy) -> Iterator[Reason]:
    """A test without assertions passes whatever its output, as after a slip in the config."""
    emptied = {
        new.number
        for old, new in pairing.case_pairs
        if not new.expected and (old.assertions or assertion_lines(old.expected_json))
    }
    if emptied:  # some exports merely do not state the assertions
        emptied &= {number for (number,) in pairing.workspace.rows(_WITHOUT_ASSERTIONS)}
    names = [pairing.candidate.cases[number].name for number in sorted(emptied)]
    if names:
        summary = f"{counted(len(names), 'case')} lost every assertion"
        message = f"{summary}: {listed(names)}; if that is intended, `accept` the run"
        yield gap(policy, "missing-metrics", message, summary)


def _why_few_pair(pairing: Pairing, ignored: Collection[str]) -> str:
    numbers = set(pairing.successors), set(pairing.successors.values())
    sides = [
        [case for number, case in case_facts(side).items() if number not in paired]
        for side, paired in zip((pairing.base, pairing.candidate), numbers, strict=True)
    ]
    if any(case.basis == "position" for cases in sides for case in cases):
        return (
            "some are known only by their position; "
            "add `pair_by_position=True` if both runs have the same tests in the same order"
        )
    was, now = (sorted({case.task or "" for case in cases}) for cases in sides)
    if any(was) and any(now) and not set(was) & set(now):
        return (
            f"their task was {was[-1]!r} and is now {now[-1]!r}, and cases pair only within a task"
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
