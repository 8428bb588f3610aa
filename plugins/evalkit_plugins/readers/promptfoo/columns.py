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
    name: str | None
    config: dict[str, Any] | None
    prompts: int | None


def listed(value: Any) -> list[Any]:
    return list(value) if isinstance(value, list | JsonRows) else [] if value is None else [value]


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
    """Columns come provider by provider, in the config's order, except those filtered out."""
    groups = [(name, len(list(group))) for name, group in groupby(names)]
    # A custom provider may run under another id than it was configured with.
    renamed = [p for p in providers if p.name not in names]
    unconfigured = [name for name, _ in groups if all(p.name != name for p in providers)]
    owners: list[_Configured | None] = []
    for index, (name, width) in enumerate(groups):
        same_name = [p for p in providers if p.name == name]
        own = [at for at, (other, _) in enumerate(groups) if other == name]
        if not same_name and len(set(unconfigured)) == 1:
            same_name = renamed if len({p.name for p in renamed}) == 1 else []
        elif not same_name and len(unconfigured) == len(renamed):
            same_name, own = [renamed[sum(n in unconfigured for n, _ in groups[:index])]], [index]
        shares = _divide_columns(same_name, sum(groups[at][1] for at in own))
        start = sum(groups[at][1] for at in own if at < index)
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
