"""Loads plugins one by one, so that a broken one harms no other."""

from collections.abc import Callable, Collection, Iterator
from typing import TYPE_CHECKING, TypeVar, get_args

import pluggy
from attrs import field, frozen

from evalkit._errors import PluginError
from evalkit._plugins import hookspecs
from evalkit._plugins.descriptors import Command, Reader, Resolver, StoreType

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
        package = self._entry_point and self._entry_point.dist
        return f"{package.name} {package.version}" if package else None

    def __str__(self) -> str:
        return f"{self.name} ({self.distribution or 'registered in this process'})"


class Plugins:
    """The installed plugins, less those named in `disable`, and any that you register."""

    def __init__(self, *, installed: bool = True, disable: Collection[str] = ()) -> None:
        self._plugins: list[Plugin] = []
        if installed:
            from importlib_metadata import entry_points

            for entry in sorted(entry_points(group=hookspecs.PROJECT), key=lambda e: e.name):
                self._plugins.append(
                    Plugin(entry.name, disabled=True, entry_point=entry)
                    if entry.name in disable
                    else _load(entry.name, entry.load, entry)
                )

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
        """Every `Reader`, `Resolver`, `StoreType` or `Command`, namesakes included."""
        return [item for plugin in self for item in plugin.provides if isinstance(item, kind)]

    def get(self, kind: type[D], name: str) -> D:
        """The one `Reader`, `Resolver`, `StoreType` or `Command` of that name."""
        found = [item for item in self.all(kind) if item.name == name]
        if len(found) == 1:
            return found[0]
        if found:
            owners = [str(p) for p in self if any(item in p.provides for item in found)]
            raise PluginError(
                f"the {kind.kind} name {name!r} is taken by both {' and '.join(owners)}",
                hint="Uninstall one, or name it under `disable_plugins` in evalkit.toml.",
            )
        known = ", ".join(sorted({item.name for item in self.all(kind)})) or "none"
        broken = "".join(f"\nPlugin {p} failed to load: {p.error}" for p in self if p.error)
        raise PluginError(f"there is no {kind.kind} {name!r}", hint=f"Installed: {known}.{broken}")


def _load(name: str, load: Callable[[], object], entry: "EntryPoint | None") -> Plugin:
    try:
        return Plugin(name, tuple(_descriptors(load())), entry_point=entry)
    except PluginError as error:
        return Plugin(name, error=error.message, entry_point=entry)
    except (Exception, SystemExit) as error:
        return Plugin(name, error=f"{type(error).__name__}: {error}", entry_point=entry)


def _descriptors(plugin: object) -> Iterator[Descriptor]:
    manager = pluggy.PluginManager(hookspecs.PROJECT)
    manager.add_hookspecs(hookspecs)
    manager.register(plugin)
    implemented = [caller.name for caller in manager.get_hookcallers(plugin) or ()]
    if not implemented:
        raise PluginError("it has no function marked with @evalkit.hookimpl")
    for hook in implemented:
        if hook not in _HOOKS:
            raise PluginError(f"{hook} is not a hook; the hooks are {', '.join(_HOOKS)}")
        for items in getattr(manager.hook, hook)():
            for item in items:
                if not isinstance(item, _HOOKS[hook]):
                    got, wanted = type(item).__name__, _HOOKS[hook].__name__
                    raise PluginError(f"{hook} yielded a {got}, not an evalkit.{wanted}")
                yield item
