"""Rewrites the Python arguments in the library's messages as command-line flags."""

import ast
import re
import shlex

import click
from attrs import fields

from evalkit._options import STORED_AS, Options

_KEY = "evalkit.flags"
_ARGUMENT = re.compile(r"`(\w+)=([^`]+)`")


def remember_flags(context: click.Context, command: click.Command) -> None:
    """Record the command's flags, and the reading flags that a stored run's warnings may name."""
    reading = {
        f.name: "--" + STORED_AS.get(f.name, f.name).replace("_", "-") for f in fields(Options)
    }
    own = {p.name: max(p.opts, key=len) for p in command.params if isinstance(p, click.Option)}
    context.meta[_KEY] = reading | own


def with_flags(message: str) -> str:
    """Respell each option of the running command: `ignore_vars=['day']` as `--ignore-var day`."""
    context = click.get_current_context(silent=True)
    flags = context.meta.get(_KEY, {}) if context else {}
    return _ARGUMENT.sub(
        lambda found: _as_typed(flags[found[1]], found[2]) if found[1] in flags else found[0],
        message,
    )


def _as_typed(flag: str, python: str) -> str:
    try:
        value = ast.literal_eval(python)
    except (ValueError, SyntaxError, TypeError):
        return f"{flag} {python}"  # a placeholder, such as NAME
    if value is True or value is ...:
        return flag
    return " ".join(f"{flag} {shlex.quote(word)}" for word in as_words(value))


def as_words(value: object) -> list[str]:
    """A value as command-line arguments, one for each repetition of its flag."""
    if isinstance(value, dict):
        return [f"{key}={','.join(as_words(item))}" for key, item in value.items()]
    return list(map(str, value)) if isinstance(value, list) else [str(value)]
