"""Explains an exception that nothing expected, and names the plugin that it came from."""

import os
import re
import sys
import traceback
from types import FrameType

from evalkit._errors import EvalkitError, Location, PluginError
from evalkit._plugins.hookspecs import PROJECT

_DEBUG = "EVALKIT_DEBUG"
_OWN_PACKAGES = ("evalkit", "evalkit_plugins")
_COMMAND_CALLERS = ("evalkit.cli._main", "evalkit.cli._options")


def explain(error: BaseException) -> EvalkitError:
    if os.environ.get(_DEBUG):
        traceback.print_exception(error)
    frame, line = list(traceback.walk_tb(error.__traceback__))[-1]
    owners = _owners(error)
    hint = f"Raised at {frame.f_code.co_filename}:{line}. Set {_DEBUG}=1 to see the traceback."
    if isinstance(error, SystemExit):
        cause = f"it called sys.exit({error.code!r})"
    else:
        cause = f"{type(error).__name__}: {error}"
    if owners and owners[-1]:
        return PluginError(f"plugin {owners[-1]} failed: {cause}", hint=hint)
    if isinstance(error, OSError):
        where = Location(str(error.filename)) if error.filename else None
        return EvalkitError(str(error.strerror or error).lower(), location=where)
    if isinstance(error, MemoryError):
        return EvalkitError("out of memory")
    if given := _invalid_text():
        return EvalkitError(f"{given} is not valid UTF-8", hint="Rename it, or type it again.")
    return EvalkitError(f"internal error: {cause}", hint=hint)


def is_exit_code(request: SystemExit) -> bool:
    """Whether a command chose its own exit code, rather than a plugin that evalkit called."""
    if not isinstance(request.code, int | None):
        return False
    frame, _ = list(traceback.walk_tb(request.__traceback__))[-1]
    return _package(frame) in _OWN_PACKAGES or None not in _owners(request)


def _owners(error: BaseException) -> list[str | None]:
    """For each frame below the CLI's: its plugin, or None for evalkit. Libraries are left out."""
    packages = _packages()
    frames = (frame for frame, _ in traceback.walk_tb(error.__traceback__))
    called = (_package(f) for f in frames if f.f_globals.get("__name__") not in _COMMAND_CALLERS)
    return [packages[package] for package in called if package in packages]


def _packages() -> dict[str, str | None]:
    from importlib_metadata import entry_points

    plugins = {
        entry.module.partition(".")[0]: f"{entry.name} ({entry.dist.name} {entry.dist.version})"
        for entry in entry_points(group=PROJECT)
        if entry.dist
    }
    return {**plugins, **dict.fromkeys(_OWN_PACKAGES)}


def _package(frame: FrameType) -> str:
    return str(frame.f_globals.get("__name__")).partition(".")[0]


def _invalid_text() -> str | None:
    """Name an argument, variable or folder that is not UTF-8, which no database accepts."""
    given = {f"the argument {word!r}": word for word in sys.argv[1:]}
    given |= {
        f"the variable {name}": value
        for name, value in os.environ.items()
        if name.startswith(("EVALKIT_", "AWS_")) or name in ("TMPDIR", "HOME")
    }
    given["the working folder's name"] = os.path.abspath(os.curdir)
    return next((name for name, text in given.items() if re.search("[\ud800-\udfff]", text)), None)
