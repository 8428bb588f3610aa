"""Masks the records of a run. Only the rows that a quick scan picks out are read."""

import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from operator import attrgetter
from typing import Any

from attrs import evolve
from msgspec.structs import replace

from evalkit._json import as_text
from evalkit._records import Case, System
from evalkit._runs import Run, RunSystem
from evalkit._secrets.names import kind_of_field
from evalkit._secrets.text import MASK, mask_text
from evalkit._secrets.values import (
    encode_lines,
    mask,
    mask_name,
    masked,
    secrets_in,
    spellings,
    suspect_lines,
    suspect_rows,
)

Secrets = Mapping[int, Collection[str]]
"""For some rows, the texts that are known to be secret there."""

_NO_SECRETS: Secrets = {}
_case_fields = attrgetter(*Case.__struct_fields__)
_SHORTEST_HIDDEN = 3
_SLOT = re.compile(r"\{\{([^{}]*)\}\}")
_INDIRECT = re.compile(r"^file://|\{\{")
"""A var whose value the producer loads from a file, or renders from a template."""
_JSON = re.compile(r"\[?\s*\{\s*\"")
_ANCHOR_WIDTH = 40


def case_lines(cases: Sequence[Case]) -> bytes:
    """A line for each case, with the array of its fields."""
    return encode_lines(map(_case_fields, cases))


def mask_cases(
    cases: Sequence[Case],
    keep: Collection[str] = (),
    hide: Collection[str] = (),
    lines: bytes = b"",
    of_results: Secrets = _NO_SECRETS,
) -> tuple[list[Case], Secrets]:
    """The cases as they may be stored, and the secrets that their results may repeat.

    `keep` and `hide` name vars. A caller that has the `case_lines` can spare making them again.
    `of_results` has, for some cases, the secrets in their results' metadata.
    """
    rows = {*suspect_lines(lines or case_lines(cases)), *of_results}
    if hidden := set(hide):
        rows.update(row for row, case in enumerate(cases) if not hidden.isdisjoint(case.vars or ()))
    shown, secrets = list(cases), {}
    for row in rows:
        known = _secrets_of(cases[row], keep, hide).union(of_results.get(row, ()))
        if (case := _mask_case(cases[row], known, keep, hide)) != cases[row]:
            shown[row] = case
        if known or MASK in (case.vars or {}).values():
            secrets[row] = known
    return shown, secrets


def _secrets_of(case: Case, keep: Collection[str], hide: Collection[str]) -> set[str]:
    variables = {name: value for name, value in (case.vars or {}).items() if name not in keep}
    hidden = _texts_in([(case.vars or {}).get(name) for name in hide])
    found = secrets_in([variables, case.input, case.metadata])
    if not isinstance(case.expected, str):
        kept = _texts_in([(case.vars or {}).get(name) for name in keep])
        found |= secrets_in(case.expected) - spellings(kept)
    return found | spellings(text for text in hidden if len(text) >= _SHORTEST_HIDDEN)


def secrets_for_cases(metadata: Sequence[Any], case_refs: Sequence[int]) -> Secrets:
    """For each case, what its results hold under a name such as `db_pass`, unless it is a word."""
    names = set[Any]().union(*filter(None, metadata))
    secrets: dict[int, set[str]] = {}
    for name in (name for name in names if kind_of_field(str(name)) == "plain"):
        for fields, ref in zip(metadata, case_refs, strict=True):
            if fields and not str(value := fields.get(name)).isalpha():
                secrets.setdefault(ref, set()).update(secrets_in({name: value}))
    return secrets


def _texts_in(value: Any) -> Iterator[str]:
    if isinstance(value, Mapping | list | tuple):
        for item in value.values() if isinstance(value, Mapping) else value:
            yield from _texts_in(item)
    elif value is not None and not isinstance(value, bool):
        yield str(value).strip()


def _mask_case(
    case: Case, known: Collection[str], keep: Collection[str], hide: Collection[str]
) -> Case:
    variables = {}
    for name, value in (case.vars or {}).items():
        if name in hide or name in keep:
            variables[name] = MASK if name in hide else value
        else:  # the var keeps its name, even if that is another var's secret
            [variables[mask_name(name)]] = masked({name: value}, known).values()
    return replace(
        case,
        id=masked(case.id, known),
        task=mask_name(case.task),
        input=masked(case.input, known),
        vars=variables or case.vars,
        description=masked(case.description, known),
        expected=masked(case.expected, known),
        metadata=masked(case.metadata, known),
    )


