"""Pairs the baseline's systems and cases with those of the run."""

import json
from collections import Counter
from collections.abc import Collection, Sequence

from attrs import frozen

from evalkit import EvalkitError, digest
from evalkit_plugins.analysis.comparison.evidence import Side
from evalkit_plugins.analysis.comparison.policy import Policy
from evalkit_plugins.analysis.comparison.records import CaseName, SystemPair
from evalkit_plugins.analysis.workspace import Workspace
from evalkit_plugins.matching.systems import SystemFacts, pair_systems

# Each round pairs the cases that are left and alone under its mark, on both sides.
_PAIR_CASES = """
    insert into case_pairs
    with base as (
        select match_key, {mark} as mark, min(case_no) as base_no from base_cases
        where {eligible} and case_no not in (select base_no from case_pairs)
        group by all having count(*) = 1
    ), candidate as (
        select match_key, {mark} as mark, min(case_no) as case_no from candidate_cases
        where {eligible} and case_no not in (select case_no from case_pairs)
        group by all having count(*) = 1
    )
    select base_no, case_no from base join candidate using (match_key, mark)
"""
_UNPAIRED = """
    select {columns} from {side}_cases where case_no not in (select {number} from case_pairs)
    order by name, key
"""
_EDITED = """
    select c.name, c.key from case_pairs p
    join base_cases b on b.case_no = p.base_no join candidate_cases c on c.case_no = p.case_no
    where b.expected <> c.expected
        or (c.basis = 'id' and b.variant <> c.variant and '' not in (b.variant, c.variant))
    order by all
"""
_CASES_TO_EXAMINE = 5000


@frozen(kw_only=True)
class Pairing:
    """The owner of the tables `case_pairs`, `system_pairs` and `judged_systems`."""

    base: Side
    candidate: Side
    is_within_one_run: bool
    """Whether the sides are systems of the same run."""
    systems: dict[int, SystemPair]
    """By the candidate's number for each."""
    added_systems: list[str]
    missing_systems: list[str]
    paired: int
    added: list[CaseName]
    removed: list[CaseName]
    edited: list[CaseName]

    @property
    def workspace(self) -> Workspace:
        return self.candidate.workspace


def pair(base: Side, candidate: Side, policy: Policy) -> Pairing:
    """Pair the two sides' systems, and then their cases."""
    workspace = candidate.workspace
    is_within_one_run = base.runs == candidate.runs and bool(policy.pairs)
    indexes = named_pairs(base.systems, candidate.systems, policy.pairs)
    added, missing = [], []
    if is_within_one_run:
        judged = [after for _, after in indexes]
    else:
        indexes = pair_systems(base.systems, candidate.systems, indexes)
        judged = list(range(len(candidate.systems)))
        missing = _names_without(base.systems, {before for before, _ in indexes})
        if base.systems:
            added = _names_without(candidate.systems, {after for _, after in indexes})
    workspace.put("system_pairs", {"base_no": "integer", "system_no": "integer"}, indexes)
    workspace.put("judged_systems", {"system_no": "integer"}, [(number,) for number in judged])

    paired = pair_cases(workspace, by_position=policy.pair_by_position or is_within_one_run)
    return Pairing(
        base=base,
        candidate=candidate,
        is_within_one_run=is_within_one_run,
        systems={after: _system_pair(base, before, candidate, after) for before, after in indexes},
        added_systems=added,
        missing_systems=missing,
        paired=paired,
        added=[CaseName(*row) for row in unpaired(workspace, "candidate", "name, key")],
        removed=[CaseName(*row) for row in unpaired(workspace, "base", "name, key")],
        edited=[CaseName(*row) for row in workspace.rows(_EDITED)],
    )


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


def named_pairs(
    base: Sequence[SystemFacts], candidate: Sequence[SystemFacts], given: Sequence[str]
) -> list[tuple[int, int]]:
    """Names may hold `=` themselves, so each pair is looked up whole."""
    known = {
        f"{old.name}={new.name}": (before, after)
        for before, old in enumerate(base if given else ())
        for after, new in enumerate(candidate)
    }
    for text in given:
        if text not in known:
            old, new = (", ".join(repr(s.name) for s in side) for side in (base, candidate))
            raise EvalkitError(
                f"`pairs={[text]!r}` does not name a system on each side",
                hint=f"It takes OLD=NEW.\nOLD is one of: {old}\nNEW is one of: {new}",
            )
    pairs = [known[text] for text in dict.fromkeys(given)]
    if len({after for _, after in pairs}) < len(pairs):
        raise EvalkitError("`pairs=...` names one of the run's systems in two pairs")
    return pairs


def missing_providers(providers: Sequence[str], candidate: Sequence[SystemFacts]) -> list[str]:
    """supereval's baseline only lists providers, so one counts as missing only if fewer ran."""
    if len({system.label for system in candidate}) >= len(set(providers)):
        return []
    present = {name for system in candidate for name in (system.label, system.provider)}
    return sorted(set(providers) - present)


def system_changes(old: SystemFacts, new: SystemFacts) -> list[str]:
    """Only what both sides know can have changed."""
    changes = []
    if old.provider and new.provider and old.provider != new.provider:
        changes.append(f"provider: {old.provider} → {new.provider}")
    if (
        old.template != new.template
        if old.template and new.template
        else old.variant != new.variant
    ):
        changes.append("prompt changed")
    if old.config is not None and new.config is not None:
        for name in sorted(old.config.keys() | new.config.keys()):
            before, after = (side.get(name, "unset") for side in (old.config, new.config))
            if before != after:
                is_hidden = "digest:" in f"{before}{after}"
                changes.append(f"{name} changed" if is_hidden else f"{name}: {before} → {after}")
    return changes


def pair_cases(workspace: Workspace, *, by_position: bool) -> int:
    """Fill `case_pairs`: by key, and namesakes by their variant, then by their assertions."""
    workspace.put("case_pairs", {"base_no": "bigint", "case_no": "bigint"}, [])
    eligible = "true" if by_position else "basis <> 'position'"
    [(most,)] = workspace.rows("select count(*) from base_cases")
    paired = 0
    for mark in ("''", "variant", "expected", "''"):
        if paired < most:
            paired += workspace.rows(_PAIR_CASES.format(mark=mark, eligible=eligible))[0][0]
    return paired


def unpaired(workspace: Workspace, side: str, columns: str) -> list[tuple[str, ...]]:
    number = "base_no" if side == "base" else "case_no"
    return workspace.rows(_UNPAIRED.format(side=side, number=number, columns=columns))


def why_few_pair(pairing: Pairing, ignored: Collection[str]) -> str:
    sides = [unpaired(pairing.workspace, side, "basis, vars") for side in ("base", "candidate")]
    if any(basis == "position" for side in sides for basis, _ in side):
        return (
            "some are known only by their position; "
            "add `pair_by_position=True` if both runs have the same tests in the same order"
        )
    old, new = ([json.loads(v) for _, v in side[:_CASES_TO_EXAMINE] if v] for side in sides)
    old, new = ([{n: v[n] for n in v if n not in ignored} for v in side] for side in (old, new))
    rescued = Counter[str]()
    for name in sorted({name for variables in old + new for name in variables})[:50]:
        before, after = (
            {digest(kept) for v in side if (kept := {n: x for n, x in v.items() if n != name})}
            for side in (old, new)
        )
        rescued[name] = len(before & after)
    for name, count in rescued.most_common(1):
        if count:
            return f"the var {name!r} differs between the runs; add `ignore_vars={[name]!r}`"
    return "the runs may be of different suites, or their inputs may have changed"
