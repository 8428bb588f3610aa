"""Pairs the cases of a run with those of an earlier run, even if they were edited."""

from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Hashable, Iterable, Sequence

from evalkit import digest
from evalkit_plugins.matching.cases import CaseFacts, key_in_task, normal_text
from evalkit_plugins.matching.near_cases import near_pairs
from evalkit_plugins.matching.positions import is_position

CasePair = tuple[CaseFacts, CaseFacts]


class _Pairing:
    """The pairs so far, and the cases that are left on each side."""

    def __init__(self, old: Sequence[CaseFacts], new: Sequence[CaseFacts]) -> None:
        self._whole = old, new
        self.old, self.new = list(old), list(new)
        self.pairs: list[CasePair] = []

    def add(self, pairs: Sequence[CasePair]) -> None:
        self.pairs += pairs
        befores, afters = {old.number for old, _ in pairs}, {new.number for _, new in pairs}
        self.old = [case for case in self.old if case.number not in befores]
        self.new = [case for case in self.new if case.number not in afters]

    def pairs_by(self, trait: Callable[[CaseFacts], Hashable]) -> list[CasePair]:
        """Pairs of cases that share a value of `trait` with no other unpaired case."""
        groups: defaultdict[Hashable, tuple[list[CaseFacts], list[CaseFacts]]]
        groups = defaultdict(lambda: ([], []))
        for side, cases in enumerate((self.old, self.new)):
            for case in cases:
                if value := trait(case):
                    groups[value][side].append(case)
        return [(old[0], new[0]) for old, new in groups.values() if len(old) == len(new) == 1]

    def unique_by(self, trait: Callable[[CaseFacts], Hashable]) -> list[CasePair]:
        """Pairs of cases that share a value of `trait` with no other case at all."""
        old, new = (Counter(map(trait, side)) for side in self._whole)
        return [(a, b) for a, b in self.pairs_by(trait) if old[trait(a)] == new[trait(a)] == 1]


def pair_cases(
    old: Iterable[CaseFacts],
    new: Iterable[CaseFacts],
    *,
    ignored_vars: Collection[str] = (),
    by_position: bool = False,
) -> list[CasePair]:
    """Pair by key, then by description, then by similar input. The cases' order does not matter."""
    old, new = (sorted(side, key=lambda case: (case.key, case.variant)) for side in (old, new))
    if not any(case.task for case in old):  # a baseline of format 1 records no tasks
        new = [case._replace(task=None) if case.task else case for case in new]
    pairing = _Pairing(old, new)

    def key(case: CaseFacts) -> str | None:
        return case.key if by_position or case.basis != "position" else None

    def pair_by_key() -> None:
        pairing.add(pairing.pairs_by(lambda case: key(case) and (case.key, case.expected)))
        pairing.add(pairing.pairs_by(key))

    pairing.add(pairing.pairs_by(lambda case: key(case) and (case.key, case.variant)))
    ids_have_moved = _follow_inputs(pairing)
    if not ids_have_moved:
        pair_by_key()
    _pair_ids_with_inputs(pairing)
    if ignored_vars:  # a case with no other var is known by its description and assertions
        pairing.add(pairing.unique_by(lambda c: c.has_only(ignored_vars) and (c.task, c.variant)))

    def has_no_id(case: CaseFacts) -> bool:
        return case.basis != "id" or ids_have_moved

    if pairing.old and pairing.new:
        described = _with_same_description(pairing)
        pairing.add([(a, b) for a, b in described if has_no_id(a) or has_no_id(b)])
        unpaired_old = list(filter(has_no_id, pairing.old))
        unpaired_new = list(filter(has_no_id, pairing.new))
        pairing.add(near_pairs(unpaired_old, unpaired_new, old, new, ignored_vars))
    if ids_have_moved:  # then an id is the weakest evidence
        pair_by_key()
    return pairing.pairs


def _follow_inputs(pairing: _Pairing) -> bool:
    """Pair the cases that have the same input under different ids.

    Returns whether an id passed to another case, which means that the ids are only row numbers.
    """
    moved = pairing.pairs_by(lambda c: c.basis == "id" and c.variant and (c.task, c.variant))
    old_keys, new_keys = ({case.key for case in side} for side in (pairing.old, pairing.new))
    pairing.add(moved)
    return any(old.key in new_keys or new.key in old_keys for old, new in moved)


def _pair_ids_with_inputs(pairing: _Pairing) -> None:
    """Pair a case that one run identifies by id with one that the other identifies by input.

    The inputs are compared as digests, since that is all that a baseline has.
    """

    def as_variant(case: CaseFacts) -> Hashable:
        if case.basis == "id":
            variant: str | None = case.variant
        else:
            variant = case.input and digest(normal_text(case.input))
        return variant and (case.task, variant)

    def as_key(case: CaseFacts) -> Hashable:
        if case.basis == "id":
            return case.input and key_in_task(case.task, "input", normal_text(case.input))
        return case.key

    if {"id", "input"} <= {case.basis for case in (*pairing.old, *pairing.new)}:
        for trait in (as_variant, as_key):
            pairing.add([(a, b) for a, b in pairing.pairs_by(trait) if a.basis != b.basis])


def _with_same_description(pairing: _Pairing) -> list[CasePair]:
    have_names_moved = any(before.name != after.name for before, after in pairing.pairs)

    def is_evidence(before: CaseFacts, after: CaseFacts) -> bool:
        if not after.description:
            return False
        if is_position(after.description):
            return after.description == after.producer_id and not have_names_moved
        # A long name is cut short, but the variant covers the whole description.
        return not str(after.name).endswith("…") or before.variant == after.variant

    alike = pairing.unique_by(lambda case: case.name and (case.task, case.name))
    return [pair for pair in alike if is_evidence(*pair)]