def secrets_of_rows(
    columns: Mapping[str, Sequence[Any]],
    case_refs: Sequence[int],
    of_cases: Secrets,
    shown: Sequence[Case] = (),
) -> Secrets:
    """Each row's case's secrets, and those of its masked vars that only the prompt spells out."""
    secrets = {}
    for row, ref in enumerate(case_refs) if of_cases else ():
        if ref in of_cases:
            case, system, prompt = (columns[name][row] for name in ("case", "system", "prompt"))
            variables, masked_vars = dict(case.vars or {}), shown[ref].vars if shown else None
            indirect = {n for n, v in variables.items() if type(v) is str and _INDIRECT.search(v)}
            variables |= {n: MASK if (masked_vars or {}).get(n) == MASK else None for n in indirect}
            rendered = _rendered_values(variables, system, prompt)
            found = secrets_in([{"secret" if n in indirect else n: text} for n, text in rendered])
            secrets[row] = found.union(of_cases[ref]) if found else of_cases[ref]
    return secrets


def _rendered_values(
    variables: Mapping[str, Any], system: System, prompt: Any
) -> Iterator[tuple[str, str]]:
    """Each masked var in the template, with what stands in its place in the prompt."""
    if MASK not in variables.values() or not (text := as_text(prompt)):
        return
    pieces = _SLOT.split(system.template or system.variant or "")
    before, position = pieces[0], 0
    for slot, after in zip(pieces[1::2], pieces[2::2], strict=True):
        name = slot.partition("|")[0].strip()
        value = variables.get(name)
        if value != MASK:
            if isinstance(value, str):
                before += value + after
            elif name in variables:
                before = after
            else:  # it was rendered as nothing
                before += after
            continue
        anchor = before.rpartition("\n")[2].lstrip()[-_ANCHOR_WIDTH:] or before[-_ANCHOR_WIDTH:]
        if (found := text.find(anchor, position)) >= 0:
            position = found + len(anchor)
            ending = after[:_ANCHOR_WIDTH].partition("\n")[0] or "\n"
            end = text.find(ending, position)
            if end >= 0 or ending == "\n":
                yield name, text[position : end if end >= 0 else None]
        before = after


def mask_metadata(column: Sequence[Any], secrets: Secrets) -> tuple[Sequence[Any], Secrets]:
    """The column masked, and `secrets` with those that it adds."""
    shown, known = list(column), dict(secrets)
    for row in {*suspect_rows(column), *secrets}:
        if found := secrets_in(column[row]):
            known[row] = found.union(known.get(row, ()))
        shown[row] = masked(column[row], known.get(row, ()))
    return shown, known


def mask_texts(column: Sequence[Any], secrets: Secrets) -> tuple[Sequence[Any], Secrets]:
    """The column masked, and `secrets` with those of its objects, such as tool calls.

    A column that holds no secret is given back itself.
    """
    changed, known = {}, dict(secrets)
    suspects = set(suspect_rows(column))
    for row in suspects.union(secrets):
        value = column[row]
        if not (text := as_text(value)):
            continue
        is_object = value is not text or _JSON.match(text)
        if is_object and row in suspects and (found := secrets_in(value)):
            known[row] = found.union(known.get(row, ()))
        if row in suspects or any(secret in text for secret in known[row]):
            shown = as_text(masked(value, known.get(row, ())))
            if shown != text:
                changed[row] = shown
    return _with_changes(column, changed), known


def mask_names(column: Sequence[Any]) -> Sequence[Any]:
    """The same for names and ids, which must stay distinct."""
    changed = {row: mask_name(as_text(column[row])) for row in suspect_rows(column)}
    return _with_changes(column, changed)


def _with_changes(column: Sequence[Any], changed: Mapping[int, Any]) -> Sequence[Any]:
    return [changed.get(row, value) for row, value in enumerate(column)] if changed else column


def mask_system(system: RunSystem) -> RunSystem:
    facts = ("name", "provider", "variant", "template", "config")
    return evolve(system, **{fact: mask(getattr(system, fact)) for fact in facts})


def mask_header(run: Run) -> Run:
    """Masks a run's own row. Its id is made before, so that no two runs become one."""
    return evolve(
        run,
        suite=mask_text(run.suite),
        producer_id=mask_name(run.producer_id),
        producer_version=mask(run.producer_version),
        tags=mask(run.tags),
        warnings=tuple(
            evolve(notice, message=mask_text(notice.message)) for notice in run.warnings
        ),
        lower_is_better=tuple(map(mask_name, run.lower_is_better)),
        fields={name: mask_text(path) for name, path in run.fields.items()},
        sources=tuple(evolve(source, name=mask_text(source.name)) for source in run.sources),
    )
