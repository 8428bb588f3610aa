"""Loads plugins one by one, so that a broken one harms no other."""

import os
import re
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from functools import partial
from typing import TYPE_CHECKING, NoReturn, TypeVar, get_args

import pluggy
from attrs import evolve, field, frozen

from evalkit._errors import PluginError, StoreError
from evalkit._plugins import hookspecs
from evalkit._plugins.descriptors import Claim, Command, Reader, Resolver, StoreType
from evalkit._source.source import Source
from evalkit._store import Store

if TYPE_CHECKING:
    from importlib_metadata import EntryPoint

Descriptor = Reader | Resolver | StoreType | Command
D = TypeVar("D", bound=Descriptor)

_HOOKS = {f"evalkit_{kind.kind}s": kind for kind in get_args(Descriptor)}


@frozen
class Plugin:
    """A plugin, with what it provides or the reason why it provides nothing."""

    name: str
    provides: tuple[Descriptor, ...] = ()
    error: str | None = None
    disabled: bool = False
    _entry_point: "EntryPoint | None" = field(default=None, repr=False)

    @property
    def distribution(self) -> str | None:
        """The name and version of the package that it came in."""
        facts = self._entry_point and self._entry_point.dist and self._entry_point.dist.metadata
        return f"{facts['Name']} {facts['Version']}" if facts else None

    @property
    def why_unavailable(self) -> str | None:
        """A sentence on why it provides nothing, if it failed or is switched off."""
        if self.error:
            return f"Plugin {self} failed to load: {self.error}"
        return f"Plugin {self} is switched off" if self.disabled else None

    def __str__(self) -> str:
        return f"{self.name} ({self.distribution or 'registered in this process'})"


class Plugins:
    """The installed plugins, and any that you register.

    Those named in `disable`, by their own name or their distribution's, are never imported.
    """

    def __init__(self, *, installed: bool = True, disable: Collection[str] = ()) -> None:
        self._plugins: list[Plugin] = []
        if installed:
            from importlib_metadata import entry_points

            names = {disable} if isinstance(disable, str) else set(disable)
            for entry in sorted(entry_points(group=hookspecs.PROJECT), key=lambda e: e.name):
                if names and (entry.name in names or (entry.dist and entry.dist.name in names)):
                    self._plugins.append(Plugin(entry.name, disabled=True, entry_point=entry))
                else:
                    self._plugins.append(_load(entry.name, entry.load, entry))

    def __iter__(self) -> Iterator[Plugin]:
        return iter(self._plugins)

    def register(self, plugin: object, name: str | None = None) -> None:
        """Add a module or an object whose hooks are marked with `hookimpl`."""
        name = name or getattr(plugin, "__name__", None) or type(plugin).__name__
        loaded = _load(name, lambda: plugin, None)
        if loaded.error:
            raise PluginError(f"plugin {name} cannot be registered: {loaded.error}")
        self._plugins.append(loaded)

    def all(self, kind: type[D]) -> list[D]:
        """Every `Reader`, `Resolver`, `StoreType` or `Command`, even those that share a name."""
        return [item for plugin in self for item in plugin.provides if isinstance(item, kind)]

    def get(self, kind: type[D], name: str) -> D:
        """The one `Reader`, `Resolver`, `StoreType` or `Command` of that name."""
        found = [item for item in self.all(kind) if item.name == name]
        if len(found) == 1:
            return found[0]
        if found:
            raise self._clash(kind, name)
        known = ", ".join(sorted({item.name for item in self.all(kind)})) or "none"
        hint = "\n".join(
            [f"Installed: {known}.", *(p.why_unavailable for p in self if p.why_unavailable)]
        )
        raise PluginError(f"there is no {kind.kind} {name!r}", hint=hint)

    def readers(self) -> list[Reader]:
        """A reader for each name. Readers that share a name claim their files, but refuse them."""
        named: dict[str, list[Reader]] = {}
        for reader in self.all(Reader):
            named.setdefault(reader.name, []).append(reader)
        return [
            found[0] if len(found) == 1 else self._clashing_reader(found)
            for found in named.values()
        ]

    def _clashing_reader(self, readers: Sequence[Reader]) -> Reader:
        name = readers[0].name
        claim, read = partial(_best_claim, readers), partial(_refuse, self._clash(Reader, name))
        return Reader(name, claim, read, claims_folders=True)

    def _clash(self, kind: type[D], name: str) -> PluginError:
        owners = [
            str(plugin)
            for plugin in self
            for item in plugin.provides
            if isinstance(item, kind) and item.name == name
        ]
        return PluginError(
            f"the {kind.kind} name {name!r} is taken by both {' and '.join(owners)}",
            hint="Uninstall one, or name it or its distribution under `disable_plugins` "
            "in evalkit.toml, or in `Plugins(disable=[...])`.",
        )


