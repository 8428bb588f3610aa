"""Matches an envelope's columns to the providers in its config."""

from collections.abc import Iterable
from itertools import groupby
from typing import Any, NamedTuple

from attrs import field, frozen

from evalkit import JsonRows
from evalkit_plugins.readers.common import object_or_empty


@frozen
class Column:
    provider: str | None
    """The provider's label, or else its id at run time."""
    template: str | None
    config: dict[str, Any] | None = field(repr=False)
    prompt_config: Any = field(repr=False)


class _Configured(NamedTuple):
    """A provider as the config lists it."""

    name: str | None
    config: dict[str, Any] | None
    prompts: int | None
    """How many prompts it is limited to, if it is."""


def listed(value: Any) -> list[Any]:
    if value is None:
        return []
    return list(value) if isinstance(value, list | JsonRows) else [value]


def read_columns(heads: Iterable[Any], config: dict[str, Any]) -> list[Column]:
    """A column's config is None wherever its provider is uncertain."""
    columns = list(map(object_or_empty, heads))
    providers = list(map(_configured, listed(config.get("providers", config.get("targets")))))
    names = [_text(column.get("provider")) for column in columns]
    return [
        Column(name, _text(head.get("raw")), owner.config if owner else None, head.get("config"))
        for name, head, owner in zip(names, columns, _owners(names, providers), strict=True)
    ]


def _text(value: Any) -> str | None:
    return value if isinstance(value, str) else None


def _configured(entry: Any) -> _Configured:
    if not isinstance(entry, dict):
        is_list_of_providers = str(entry).endswith((".yaml", ".yml", ".json"))
        return _Configured(_text(entry), None if is_list_of_providers else {}, None)
    if "id" not in entry and len(entry) == 1:  # written as {id: {options}}
        [(name, options)] = entry.items()
        entry = {"id": name} | object_or_empty(options)
    prompts = entry.get("prompts")
    return _Configured(
        _text(entry.get("label") or entry.get("id")),
        dict(object_or_empty(entry.get("config"))),
        len(prompts) if isinstance(prompts, list) else None,
    )


def _owners(names: list[str | None], providers: list[_Configured]) -> list[_Configured | None]:
    """The configured provider of each column, given the provider's name in each column.

    Columns come provider by provider, in the config's order, without providers that were filtered
    out. A custom provider may run under another name than it was configured with.
    """
    groups = [(name, len(list(group))) for name, group in groupby(names)]
    renamed = [p for p in providers if p.name not in names]
    unconfigured = [name for name, _ in groups if all(p.name != name for p in providers)]
    owners: list[_Configured | None] = []
    for index, (name, width) in enumerate(groups):
        candidates = [p for p in providers if p.name == name]
        sharing = [at for at, (other, _) in enumerate(groups) if other == name]
        if not candidates and len(set(unconfigured)) == 1:
            if len({p.name for p in renamed}) == 1:
                candidates = renamed
        elif not candidates and len(unconfigured) == len(renamed):  # pair them in order
            position = sum(earlier in unconfigured for earlier, _ in groups[:index])
            candidates, sharing = [renamed[position]], [index]
        shares = _divide_columns(candidates, sum(groups[at][1] for at in sharing))
        start = sum(groups[at][1] for at in sharing if at < index)
        owners += shares[start : start + width]
    return owners


def _divide_columns(providers: list[_Configured], columns: int) -> list[_Configured | None]:
    """The owner of each of the columns that some providers of one name share."""
    if len(providers) == 1:
        return [providers[0]] * columns
    unlimited = sum(p.prompts is None for p in providers)
    spare = columns - sum(p.prompts or 0 for p in providers)
    each = spare // unlimited if unlimited else 0
    owners: list[_Configured | None] = [p for p in providers for _ in range(p.prompts or each)]
    return owners if len(owners) == columns else [None] * columns
