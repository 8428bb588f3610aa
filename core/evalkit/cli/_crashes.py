"""Explains an exception that nothing expected, and names the plugin that it came from."""

import os
import sys
import traceback
from types import FrameType

from evalkit._errors import EvalkitError, Location, PluginError
from evalkit._plugins.hookspecs import PROJECT
from evalkit._secrets import mask_urls

DISTRIBUTION = "evalkit-ingest"
_DEBUG = "EVALKIT_DEBUG"


def explain(error: BaseException) -> EvalkitError:
    if os.environ.get(_DEBUG):
        traceback.print_exception(error)
    frame, line = list(traceback.walk_tb(error.__traceback__))[-1]
    owners = _owners(error)
    hint = f"Raised at {frame.f_code.co_filename}:{line}. Set {_DEBUG}=1 to see the traceback."
    if isinstance(error, SystemExit):
        cause = mask_urls(f"it called sys.exit({error.code!r})")
    else:
        cause = mask_urls(f"{type(error).__name__}: {error}")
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
    frames = [frame for frame, _ in traceback.walk_tb(request.__traceback__)]
    callers = [f for f in frames if not _module(f).startswith(("evalkit.cli", "click"))]
    if len(callers) == 1:  # the usual case, which needs no look at the installed packages
        return True
    packages = _packages()
    return len({packages[p] for p in map(_package, callers) if p in packages}) <= 1


def _owners(error: BaseException) -> list[str | None]:
    """The plugin behind each frame, or None for evalkit. Other libraries' frames are left out."""
    packages = _packages()
    called = (_package(frame) for frame, _ in traceback.walk_tb(error.__traceback__))
    return [packages[package] for package in called if package in packages]


def _packages() -> dict[str, str | None]:
    from importlib_metadata import entry_points

    packages: dict[str, str | None] = {"evalkit": None}
    for entry in entry_points(group=PROJECT):
        is_own = not entry.dist or entry.dist.name == DISTRIBUTION
        plugin = entry.dist and f"{entry.name} ({entry.dist.name} {entry.dist.version})"
        packages.setdefault(entry.module.partition(".")[0], None if is_own else plugin)
    return packages


def _module(frame: FrameType) -> str:
    return str(frame.f_globals.get("__name__"))


def _package(frame: FrameType) -> str:
    return _module(frame).partition(".")[0]


def _invalid_text() -> str | None:
    """What the user gave that is not UTF-8. Files may be named so, but no database takes it."""
    given = {f"the argument {word!r}": word for word in sys.argv[1:]}
    given |= {
        f"the variable {name}": value
        for name, value in os.environ.items()
        if name.startswith(("EVALKIT_", "AWS_")) or name in ("TMPDIR", "HOME")
    }
    given["the working folder's name"] = os.path.abspath(os.curdir)
    return next((name for name, text in given.items() if not _is_utf8(text)), None)


def _is_utf8(text: str) -> bool:
    return text.encode(errors="replace").decode() == text
