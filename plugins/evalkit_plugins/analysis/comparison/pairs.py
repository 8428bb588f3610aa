"""Pairs the baseline's systems and cases with those of the run."""

import json
from collections import Counter
from collections.abc import Collection, Sequence

from evalkit import EvalkitError, digest
from evalkit_plugins.analysis.workspace import Workspace
from evalkit_plugins.matching.systems import SystemFacts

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
_CASES_TO_EXAMINE = 5000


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


def why_few_pair(workspace: Workspace, ignored: Collection[str]) -> str:
    sides = [unpaired(workspace, side, "basis, vars") for side in ("base", "candidate")]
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
