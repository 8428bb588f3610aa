"""Cases that are named by an id or an input: one name must mean one case."""

from collections import Counter
from itertools import chain

from evalkit import CaseId, Draft, InputError, Notice, System, counted, digest
from evalkit_plugins.identity.look_alikes import plainly_spelled
from evalkit_plugins.matching.cases import normal_text


def settle_named_cases(draft: Draft, ids: list[CaseId]) -> None:
    """Join the rows that omit a case's content to that case, and refuse an id used twice."""
    with_content: dict[str, int] = {}
    bare, rivals, ambiguous = [], [], set()
    for number, (key, basis, variant, _) in enumerate(ids):
        if basis not in ("id", "input"):
            continue
        if not variant:
            bare.append(number)
        elif ids[first := with_content.setdefault(key, number)].variant != variant:
            if basis == "id":
                rivals.append((first, number))
            else:
                ambiguous.add(key)
    if rivals:
        _join_respelled(draft, ids, rivals)
    only_ids = []
    for number in bare:
        key = ids[number].key
        if key in with_content and key not in ambiguous:
            ids[number] = ids[with_content[key]]
        elif ids[number].basis == "id":
            only_ids.append(number)
    if only_ids:
        _check_prompts(draft, ids, only_ids)


def _join_respelled(draft: Draft, ids: list[CaseId], rivals: list[tuple[int, int]]) -> None:
    """Join two systems' inputs under one id if only spaces, quotes or dashes differ, or refuse."""
    inputs = {
        number: type(case.input) is str and digest(normal_text(plainly_spelled(case.input)))
        for number, case in draft.cases(chain.from_iterable(rivals))
    }
    systems = draft.systems_seen()
    for first, number in rivals:
        if not inputs[first] or inputs[first] != inputs[number] or systems[first] & systems[number]:
            rows = draft.first_row(first), draft.first_row(number)
            advice = "If each system has its own input, use `mapping={'prompt': 'INPUT'}`."
            raise _conflict(draft, *rows, "input", advice)
        ids[number] = ids[first]


def warn_of_extra_rows(draft: Draft, ids: list[CaseId]) -> None:
    """Warn if a few cases have extra rows: a resumed harness may leave stale ones, which count."""
    if not ids or ids[0].basis not in ("id", "input") or draft.sightings[0].test is not None:
        return
    counts, systems = list(draft.result_counts()), list(draft.systems_seen())
    firsts: dict[CaseId, int] = {}
    for number, case in enumerate(ids):
        if (first := firsts.setdefault(case, number)) != number:
            counts[first], counts[number] = counts[first] + counts[number], 0
            systems[first] |= systems[number]
    trials = Counter([n / seen.bit_count() for n, seen in zip(counts, systems, strict=True) if n])
    usual = max(sorted(trials), key=trials.__getitem__)
    extra = sum(cases for number, cases in trials.items() if number > usual)
    if 0 < 2 * extra < trials.total():
        message = (
            f"there are more rows for {counted(extra, 'case')} than for the rest, and all count "
            "as trials; if the run was resumed, remove the rows that were replaced"
        )
        draft.warn(Notice("extra-rows", message))


def _check_prompts(draft: Draft, ids: list[CaseId], sightings: list[int]) -> None:
    """For cases that have only an id, refuse an id under which one system got two prompts."""
    if draft.sightings[-1].source == 0:
        systems, counts = draft.systems_seen(), draft.result_counts()
        sightings = [n for n in sightings if counts[n] > systems[n].bit_count()]
    sent: dict[tuple[str, System], tuple[str, int]] = {}
    for seen in draft.prompts(sightings):
        prompt = digest(seen.prompt.strip())
        first, row = sent.setdefault((ids[seen.sighting].key, seen.system), (prompt, seen.row))
        if first != prompt:
            advice = (
                "If they are different systems, use `mapping={'system': ['MODEL', 'FIELD']}`.\n"
                "If they are trials of one case, use `mapping={'prompt': []}`."
            )
            raise _conflict(draft, row, seen.row, "prompt", advice)


def _conflict(draft: Draft, first_row: int, row: int, what: str, advice: str) -> InputError:
    return InputError(
        f"this row has the same case id as {draft.locate(first_row)}, but a different {what}",
        location=draft.locate(row),
        hint=f"If they are different cases, use `mapping={{'case': ['ID', 'FIELD']}}`.\n{advice}",
    )
