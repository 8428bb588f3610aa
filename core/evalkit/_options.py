"""How the user wants a source to be read."""

import re
from collections.abc import Mapping, Sequence
from typing import Any

from attrs import field, frozen

from evalkit._secrets.text import mask_text
from evalkit._secrets.values import mask
from evalkit._type_errors import type_error_in

DEFAULT_RESOLVER = "default"
STORED_AS = {
    "tags": "tag",
    "mapping": "map",
    "ignore_vars": "ignore-var",
    "keep_vars": "keep-var",
    "hide_vars": "hide-var",
}
"""The command-line names, under which a stored run keeps these options."""


def _as_tuple(names: str | Sequence[str]) -> tuple[str, ...]:
    return (names,) if isinstance(names, str) else tuple(names)


def split_paths(text: str) -> tuple[str, ...]:
    """The paths in a list such as `a,b=="x,y"`, in which quotes keep a comma."""
    return tuple(path.strip() for path in re.findall(r'(?:"[^"]*"|[^,])+', text) if path.strip())


def _as_paths(mapping: Mapping[str, str | Sequence[str]]) -> dict[str, tuple[str, ...]]:
    if not isinstance(mapping, Mapping):
        raise TypeError("`Options.mapping` must be a dict, such as {'score': 'grade.points'}")
    return {name: split_paths(p) if isinstance(p, str) else tuple(p) for name, p in mapping.items()}


@frozen(kw_only=True)
class Options:
    """The options of `evalkit ingest`."""

    format: str | None = None
    suite: str | None = None
    system: str | None = None
    tags: Mapping[str, str] = field(factory=dict)
    mapping: Mapping[str, tuple[str, ...]] = field(factory=dict, converter=_as_paths)
    formats: Mapping[str, Mapping[str, Any]] = field(factory=dict)
    """Formats of your own by name, each a mapping that `requires` the fields that identify it."""
    ignore_vars: tuple[str, ...] = field(default=(), converter=_as_tuple)
    keep_vars: tuple[str, ...] = field(default=(), converter=_as_tuple)
    """Vars to store as they are, though they look like credentials."""
    hide_vars: tuple[str, ...] = field(default=(), converter=_as_tuple)
    """Vars to mask, whatever they hold. This wins over `keep_vars`."""
    resolver: str = DEFAULT_RESOLVER
    merge: bool = False
    skip_invalid: bool = False
    partial: bool = False
    """Store the run as partial, since the caller knows that only a part of it was run."""
    auto_tags: Mapping[str, str] = field(factory=dict)
    """The commit and the branch, as CI names them. The producer's tags and `tags` come first."""

    def __attrs_post_init__(self) -> None:
        if wrong := type_error_in(self, Options):
            raise TypeError(wrong)

    @property
    def trusts_row_ids(self) -> bool:
        """Whether rows' ids tell runs apart. A field that the user names may be a row number."""
        return "row_id" not in self.mapping

    def choices(self) -> dict[str, Any]:
        """The options that affect what is stored, as the run's `options` column holds them."""
        given = {
            "suite": self.suite and mask_text(self.suite),
            "system": self.system and mask_text(self.system),
            "tags": mask(self.tags),
            "mapping": {name: list(paths) for name, paths in self.mapping.items()},
            "ignore_vars": sorted(set(self.ignore_vars)),
            "keep_vars": sorted(set(self.keep_vars)),
            "hide_vars": sorted(set(self.hide_vars)),
            "resolver": self.resolver if self.resolver != DEFAULT_RESOLVER else None,
        }
        return {STORED_AS.get(name, name): value for name, value in given.items() if value}
