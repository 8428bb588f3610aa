"""The rules of case identity that need the whole run."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import reduce
from itertools import chain
from operator import or_

from evalkit import MASK, CaseId, Draft, Notice, digest
from evalkit_plugins.identity.conflicts import settle_named_cases, warn_of_extra_rows
from evalkit_plugins.identity.keys import BEFORE_SETTINGS, UNSETTLED, without_runtime_vars
from evalkit_plugins.identity.look_alikes import join_look_alikes
from evalkit_plugins.matching.cases import canonical_json, key_of
from evalkit_plugins.matching.file_vars import FileNames


def settle_cases(draft: Draft) -> Sequence[CaseId]:
    ids = [sighting.id for sighting in draft.sightings]
    _drop_shared_settings(ids)
    join_look_alikes(draft, ids)
    settle_named_cases(draft, ids)
    warn_of_extra_rows(draft, ids)
    if tests := _tests_to_settle(draft, ids):
        _settle_tests(draft, tests, ids)
    return ids


def _drop_shared_settings(ids: list[CaseId]) -> None:
    """Keep settings in a variant only if nothing else tells tests apart, so edits keep the id."""
    if not any(BEFORE_SETTINGS in case.variant for case in ids):
        return
    plain = [case._replace(variant=case.variant.partition(BEFORE_SETTINGS)[0]) for case in ids]
    kinds = Counter(without for without, _ in set(zip(plain, ids, strict=True)))
    for number, (without, case) in enumerate(zip(plain, ids, strict=True)):
        is_needed = kinds[without] > 1 and case != without
        ids[number] = case._replace(variant=digest(case.variant)) if is_needed else without


def _tests_to_settle(draft: Draft, ids: list[CaseId]) -> dict[int, int]:
    """The sightings whose ids may be wrong, each with the first sighting of its test."""
    firsts: dict[tuple[int, int], int] = {}
    split: dict[int, list[int]] = {}
    tests = {}
    for number, (identity, source, test) in enumerate(draft.sightings):
        if identity.basis == UNSETTLED or (identity.basis == "vars" and draft.runtime_vars):
            tests[number] = number
        if test is not None:
            first = firsts.setdefault((source, test), number)
            if first != number:
                split.setdefault(first, [first]).append(number)
    if not firsts:
        return tests

    systems, counts = draft.systems_seen(), draft.result_counts()
    is_reused = any(
        counts[n] > systems[n].bit_count() for n in chain(firsts.values(), *split.values())
    )
    for members in split.values():
        _share_variant(members, systems, ids)
        for alike in _grouped(members, lambda member: ids[member].variant):
            if _are_columns(alike, systems):
                tests |= dict.fromkeys(alike, alike[0])
            else:
                is_reused = True
    if is_reused:
        message = (
            "some tests have several results in one column, which are read as trials: "
            "the file may hold several runs, or the producer may have mixed up two columns"
        )
        draft.warn(Notice("repeated-cells", message))
    return tests


def _share_variant(members: Iterable[int], systems: Sequence[int], ids: list[CaseId]) -> None:
    """Give one variant to the columns that share a test number and a key: they are one test."""
    for namesakes in _grouped(members, lambda member: ids[member].key):
        if _are_columns(namesakes, systems):
            variant = max(ids[member].variant for member in namesakes)
            for member in namesakes:
                ids[member] = ids[member]._replace(variant=variant)


def _grouped(members: Iterable[int], key: Callable[[int], str]) -> Iterator[list[int]]:
    """Group the members by `key`, and keep the groups of two or more."""
    groups = defaultdict(list)
    for member in members:
        groups[key(member)].append(member)
    return (group for group in groups.values() if len(group) > 1)


def _are_columns(members: Iterable[int], systems: Sequence[int]) -> bool:
    """Whether no system has two of these sightings. If one has, they are not a single test."""
    seen = [systems[member] for member in members]
    return reduce(or_, seen) == sum(seen)


def _settle_tests(draft: Draft, tests: Mapping[int, int], ids: list[CaseId]) -> None:
    files = FileNames()
    constant: dict[int, set[tuple[str, str]]] = {}
    for number, case in draft.cases(tests):
        variables = case.vars or {}
        files.add(variables)
        values = {(name, digest(value)) for name, value in variables.items()}
        constant[tests[number]] = constant.get(tests[number], values) & values

    awaiting_prompt = []
    for number, case in draft.cases(tests):
        variables = case.vars or {}
        varying = variables.keys() - {name for name, _ in constant[tests[number]]}
        kept, ignored = without_runtime_vars(variables, draft.runtime_vars | varying)
        text = canonical_json(files.shortened(kept))
        basis = "vars" if kept else "prompt"
        ids[number] = CaseId(key_of(text), basis, ids[number].variant, ignored)
        if not kept or MASK in text:
            awaiting_prompt.append(number)

    prompts = _first_prompts(draft, tests, awaiting_prompt)
    for number in awaiting_prompt:
        ids[number] = _with_prompt(draft, number, ids[number], prompts.get(tests[number]))


def _first_prompts(draft: Draft, tests: Mapping[int, int], wanted: Iterable[int]) -> dict[int, str]:
    """For each test, the key of the prompt text in its first column."""
    candidates: defaultdict[int, tuple[float, str]] = defaultdict(lambda: (float("inf"), ""))
    for seen in draft.prompts(wanted):
        test = tests[seen.sighting]
        candidates[test] = min(candidates[test], (seen.system.column or 0, key_of(seen.prompt)))
    return {test: key for test, (_, key) in candidates.items()}


def _with_prompt(draft: Draft, number: int, identity: CaseId, prompt_key: str | None) -> CaseId:
    _, source, test = draft.sightings[number]
    if identity.basis == "vars":  # redacted vars look alike, so something else must tell them apart
        return identity._replace(variant=digest((identity.variant, prompt_key or (source, test))))
    if prompt_key:
        return identity._replace(key=prompt_key)
    # Numbers restart in each shard, so they join nothing across shards.
    variant = digest((identity.variant, source)) if source else identity.variant
    return identity._replace(key=f"{draft.format}:test:{test}", basis="position", variant=variant)
