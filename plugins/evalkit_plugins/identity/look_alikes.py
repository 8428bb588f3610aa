"""Ids and inputs that a web page or a word processor respelled, as with a no-break space."""

import re
from collections import defaultdict

from evalkit import CaseId, Draft, Notice
from evalkit_plugins.matching.cases import key_in_task

_PLAIN = dict(zip("\xa0\u2009\u202f‘’“”–—", "   ''\"\"--", strict=True))
_PLAIN |= dict.fromkeys("\xad\u200b\ufeff", "")
_RESPELLED = re.compile(f"[{''.join(_PLAIN)}]")
_LIKE = " like "
"""Separates a respelled case's basis from the key of its plain spelling, until it is settled."""


def plainly_spelled(text: str) -> str:
    return _RESPELLED.sub(lambda found: _PLAIN[found[0]], text)


def named_case(task: str | None, basis: str, name: object, variant: str) -> CaseId:
    key = key_in_task(task, basis, name)
    if type(name) is str and not name.isascii() and _RESPELLED.search(name):
        basis += _LIKE + key_in_task(task, basis, plainly_spelled(name))
    return CaseId(key, basis, variant)


def join_look_alikes(draft: Draft, ids: list[CaseId]) -> None:
    """Join a respelled case to its plain twin, unless one system has both, perhaps on purpose."""
    if not (respelled := [number for number, case in enumerate(ids) if _LIKE in case.basis]):
        return
    systems = defaultdict[str, int](int)
    for case, seen in zip(ids, draft.systems_seen(), strict=True):
        systems[case.key] |= seen
    for number in respelled:
        key, (basis, twin) = ids[number].key, ids[number].basis.split(_LIKE)
        if systems[twin] & systems[key]:
            message = "some cases differ only in the kind of space, quote or dash, and stay apart"
            draft.warn(Notice("look-alikes", message))
        elif systems[twin]:
            key = twin
        ids[number] = ids[number]._replace(key=key, basis=basis)
