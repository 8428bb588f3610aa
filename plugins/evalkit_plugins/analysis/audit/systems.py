"""Which systems of several runs are one system, run again."""

from collections import defaultdict
from collections.abc import Sequence

from attrs import define

from evalkit import Run, RunSystem
from evalkit_plugins.identity.systems import label_of


@define
class JoinedSystem:
    name: str
    facts: RunSystem
    members: dict[str, str]
    """Its name in each run, by the run's id."""


def join_systems(runs: Sequence[Run]) -> list[JoinedSystem]:
    """In the order of their names. What one run keeps apart stays apart."""
    namesakes: defaultdict[str, list[JoinedSystem]] = defaultdict(list)
    # Runs that describe their systems go first, so that vaguer ones have something to match.
    for run in sorted(runs, key=lambda run: (sum(map(_unknowns, run.systems)), run.time, run.id)):
        for system in run.systems:
            known = namesakes[label_of(system)]
            free = [j for j in known if run.id not in j.members and _may_be(j.facts, system)]
            if free:
                closest = min(free, key=lambda joined: _distance(joined.facts, system))
                closest.members[run.id] = system.name
            else:
                known.append(JoinedSystem(system.name, system, {run.id: system.name}))
    systems = [joined for known in namesakes.values() for joined in known]
    _number_namesakes(systems)
    return sorted(systems, key=lambda joined: joined.name)


def _unknowns(system: RunSystem) -> int:
    return (system.template is None) + (system.config is None)


def _may_be(one: RunSystem, other: RunSystem) -> bool:
    """A source that omits the config or the prompt gives the same system another fingerprint."""
    if one.fingerprint == other.fingerprint:
        return True
    facts = (one.template, other.template), (one.config, other.config)
    return (
        (one.provider, one.variant) == (other.provider, other.variant)
        and all(mine == theirs or None in (mine, theirs) for mine, theirs in facts)
        and any(mine != theirs for mine, theirs in facts)
    )


def _distance(one: RunSystem, other: RunSystem) -> tuple[bool, ...]:
    is_rival = one.config is not None and other.config is not None
    return (
        is_rival and one.fingerprint != other.fingerprint,
        one.variant != other.variant,
        one.name != other.name,
    )


def _number_namesakes(systems: Sequence[JoinedSystem]) -> None:
    given, taken = {joined.name for joined in systems}, set[str]()
    for joined in systems:
        number = 1
        while joined.name in taken or (number > 1 and joined.name in given):
            number += 1
            joined.name = f"{joined.facts.name} #{number}"
        taken.add(joined.name)
