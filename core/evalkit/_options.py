"""How the user wants a source to be read."""

from collections.abc import Mapping, Sequence
from typing import Any

from attrs import field, frozen

DEFAULT_RESOLVER = "default"


def _as_tuple(names: str | Sequence[str]) -> tuple[str, ...]:
    return (names,) if isinstance(names, str) else tuple(names)


def _as_paths(mapping: Mapping[str, str | Sequence[str]]) -> dict[str, tuple[str, ...]]:
    return {name: _as_tuple(paths) for name, paths in mapping.items()}


@frozen(kw_only=True)
class Options:
    """The options of `evalkit ingest`, under the same names."""

    format: str | None = None
    suite: str | None = None
    system: str | None = None
    tags: Mapping[str, str] = field(factory=dict)
    mapping: Mapping[str, tuple[str, ...]] = field(factory=dict, converter=_as_paths)
    ignore_vars: tuple[str, ...] = field(default=(), converter=_as_tuple)
    resolver: str = DEFAULT_RESOLVER
    merge: bool = False
    skip_invalid: bool = False
    auto_tags: Mapping[str, str] = field(factory=dict)
    """Tags that say where the ingest ran. Unlike `tags`, they never make a run a new one."""

    def choices(self) -> dict[str, Any]:
        """The options that shape a stored run, by their names on the command line."""
        given = {
            "suite": self.suite,
            "system": self.system,
            "tag": dict(self.tags),
            "map": {name: list(paths) for name, paths in self.mapping.items()},
            "ignore-var": sorted(set(self.ignore_vars)),
            "resolver": self.resolver if self.resolver != DEFAULT_RESOLVER else None,
        }
        return {name: value for name, value in given.items() if value}
