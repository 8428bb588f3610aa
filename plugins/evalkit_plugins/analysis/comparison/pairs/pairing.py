"""Pairs the baseline's systems, cases and measures with those of the run."""

import re
from collections.abc import Collection, Hashable, Mapping

from attrs import evolve, frozen
from msgspec.structs import replace

from evalkit_plugins.analysis.comparison.arrays import renumbering
from evalkit_plugins.analysis.comparison.measures import SCORE
from evalkit_plugins.analysis.comparison.pairs.systems import named_pairs
from evalkit_plugins.analysis.comparison.policy import Policy
from evalkit_plugins.analysis.comparison.records import SystemPair
from evalkit_plugins.analysis.comparison.sides.alignment import align, align_figures
from evalkit_plugins.analysis.comparison.sides.facts import case_facts
from evalkit_plugins.analysis.comparison.sides.side import Side
from evalkit_plugins.analysis.workspace import Workspace
from evalkit_plugins.matching.case_pairs import CasePair, pair_cases
from evalkit_plugins.matching.edits import system_changes
from evalkit_plugins.matching.positions import GENERATED_NAME
from evalkit_plugins.matching.system_pairs import pair_systems

_TASKS = "select task, list(case_no) from candidate_cases where task is not null group by task"


@frozen(kw_only=True)
class Pairing:
    base: Side
    candidate: Side
    is_within_one_run: bool
    """Whether the sides are systems of the same run."""
    successors: dict[int, int]
    """The candidate's number for each of the base's cases that pair."""
    case_pairs: list[CasePair]
    """Both versions of each paired case. It is filled only if some may have been edited."""
    systems: dict[int, SystemPair]
    """The paired systems, by the candidate's number."""
    base_systems: dict[int, int]
    """The base's number for each paired system, by the candidate's."""

    @property
    def workspace(self) -> Workspace:
        return self.candidate.workspace

    def resolver_change(self) -> str | None:
        """A message, if different resolvers made the two sides' keys."""
        was, now = self.base.producer.resolver, self.candidate.producer.resolver
        if was is None:  # format 1 does not say, but each key has a basis
            sides = self.base.cases.values(), self.candidate.cases.values()
            old, new = (any(case.basis == "custom" for case in cases) for cases in sides)
            is_changed = bool(self.base.cases) and old != new
            return "the baseline was read with another resolver" if is_changed else None
        told = f"the baseline was read with `resolver={was!r}`, but the run with `resolver={now!r}`"
        return None if was == now else told


def pair(base: Side, candidate: Side, policy: Policy) -> Pairing:
    is_within_one_run = base.runs == candidate.runs and bool(policy.pairs)
    indexes = named_pairs(base.systems, candidate.systems, policy.pairs)
    if base.systems and not is_within_one_run:
        indexes = pair_systems(base.systems, candidate.systems, indexes)
    base_systems = {after: before for before, after in indexes}

    by_position = policy.pair_by_position or is_within_one_run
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
        facts = (case_facts(side).values() for side in (base, candidate))
        pairs = pair_cases(*facts, ignored_vars=policy.ignore_vars, by_position=by_position)
        successors = {was.number: now.number for was, now in pairs}
    return Pairing(
        base=_aligned_base(base, candidate, successors, base_systems),
        candidate=candidate,
        is_within_one_run=is_within_one_run,
        successors=successors,
        case_pairs=pairs,
        systems={after: _system_pair(base, before, candidate, after) for before, after in indexes},
        base_systems=base_systems,
    )


def _without_numbered_copies(base: Side, paired: Collection[int]) -> Side:
    """The base without the equal CSV rows that 0.1.0 numbered, which are trials of one case."""
    cases, firsts = dict(base.cases), dict[Hashable, int]()
    for number, case in base.cases.items():
        is_numbered = number not in paired and re.fullmatch(GENERATED_NAME, case.name)
        if is_numbered and firsts.setdefault((case.match_key, case.expected), number) != number:
            del cases[number]
    return evolve(base, cases=cases)


def _system_pair(base: Side, before: int, candidate: Side, after: int) -> SystemPair:
    old, new = base.systems[before], candidate.systems[after]
    # A baseline names an inline prompt by its digest, which is no change.
    has_same_text = new.prompt_name and not new.prompt and old.variant == new.variant
    is_unchanged = has_same_text and old.label == new.label and base.baseline
    found = SystemPair(new.name, new.name if is_unchanged else old.name, system_changes(old, new))
    if "prompt changed" in found.changes and base.stored_systems:
        first, second = base.stored_systems[before], candidate.stored_systems[after]
        has_templates = first.template and second.template
        texts = (s.template if has_templates else s.variant for s in (first, second))
        found.templates = next(texts) or "", next(texts) or ""
    return found


def _aligned_base(
    base: Side, candidate: Side, successors: Mapping[int, int], base_systems: Mapping[int, int]
) -> Side:
    """The base, with its measures and figures read as the candidate's were."""
    was, now = base.producer, candidate.producer
    paired = set(successors.values())
    tasks = [task for task, cases in base.workspace.rows(_TASKS) if not paired.isdisjoint(cases)]
    figures = dict(base.figures)
    for after, before in base_systems.items():
        old, new = base.figures.get(before, {}), candidate.figures.get(after, {})
        figures[before] = align_figures(old, was, new, now, tasks)
    if was.score_fields == now.score_fields:
        return evolve(base, figures=figures)
    predecessors = renumbering({after: before for before, after in successors.items()})
    trials = candidate.trials.renumbered(predecessors, renumbering(base_systems))
    if was.fields and now.fields:  # the direction of the old score stays with its field
        old_score = was.score_name or SCORE
        lower = [old_score if name == SCORE else name for name in was.lower_is_better]
        was = replace(was, lower_is_better=lower)
    trials = align(base.trials, was, trials, now, tasks)
    return evolve(base, producer=was, trials=trials, figures=figures)
