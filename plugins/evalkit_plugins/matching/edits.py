"""How a case or a system was edited, in a few words."""

from collections import Counter
from collections.abc import Collection, Iterator
from os.path import commonprefix
from typing import Any
from unicodedata import normalize

import msgspec

from evalkit import as_text, brief, counted
from evalkit_plugins.matching.cases import CaseFacts
from evalkit_plugins.matching.excerpts import is_excerpt
from evalkit_plugins.matching.file_vars import FILE_PREFIX, FileNames
from evalkit_plugins.matching.systems import SystemFacts
from evalkit_plugins.matching.wording import Wording

_CONTEXT, _WIDTH = 16, 70
_ASSERTION_WIDTH = 400
_SHOWN_SETTINGS = ("threshold", "weight", "metric")


def changed_vars(old: CaseFacts, new: CaseFacts, ignored: Collection[str]) -> dict[str, str]:
    """What happened to each var that changed."""
    if old.vars == new.vars:
        return {}
    before, after = old.variables(ignored), new.variables(ignored)
    if FILE_PREFIX in f"{old.vars}{new.vars}":
        before, after = _without_folders(before), _without_folders(after)
    changes = {}
    for name in sorted(before.keys() | after.keys()):
        was, now = (as_text(side.get(name)) or "" for side in (before, after))
        if name not in after:
            changes[name] = f"var {name} removed"
        elif name not in before:
            changes[name] = f"var {name} added: {brief(now, _WIDTH)!r}"
        elif is_excerpt(was) and was != now:
            changes[name] = f"var {name} changed (the baseline has only an excerpt of it)"
        elif before[name] != after[name]:
            changes[name] = f"{name}: {changed_text(was, now)}"
    return changes


def _without_folders(variables: dict[str, Any]) -> Any:
    return FileNames(variables).shortened(variables)


def describe_edit(old: CaseFacts, new: CaseFacts, ignored: Collection[str] = ()) -> list[str]:
    """The changes between two cases that pair. Those of the assertions come first."""
    changes = list(_assertion_changes(old, new))
    if {old.basis, new.basis} == {"id", "input"} and old.input in (None, new.input):
        return changes  # the same case, identified in another way
    if old.has_only(ignored) and new.has_only(ignored):
        return changes
    is_by_id = old.basis == new.basis == "id"
    if is_by_id and old.key != new.key:
        changes.append(f"id: {old.producer_id or old.name} → {new.producer_id}")
    if is_by_id:
        is_input_changed = bool(old.variant and new.variant) and old.variant != new.variant
    else:
        is_input_changed = old.key != new.key
    if is_input_changed:
        changes += changed_vars(old, new, ignored).values() or [_input_change(old, new)]
    return changes


def changed_text(before: str, after: str) -> str:
    """The part of both texts that differs, with a few words around it."""
    start = len(commonprefix([before, after]))
    same_end = len(commonprefix([before[start:][::-1], after[start:][::-1]]))
    start = max(start - _CONTEXT, 0)
    if start:  # back to the start of a word, if one is near
        start = before.rfind(" ", max(start - _CONTEXT, 0), start) + 1 or start
    cut = max(same_end - _CONTEXT, 0)
    if cut:
        ending = before[-cut:]
        cut -= len(ending[:_CONTEXT].partition(" ")[0])

    def excerpt(text: str) -> str:
        part = text[start : len(text) - cut]
        shown = part[:_WIDTH]
        return repr(("…" if start else "") + shown + ("…" if cut or shown != part else ""))

    return f"{excerpt(before)} → {excerpt(after)}"


