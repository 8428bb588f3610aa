"""`evalkit.toml`: defaults for the commands' options."""

from collections.abc import Callable, Collection, Iterable, Mapping
from pathlib import Path
from typing import Any

import click

from evalkit._errors import InputError, Location
from evalkit.cli._flags import as_words

FILE = "evalkit.toml"
DISABLE = "disable_plugins"
FORMATS = "formats"
HIDE = "hide_vars"
"""The one setting whose lists are joined, not overridden: hiding more must never reveal a var."""


class InheritingCommand(click.Command):
    """A command that also takes the settings in another's table, for the options they share."""

    def __init__(self, *args: Any, inherits: str, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.inherits = inherits


def read_settings() -> dict[str, Any]:
    if not Path(FILE).is_file():
        return {}
    import tomllib

    try:
        settings = tomllib.loads(Path(FILE).read_text(encoding="utf-8-sig"))
    except (tomllib.TOMLDecodeError, UnicodeError, OSError) as error:
        raise InputError(str(error), location=Location(FILE)) from None
    return _with_underscores(settings)


def formats_in(settings: Mapping[str, Any]) -> dict[str, dict[str, list[str]]]:
    """The mapping in each `[formats.NAME]` table."""
    tables = settings.get(FORMATS, {})
    if not isinstance(tables, dict) or not all(isinstance(t, dict) for t in tables.values()):
        raise InputError(f"each format is a table, as in [{FORMATS}.NAME]", location=Location(FILE))
    return {
        name: {field: list(filter(None, as_words(v))) for field, v in _with_underscores(t).items()}
        for name, t in tables.items()
    }


def defaults_for(
    name: str, commands: Mapping[str, Callable[[], click.Command]], settings: Mapping[str, Any]
) -> dict[str, Any]:
    """A command's defaults: top-level settings, then an inherited table, then its own table."""
    command = commands[name]()
    options = _options_of(command)
    defaults = {}
    for key, value in settings.items():
        if key in options and key not in commands:
            defaults[key] = value
        elif key not in (DISABLE, FORMATS) and not (key in commands and isinstance(value, dict)):
            known = {option for load in commands.values() for option in _options_of(load())}
            if key not in known:
                raise _unknown(key, "", [*known, *commands, DISABLE, FORMATS])
    inherited = {}
    if isinstance(command, InheritingCommand) and command.inherits in commands:
        table = _table(command.inherits, _options_of(commands[command.inherits]()), settings)
        inherited = {key: value for key, value in table.items() if key in options}
    arguments: dict[str, Any] = {}
    for layer in (defaults, inherited, _table(name, options, settings)):
        for key, value in layer.items():
            own, argument = str(options[key].name), _as_argument(value, options[key])
            arguments[own] = [*arguments.get(own, ()), *argument] if own == HIDE else argument
    return arguments


def _table(name: str, options: Collection[str], settings: Mapping[str, Any]) -> dict[str, Any]:
    given = settings.get(name)
    table = _with_underscores(given) if isinstance(given, dict) else {}
    for key in table:
        if key not in options:
            raise _unknown(key, f" in [{name}]", options)
    return table


def _with_underscores(table: Mapping[str, Any]) -> dict[str, Any]:
    return {key.replace("-", "_"): value for key, value in table.items()}


def _options_of(command: click.Command) -> dict[str, click.Option]:
    """Each option by its setting's name. A repeatable option also has the plural."""
    options = {}
    for option in command.params:
        for flag in option.opts:
            if isinstance(option, click.Option) and flag.startswith("--"):
                name = flag[2:].replace("-", "_")
                options[name] = option
                if option.multiple:
                    options[name + "s"] = option
    return options


def _as_argument(value: Any, option: click.Option) -> Any:
    """A setting as it would be typed, so that the option checks it in its usual way."""
    if option.multiple:
        return as_words(value)
    if isinstance(value, list | dict):
        raise InputError(f"{option.opts[-1][2:]} takes one value", location=Location(FILE))
    return str(value)


def _unknown(key: str, where: str, known: Iterable[str]) -> InputError:
    from difflib import get_close_matches

    close = get_close_matches(key, list(known), 1)
    return InputError(
        f"unknown setting {key!r}{where}",
        location=Location(FILE),
        hint=f"Did you mean {close[0]!r}?" if close else "Settings are named after the options.",
    )
