"""A case's provisional key, from that case alone."""

from collections.abc import Collection, Mapping
from typing import Any

from evalkit import MASK, Case, CaseId, digest
from evalkit_plugins.identity.look_alikes import named_case
from evalkit_plugins.matching.cases import canonical_json, key_in_task, key_of, normal_text
from evalkit_plugins.matching.file_vars import FILE_PREFIX

UNSETTLED = "unsettled"
"""The basis of an id that cannot be decided until the whole run has been read."""
BEFORE_SETTINGS = " with settings "
"""Separates a provisional variant from the digest of its test's own settings."""


def identify_case(case: Case) -> CaseId:
    if case.known_id:
        return case.known_id
    given = case.input
    if isinstance(given, str):
        given = normal_text(given)
    if case.id is not None and not case.id_is_position:
        content = given or case.vars
        return named_case(case.task, "id", case.id, digest(content) if content else "")
    if case.vars or case.test is not None:
        kept, ignored = without_runtime_vars(case.vars or {})
        text = canonical_json(kept)
        is_settled = kept and MASK not in text and f'"{FILE_PREFIX}' not in text
        return CaseId(key_of(text), "vars" if is_settled else UNSETTLED, variant_of(case), ignored)
    if given is not None:
        variant = _variant(case, None) if case.id is None else digest(case.id)
        return named_case(case.task, "input", given, variant)
    if case.id is not None:
        return CaseId(key_in_task(case.task, "position", case.id), "position")
    return CaseId(key_of(""), UNSETTLED, variant_of(case))


def without_runtime_vars(
    variables: Mapping[str, Any], also: Collection[str] = ()
) -> tuple[dict[str, Any], tuple[str, ...]]:
    """The vars that identify a case, and the names of the others."""
    kept = {
        name: value
        for name, value in variables.items()
        if name[:1] != "_" and name != "sessionId" and name not in also
    }
    return kept, () if len(kept) == len(variables) else tuple(sorted(variables.keys() - kept))


def variant_of(case: Case) -> str:
    variant = _variant(case, case.task)
    return f"{variant}{BEFORE_SETTINGS}{digest(case.settings)}" if case.settings else variant


def _variant(case: Case, task: str | None) -> str:
    """A digest of the description, assertions and task. Empty if, like some errors, it has none."""
    expects = bool(case.expected) or case.expected == 0
    if case.description is None and not expects and task is None:
        return ""
    return digest((case.description, case.expected, task))
