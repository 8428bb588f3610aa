"""The systems that the user names to be compared."""

from collections.abc import Sequence

from evalkit import EvalkitError, Run
from evalkit_plugins.matching.system_pairs import pair_across
from evalkit_plugins.matching.systems import SystemFacts, label_of


def named_pairs(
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
    """Every way to split a text at an `=`, since names may hold one themselves."""
    return [(text[:at], text[at + 1 :]) for at in range(1, len(text) - 1) if text[at] == "="]


def left_out(systems: Sequence[SystemFacts], given: Sequence[str]) -> list[str]:
    """The systems of a named provider or prompt that have no counterpart under the other name."""
    named = {name for text in given for halves in _halves(text) for name in halves}
    compared = {number for pair in named_pairs(systems, systems, given) for number in pair}
    others = (system for number, system in enumerate(systems) if number not in compared)
    return [system.name for system in others if named & {system.label, system.prompt_name}]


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
    """The providers of supereval's baseline that did not run. Empty unless fewer ran in all."""
    if len({system.label for system in candidate}) >= len(set(providers)):
        return []
    present = {name for system in candidate for name in (system.label, system.provider)}
    return sorted(set(providers) - present)
