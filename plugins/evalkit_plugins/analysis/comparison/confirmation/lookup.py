"""A comparison's cells as one side knows them, and finding them again among fresh results."""

from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterable, Sequence
from typing import Any

from evalkit import MASK, Run
from evalkit_plugins.analysis.cases import read_cases
from evalkit_plugins.analysis.comparison.confirmation.harness import RerunCase
from evalkit_plugins.analysis.comparison.pairs.grid import Grid
from evalkit_plugins.analysis.comparison.sides.facts import case_facts
from evalkit_plugins.analysis.comparison.sides.side import Side
from evalkit_plugins.analysis.workspace import Workspace
from evalkit_plugins.matching.cases import CaseFacts, canonical_json
from evalkit_plugins.matching.excerpts import is_excerpt
from evalkit_plugins.matching.system_pairs import pair_systems
from evalkit_plugins.matching.systems import SystemFacts, facts_of

_TRAITS: tuple[Callable[[CaseFacts], Hashable], ...] = (
    # A position means nothing in a run of only some cases. No looser likeness counts, such as an
    # edit's, since the results of another case must not clear a suspect.
    lambda case: case.basis != "position" and (case.key, case.variant),
    lambda case: case.basis != "position" and case.key,
    lambda case: case.producer_id and (case.task, case.producer_id),
    lambda case: case.input and MASK not in case.input and (case.task, case.input),
    # The key of a `file://` var depends on the other files of the run.
    lambda case: case.basis == "vars" and (case.vars, case.expected, case.description),
    lambda case: case.basis == "vars" and case.vars,
)


class SideCells:
    def __init__(self, grid: Grid, side: Side) -> None:
        self._side = side
        is_base = side.name == "base"
        cases, systems = (grid.base_case, grid.base_system) if is_base else (grid.case, grid.system)
        # For each cell that this side has, its own numbers for the case and the system.
        places = enumerate(zip(cases.tolist(), systems.tolist(), strict=True))
        self._places = {cell: place for cell, place in places if min(place) >= 0}
        self._labels, self._cases = dict(side.cases), case_facts(side)
        self._systems = side.systems
        if side.is_folded:
            self._systems = list(map(facts_of, grid.pairing.candidate.runs[0].systems))
        if not side.runs:
            self._fill_in(grid)

    def _fill_in(self, grid: Grid) -> None:
        """A baseline file lacks inputs, and some ids and names. Unedited cases take the run's."""
        current, names = case_facts(grid.pairing.candidate), grid.pairing.candidate.cases
        for cell, (number, _) in self._places.items():
            old, new = self._cases[number], current[grid.case[cell]]
            if old.key == new.key:
                old = old._replace(producer_id=new.producer_id, input=new.input)
                name = old.name or names[new.number].name
                self._labels[number] = self._labels[number]._replace(name=name)
            elif old.basis == "id":
                old = old._replace(producer_id=old.producer_id or old.name)
            self._cases[number] = old

    def name_of(self, cell: int) -> str:
        case, _ = self._places[cell]
        return self._labels[case].name

    def request(self, cells: Iterable[int]) -> list[RerunCase]:
        systems = defaultdict(list)
        for case, system in sorted({self._places[cell] for cell in cells}):
            systems[case].append(self._systems[system].name)
        return [
            RerunCase(
                key=self._labels[number].key,
                producer_id=self._cases[number].producer_id,
                name=self._labels[number].name,
                input=self._cases[number].input,
                vars=_whole_vars(self._cases[number]),
                systems=names,
            )
            for number, names in systems.items()
        ]

    def locate(self, fresh: Workspace, cells: Iterable[int]) -> Callable[[str, str], list[int]]:
        """A function from a fresh result's case id and system to the matching `cells`."""
        by_place = defaultdict(list)
        for cell in cells:
            by_place[self._places[cell]].append(cell)
        facts = read_cases(fresh, fresh.run().id)
        found = self._find_cases(list(map(_with_digests, facts)))
        cases = {facts[number].id: own for number, own in found.items()}
        systems = self._find_systems(fresh.run())
        return lambda case, system: by_place[cases.get(case, -1), systems.get(system, -1)]

    def _find_cases(self, fresh: Sequence[CaseFacts]) -> dict[int, int]:
        """This side's number for each fresh case that it certainly has."""
        found: dict[int, int] = {}
        cases = list(map(_with_digests, self._cases.values()))
        for trait in _TRAITS:
            counts = Counter(map(trait, cases))
            known = {trait(case): case for case in cases}
            taken = set(found.values())
            for case in fresh:
                value = trait(case)
                own = known[value] if value and counts[value] == 1 else None
                if own and own.number not in taken and not _has_other_input(own, case):
                    found.setdefault(case.number, own.number)
        return found

    def _find_systems(self, fresh: Run) -> dict[str, int]:
        """This side's number for each fresh system that it has, by the fresh system's name."""
        systems = list(map(facts_of, fresh.systems))
        is_unnamed = any("system" in run.assumed for run in (fresh, *self._side.runs))
        if is_unnamed and len(systems) == len(self._systems) == 1:
            return {systems[0].name: 0}
        return {
            systems[new].name: old
            for old, new in pair_systems(self._systems, systems, [])
            if _is_same(self._systems[old], systems[new])
        }


def _whole_vars(case: CaseFacts) -> dict[str, Any]:
    """The vars that are not excerpts. An excerpt would fail on the base, and clear the suspect."""
    return {name: value for name, value in case.variables().items() if not is_excerpt(value)}


def _with_digests(case: CaseFacts) -> CaseFacts:
    """The case with digests for its masked vars, so that a trial on the mask itself is no match."""
    return case._replace(vars=canonical_json(case.variables() | case.digests()))


def _has_other_input(one: CaseFacts, other: CaseFacts) -> bool:
    """Whether their inputs differ, as when an id is a row number and the fresh run is shorter."""
    pairs = (one.input, other.input), (one.variables(), other.variables())
    return one.key != other.key and any(a and b and a != b for a, b in pairs)


def _is_same(old: SystemFacts, new: SystemFacts) -> bool:
    """Whether they are one system, perhaps renamed. Pairing would also accept a replacement."""
    return old.name == new.name or (old.label, old.variant) == (new.label, new.variant)
