"""Pairs the baseline's systems and cases with those of the run."""

from collections.abc import Collection, Sequence

from attrs import frozen

from evalkit import EvalkitError, Run
from evalkit_plugins.analysis.comparison.pairs.cases import CasePairs, find_case_pairs
from evalkit_plugins.analysis.comparison.pairs.measures import aligned_base
from evalkit_plugins.analysis.comparison.policy import Policy
from evalkit_plugins.analysis.comparison.records import Reason, SystemPair
from evalkit_plugins.analysis.comparison.sides.side import Side
from evalkit_plugins.analysis.workspace import Workspace
from evalkit_plugins.matching.edits import system_changes
from evalkit_plugins.matching.system_pairs import pair_across, pair_systems
from evalkit_plugins.matching.systems import SystemFacts, label_of


@frozen(kw_only=True)
class Pairing:
    base: Side
    candidate: Side
    is_within_one_run: bool
    """Whether the sides are systems of the same run."""
    cases: CasePairs
    systems: dict[int, SystemPair]
    """By the candidate's number for each."""
    base_systems: dict[int, int]
    """The base's number for each of them."""
    added_systems: list[str]
    missing_systems: list[str]
    notes: list[Reason]

    @property
    def workspace(self) -> Workspace:
        return self.candidate.workspace

    def resolver_change(self) -> str | None:
        """Says so if different resolvers made the two sides' keys."""
        was, now = self.base.producer.resolver, self.candidate.producer.resolver
        if was is None:  # format 1 does not say, but each key has a basis
            sides = self.base.cases.values(), self.candidate.cases.values()
            old, new = (any(case.basis == "custom" for case in cases) for cases in sides)
            is_changed = bool(self.base.cases) and old != new
            return "the baseline was read with another resolver" if is_changed else None
        told = f"the baseline was read with `resolver={was!r}`, but the run with `resolver={now!r}`"
        return None if was == now else told


def pair(base: Side, candidate: Side, policy: Policy) -> Pairing:
    """Pair the two sides' systems, and then their cases."""
    is_within_one_run = base.runs == candidate.runs and bool(policy.pairs)
    indexes = _named_pairs(base.systems, candidate.systems, policy.pairs)
    added, missing, notes = [], [], []
    if is_within_one_run:
        notes = _left_out(candidate.systems, indexes, policy.pairs)
    elif base.systems:
        indexes = pair_systems(base.systems, candidate.systems, indexes)
        missing = _names_without(base.systems, {before for before, _ in indexes})
        added = _names_without(candidate.systems, {after for _, after in indexes})
    by_position = policy.pair_by_position or is_within_one_run
    cases = find_case_pairs(base, candidate, policy.ignore_vars, by_position=by_position)
    base_systems = {after: before for before, after in indexes}
    return Pairing(
        base=aligned_base(base, candidate, cases.successors, base_systems),
        candidate=candidate,
        is_within_one_run=is_within_one_run,
        cases=cases,
        systems={after: _system_pair(base, before, candidate, after) for before, after in indexes},
        base_systems=base_systems,
        added_systems=added,
        missing_systems=missing,
        notes=notes + cases.notes,
    )


def _left_out(
    systems: Sequence[SystemFacts], pairs: Sequence[tuple[int, int]], given: Sequence[str]
) -> list[Reason]:
    """The systems of a provider or a prompt that was named, which the other one lacks."""
    named = {name for text in given for halves in _halves(text) for name in halves}
    compared = {number for pair in pairs for number in pair}
    return [
        Reason("unpaired", "pass", f"{system.name} has no counterpart, and was not compared")
        for number, system in enumerate(systems)
        if number not in compared and named & {system.label, system.prompt_name}
    ]


def _names_without(systems: Sequence[SystemFacts], paired: Collection[int]) -> list[str]:
    return [system.name for number, system in enumerate(systems) if number not in paired]


def _system_pair(base: Side, before: int, candidate: Side, after: int) -> SystemPair:
    old, new = base.systems[before], candidate.systems[after]
    found = SystemPair(new.name, old.name, system_changes(old, new))
    if "prompt changed" in found.changes and base.stored_systems:
        first, second = base.stored_systems[before], candidate.stored_systems[after]
        has_templates = first.template and second.template
        texts = (s.template if has_templates else s.variant for s in (first, second))
        found.templates = next(texts) or "", next(texts) or ""
    return found


def _named_pairs(
    base: Sequence[SystemFacts], candidate: Sequence[SystemFacts], given: Sequence[str]
) -> list[tuple[int, int]]:
    """Each `OLD=NEW` names two systems, two providers or two prompts."""
    pairs = []
    for text in given:
        if not (found := _pairs_named(base, candidate, text)):
            old, new = (", ".join(repr(s.name) for s in side) for side in (base, candidate))
            raise EvalkitError(
                f"`pairs={[text]!r}` does not name a system on each side, "
                "or two providers with a prompt in common",
                hint=f"It takes OLD=NEW.\nOLD is one of: {old}\nNEW is one of: {new}",
            )
        pairs += [pair for pair in found if pair not in pairs]
    if len({after for _, after in pairs}) < len(pairs):
        raise EvalkitError("`pairs=...` names one of the run's systems in two pairs")
    return pairs


def _pairs_named(
    base: Sequence[SystemFacts], candidate: Sequence[SystemFacts], text: str
) -> list[tuple[int, int]]:
    befores, afters = ({s.name: n for n, s in enumerate(side)} for side in (base, candidate))
    for old, new in _halves(text):
        if old in befores and new in afters:
            return [(befores[old], afters[new])]
        if pairs := pair_across(base, candidate, old, new):
            return pairs
    return []


def _halves(text: str) -> list[tuple[str, str]]:
    """Names may hold `=` themselves, so each one is tried."""
    return [(text[:at], text[at + 1 :]) for at in range(1, len(text) - 1) if text[at] == "="]


def two_systems(run: Run) -> str:
    """The `OLD=NEW` pair for a run that has exactly two systems, or two providers."""
    names = [system.name for system in run.systems]
    for sides in (names, list(dict.fromkeys(map(label_of, run.systems)))):
        if len(sides) == 2:
            return "=".join(sides)
    raise EvalkitError(
        "name a second run, or two of this run's systems or providers with `pairs=['OLD=NEW']`",
        hint=f"Its systems are: {', '.join(map(repr, names))}",
    )


def missing_providers(providers: Sequence[str], candidate: Sequence[SystemFacts]) -> list[str]:
    """supereval's baseline only lists providers, so one counts as missing only if fewer ran."""
    if len({system.label for system in candidate}) >= len(set(providers)):
        return []
    present = {name for system in candidate for name in (system.label, system.provider)}
    return sorted(set(providers) - present)
