"""Stored cases, and which are the same case once some vars are ignored."""

import json
from collections.abc import Collection, Sequence
from hashlib import sha256
from typing import Any, NamedTuple

from msgspec.json import decode

from evalkit import MASK, digest
from evalkit_plugins.matching.file_vars import FileNames

canonical_json = json.JSONEncoder(sort_keys=True, ensure_ascii=False, check_circular=False).encode


def key_of(text: str) -> str:
    return sha256(text.encode(errors="replace")).hexdigest()[:16]


FACT_COLUMNS = """
    c.variant, c.basis,
    case when c.description is not null or c.input is null or c.basis = 'id' then c.name end,
    c.producer_id, c.task, c.vars::varchar, c.var_digests::varchar, left(md5(c.expected), 16),
    c.id, c.description, c.input, c.expected::varchar
"""
"""SQL for the fields of `CaseFacts` that follow `key`, from the table `cases` as `c`."""


def key_in_task(task: str | None, field: str, value: Any) -> str:
    text = value if isinstance(value, str) else canonical_json(value)
    return key_of(f"{field}\0{task or ''}\0{text}")


def normal_text(text: str) -> str:
    """Strip the text and unify its line breaks, which saving a table on Windows changes."""
    return text.strip().replace("\r\n", "\n")


class CaseFacts(NamedTuple):
    """What is needed to pair a case with another, and to describe how it was edited."""

    number: int
    """Any number that is unique within the run."""
    key: str
    variant: str = ""
    basis: str = "vars"
    name: str | None = None
    """None if the case is named by its input."""
    producer_id: str | None = None
    task: str | None = None
    vars: str | None = None
    var_digests: str | None = None
    expected: str | None = None
    """A digest of its assertions or its reference answer."""

    # Only a run has these.
    id: str = ""
    description: str | None = None
    input: str | None = None
    expected_json: str | None = None

    # A baseline has these instead.
    sketch: str | None = None
    assertions: list[str] | None = None

    def variables(self, ignored: Collection[str] = ()) -> dict[str, Any]:
        every = decode(self.vars or "{}")
        return {name: value for name, value in every.items() if name not in ignored}

    def digests(self) -> dict[str, str]:
        """A digest of the true value of each var that is stored masked, or as an excerpt."""
        return dict(decode(self.var_digests or "{}"))

    def has_only(self, ignored: Collection[str]) -> bool:
        """Whether the case has no id, no input, and no vars but the `ignored` ones."""
        is_bare = self.basis in ("vars", "prompt") and self.input is None
        return bool(ignored) and is_bare and not self.variables(ignored)


class MatchKeys(NamedTuple):
    by_run: list[dict[str, str]]
    """For each run, a map from a case's stored key to the key to match it by."""
    undecidable: dict[str, str]
    """By stored key, why the remaining vars cannot identify a case."""


def match_keys(runs: Sequence[Sequence[CaseFacts]], ignored: Collection[str]) -> MatchKeys:
    """Keys that depend only on the true values of the vars that are not ignored.

    They are the same whether or not a run was read with those vars ignored.
    """
    runs = [[case for case in cases if case.basis == "vars"] for cases in runs]
    if all(case.variables().keys().isdisjoint(ignored) for cases in runs for case in cases):
        return MatchKeys([{} for _ in runs], {})
    found = [_keys_without(ignored, cases) for cases in runs]
    undecidable = {key: why for _, causes in found for key, why in causes.items()}
    # An undecidable case can still match by its stored key, so it keeps that key in every run.
    by_run = [{old: keys[old] for old in keys if old not in undecidable} for keys, _ in found]
    return MatchKeys(by_run, undecidable)


def _keys_without(
    ignored: Collection[str], cases: Sequence[CaseFacts]
) -> tuple[dict[str, str], dict[str, str]]:
    """Two maps by stored key: the new key of each case that has one, and why the rest have none."""
    remaining = [case.variables(ignored) for case in cases]
    all_files, remaining_files = FileNames([c.variables() for c in cases]), FileNames(remaining)
    keys, causes = {}, {}
    for case, variables in zip(cases, remaining, strict=True):
        if not variables:
            causes[case.key] = "they were stored by their vars, and have no other var"
        elif MASK in canonical_json(variables) and _is_lossy(case, all_files):
            causes[case.key] = "their other vars were stored masked"
        else:
            values, digests = remaining_files.shortened(variables).items(), case.digests()
            keys[case.key] = digest({n: digests.get(n) or digest(v) for n, v in values})
    return keys, causes


def _is_lossy(case: CaseFacts, files: FileNames) -> bool:
    """Whether a value was masked and no digest kept, as in format 1 and in exported tables.

    If the stored vars hash to the stored key, the producer masked them, and nothing was lost.
    """
    stored = canonical_json(files.shortened(case.variables()))
    return not case.digests() and key_of(stored) != case.key