def _input_change(old: CaseFacts, new: CaseFacts) -> str:
    if old.input is not None and new.input is not None:
        return f"input: {changed_text(old.input, new.input)}"
    if not old.sketch or new.input is None:
        return "input changed"
    before, after = Wording.from_sketch(old.sketch), Wording.of(new.input)
    if before == after:
        return "input: only punctuation, spacing, accents or letter case changed"
    known = set(before.words)
    words = " ".join(word for code, word in after.spelling().items() if code not in known)
    added = brief(normalize("NFC", words), _WIDTH)
    lost = len(known.difference(after.words))
    removed = counted(lost, "word") if lost else None
    if added:
        return f"input: {added!r} in place of {removed}" if removed else f"input: {added!r} added"
    return f"input: {removed} removed" if removed else "input: words reordered"


def assertion_lines(expected: str | None) -> list[str] | None:
    """A line for each assertion in a case's `expected`, or None if that is a reference answer."""
    items = msgspec.json.decode(expected or "[]")
    if isinstance(items, list) and all(
        isinstance(item, dict) and ("type" in item or "threshold" in item) for item in items
    ):
        return [line for item in items for line in _lines(item)]
    return None


def _lines(assertion: dict[str, Any]) -> Iterator[str]:
    parts = [str(assertion["type"])] if "type" in assertion else []
    if "value" in assertion:
        value = as_text(assertion["value"]) or ""
        if FILE_PREFIX in value:
            value = as_text(_without_folders(assertion)["value"]) or ""
        parts.append(brief(value, _ASSERTION_WIDTH))
    parts += [f"{name}={assertion[name]}" for name in _SHOWN_SETTINGS if name in assertion]
    yield " ".join(parts)
    if isinstance(children := assertion.get("assert"), list):
        yield from (line for child in children if isinstance(child, dict) for line in _lines(child))


def _assertion_changes(old: CaseFacts, new: CaseFacts) -> Iterator[str]:
    if old.expected == new.expected:
        return
    before, after = old.assertions, assertion_lines(new.expected_json)
    if before is None and (old.expected_json or not old.expected):
        before = assertion_lines(old.expected_json)
    if after is None or (before is None and old.expected_json):
        yield from _answer_change(old, new)
    elif before is None:
        if after or new.basis == "vars":
            yield f"assertions changed, and are now: {brief('; '.join(after), 200) or 'none'}"
    else:
        removed = list((Counter(before) - Counter(after)).elements())
        added = list((Counter(after) - Counter(before)).elements())
        if len(removed) == len(added):
            yield from (f"assertion: {changed_text(*p)}" for p in zip(removed, added, strict=True))
        else:
            yield from (f"assertion removed: {brief(line, _WIDTH)!r}" for line in removed)
            yield from (f"assertion added: {brief(line, _WIDTH)!r}" for line in added)
        if not removed and not added:
            yield "assertions changed in their order or settings"


def _answer_change(old: CaseFacts, new: CaseFacts) -> Iterator[str]:
    """Report a change only if both cases have an answer: a row that errored may leave it out."""
    if old.expected and new.expected:
        was, now = (
            as_text(msgspec.json.decode(case.expected_json or "null")) for case in (old, new)
        )
        if was is None:
            yield f"the expected answer is now {brief(now or '', _WIDTH)!r}"
        else:
            yield f"expected answer: {changed_text(was, now or '')}"


def system_changes(old: SystemFacts, new: SystemFacts) -> list[str]:
    """The changes in provider, prompt and config. A fact that one side lacks is not compared."""
    changes = []
    if old.provider and new.provider and old.provider != new.provider:
        changes.append(f"provider: {old.provider} → {new.provider}")
    if old.template and new.template:
        is_prompt_changed = old.template != new.template
    else:
        is_prompt_changed = old.variant != new.variant
    if is_prompt_changed:
        changes.append("prompt changed")
    if old.config is not None and new.config is not None:
        for name in sorted(old.config.keys() | new.config.keys()):
            before, after = (side.get(name, "unset") for side in (old.config, new.config))
            if before != after:
                is_hidden = "digest:" in f"{before}{after}"
                changes.append(f"{name} changed" if is_hidden else f"{name}: {before} → {after}")
    return changes
