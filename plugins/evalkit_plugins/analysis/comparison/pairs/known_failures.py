"""Which cases the known failures name, or their own metadata allows to fail."""

import re
from collections.abc import Collection, Iterable, Iterator

from evalkit import counted
from evalkit_plugins.analysis.comparison.pairs.pairing import Pairing
from evalkit_plugins.analysis.comparison.records import Reason
from evalkit_plugins.analysis.comparison.sides.facts import case_facts
from evalkit_plugins.analysis.comparison.sides.side import Side
from evalkit_plugins.matching.cases import CaseFacts
from evalkit_plugins.matching.positions import GENERATED_NAME, is_position
from evalkit_plugins.matching.wording import Wording

_ALLOWED = "select case_no from candidate_cases where (metadata ->> 'allow_failure') = 'true'"


def find_known_failures(pairing: Pairing, names: Collection[str]) -> tuple[list[int], list[Reason]]:
    """The numbers of the cases to mute, and notes. A name follows its case across an edit."""
    muted = {number for (number,) in pairing.workspace.rows(_ALLOWED)}
    notes = []
    if muted:
        message = f"not judged: {counted(len(muted), 'case')} marked `allow_failure` or flaky"
        notes.append(Reason("known-failure", "pass", message))
    for cases, note in _resolve(pairing, names):
        muted |= cases
        if note:
            notes.append(Reason("known-failure", "pass", f"the known failure {note}"))
    return sorted(muted), notes


def _resolve(pairing: Pairing, names: Collection[str]) -> Iterator[tuple[set[int], str | None]]:
    """For each known failure, the run's cases that it mutes, and what to say about it."""
    if not names:
        return
    base, candidate, successors = pairing.base, pairing.candidate, pairing.successors
    old, new = case_facts(base).values(), case_facts(candidate).values()
    was_named, is_named = _named(base, old, names), _named(candidate, new, names)
    keys = {case.key for case in new}
    for name in names:
        direct = is_named[name]
        earlier = was_named[name] if direct else was_named[name] | _with_input(name, old, keys)
        followed = {successors[number] for number in earlier if number in successors}
        if followed and direct and followed.isdisjoint(direct):
            yield set(), f"{name!r} is a different case in the baseline, so neither is excused"
        elif renamed := followed - direct:
            now = candidate.cases[min(renamed)]
            advice = f"name it {now.name!r} or {now.key} before the baseline is next written"
            yield direct | followed, f"{name!r} was edited; {advice}"
        elif direct:
            yield direct, None
        elif is_position(name):
            advice = "name a case by its description, its vars or its key, not by its position"
            yield set(), f"{name!r} matches no case; {advice}"
        else:
            yield set(), f"{name!r} matches no case"


def _named(side: Side, cases: Iterable[CaseFacts], names: Collection[str]) -> dict[str, set[int]]:
    found: dict[str, set[int]] = {name: set() for name in names}
    for case in cases:
        own = side.cases[case.number]
        known_as = {own.name, own.key, own.id} & found.keys()
        if case.basis == "prompt" and not case.description:  # it is called `test 3`
            known_as = {name for name in known_as if not is_position(name)}
        is_named_by_id = case.basis == "id" or case.producer_id == case.description
        if is_named_by_id and case.producer_id in found:
            known_as.add(case.producer_id)
        for name in known_as:
            if not re.fullmatch(GENERATED_NAME, name):
                found[name].add(case.number)
    return found


def _with_input(text: str, old: Iterable[CaseFacts], current_keys: set[str]) -> set[int]:
    """The baseline's cases whose input is `text`, found by sketch since it holds no inputs."""
    wording = Wording.of(text)
    return {
        case.number
        for case in old
        if case.key not in current_keys and not case.name and case.sketch
        if Wording.from_sketch(case.sketch) == wording
    }