def given_or_installed(plugins: Plugins | None) -> Plugins:
    if not isinstance(plugins, Plugins | None):
        raise TypeError(f"plugins must be an evalkit.Plugins, not {type(plugins).__name__}")
    return plugins or Plugins()


def open_store(location: Store | str | os.PathLike[str], plugins: Plugins | None = None) -> Store:
    """The store at a path, or at `KIND:WHERE`. Nothing is created until a run is added."""
    if isinstance(location, Store):
        return location
    if not isinstance(location, str | os.PathLike):
        raise TypeError(
            f"a store must be a path or an evalkit.Store, not {type(location).__name__}"
        )
    plugins = given_or_installed(plugins)
    # One letter before the colon is a Windows drive.
    if isinstance(location, str) and (named := re.match(r"([a-z][\w+-]+):(.*)", location, re.S)):
        return plugins.get(StoreType, named[1]).open(named[2])
    kinds = [kind for kind in plugins.all(StoreType) if kind.opens_plain_paths]
    if len(kinds) != 1:
        names = " and ".join(kind.name for kind in kinds)
        raise StoreError(
            f"both {names} open plain paths" if kinds else "no installed store opens plain paths",
            hint="Name the kind of store, as in KIND:PATH. `evalkit plugins` lists them.",
        )
    return kinds[0].open(os.fspath(location))


def _best_claim(readers: Sequence[Reader], source: Source) -> Claim | None:
    claims = filter(None, (reader.claim_on(source) for reader in readers))
    return max(claims, key=lambda claim: claim.strength, default=None)


def _refuse(clash: PluginError, source: Source) -> NoReturn:
    raise PluginError(clash.message, location=source.locate(None), hint=clash.hint)


def _load(name: str, load: Callable[[], object], entry: "EntryPoint | None") -> Plugin:
    try:
        provides = tuple(_versioned(item, entry) for item in _descriptors(load()))
        return Plugin(name, provides, entry_point=entry)
    except PluginError as error:
        cause = error.message
    except SystemExit as error:
        cause = f"it called sys.exit({error.code!r})"
    except Exception as error:
        cause = f"{type(error).__name__}: {error}"
    return Plugin(name, error=cause, entry_point=entry)


def _versioned(item: Descriptor, entry: "EntryPoint | None") -> Descriptor:
    if isinstance(item, Reader) and not item.version and entry and entry.dist:
        return evolve(item, version=entry.dist.version)
    return item


def _descriptors(plugin: object) -> Iterator[Descriptor]:
    manager = pluggy.PluginManager(hookspecs.PROJECT)
    manager.add_hookspecs(hookspecs)
    manager.register(plugin)
    implemented = [caller.name for caller in manager.get_hookcallers(plugin) or ()]
    for hook in _HOOKS:
        if hasattr(plugin, hook) and hook not in implemented:
            raise PluginError(f"{hook} is not marked with @evalkit.hookimpl")
    if not implemented:
        raise PluginError("it has no function marked with @evalkit.hookimpl")
    for hook in implemented:
        if hook not in _HOOKS:
            raise PluginError(f"{hook} is not a hook; the hooks are {', '.join(_HOOKS)}")
        for items in getattr(manager.hook, hook)():
            if not isinstance(items, Iterable):
                raise PluginError(f"{hook} returned a {type(items).__name__}; it must yield")
            for item in items:
                _check_descriptor(item, hook)
                yield item


def _check_descriptor(item: object, hook: str) -> None:
    got, wanted = type(item).__name__, _HOOKS[hook]
    if not isinstance(item, wanted):
        raise PluginError(f"{hook} yielded a {got}, not an evalkit.{wanted.__name__}")
    for attribute in ("name", "summary", "version"):
        if not isinstance(getattr(item, attribute, ""), str):
            raise PluginError(f"{hook} yielded a {got} whose {attribute} is not text")
