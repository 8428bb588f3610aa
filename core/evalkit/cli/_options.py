"""Options that several commands take."""

import functools
import os
from collections.abc import Callable, Sequence
from typing import Any

import click
from attrs import fields

from evalkit._options import DEFAULT_RESOLVER, Options
from evalkit._plugins.registry import open_store
from evalkit._store import Store
from evalkit.cli._settings import FORMATS, HIDE
from evalkit.cli._terminal import note

Decorator = Callable[[Callable[..., Any]], Callable[..., Any]]

_MAX_DEFAULT_JOBS = 4
"""Any more workers would only wait for the store, and each holds memory."""


def pairs(_: click.Context, option: click.Parameter, given: Sequence[str]) -> dict[str, str]:
    """The callback of a repeatable `KEY=VALUE` option."""
    found: dict[str, str] = {}
    for item in given:
        key, equals, value = (part.strip() for part in item.partition("="))
        if not key or not equals:
            raise click.BadParameter(f"{item!r} is not {option.metavar}")
        if found.setdefault(key, value) != value:
            raise click.BadParameter(f"{key!r} is given twice")
    return found


def _parse_mapping(context: click.Context, option: click.Parameter, given: Sequence[str]) -> Any:
    return {name.lower(): paths for name, paths in pairs(context, option, given).items()}


def _default_jobs() -> int:
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return min(cores or 1, _MAX_DEFAULT_JOBS)


def opened_store(location: str) -> Store:
    """Open a store that says when it waits for a lock, for up to EVALKIT_STORE_WAIT seconds."""
    store = open_store(location, click.get_current_context().obj)
    store.on_notice = note
    if seconds := os.environ.get("EVALKIT_STORE_WAIT"):
        if not seconds.replace(".", "", 1).isdecimal():
            raise click.UsageError("EVALKIT_STORE_WAIT must be a number of seconds")
        store.lock_timeout = float(seconds)
    return store


def store_option(default: str) -> Decorator:
    """`--store`, handed to the command as an opened `Store`."""
    return click.option(
        "--store",
        metavar="PATH",
        default=default,
        envvar="EVALKIT_STORE",
        callback=lambda _context, _option, location: opened_store(location),
        help="Where runs are kept: a DuckDB file, parquet:FOLDER or s3://BUCKET/PREFIX.  "
        f"[env: EVALKIT_STORE; default: {default}]",
    )


json_option = click.option("--json", "as_json", is_flag=True, help="Print JSON, for programs.")


def _var_option(verb: str, **settings: Any) -> Decorator:
    return click.option(f"--{verb}-var", f"{verb}_vars", metavar="NAME", multiple=True, **settings)


def _add_configured_hide_vars(
    context: click.Context, _option: click.Parameter, given: Sequence[str]
) -> Any:
    return (*(context.default_map or {}).get(HIDE, ()), *given)


_READING = (
    click.option("--merge", is_flag=True, help="Read the files as shards of one run."),
    click.option(
        "--map",
        "mapping",
        metavar="FIELD=PATH[,PATH]",
        multiple=True,
        callback=_parse_mapping,
        help="Say where your own file keeps a field, as in passed=eval.ok or 'passed=n>=4'.",
    ),
    click.option("--system", metavar="NAME", help="Name the system, in a file that has only one."),
    _var_option("ignore", help="Ignore this test variable when pairing cases."),
    _var_option(
        "hide", help="Mask this test variable as a secret.", callback=_add_configured_hide_vars
    ),
    _var_option("keep", help="Do not mask this test variable, though it looks like a secret."),
    click.option(
        "--resolver",
        metavar="NAME",
        default=DEFAULT_RESOLVER,
        help="The plugin that decides which rows are one case or one system.",
    ),
    click.option(
        "--skip-invalid", is_flag=True, help="Skip bad rows, and mark the run as partial."
    ),
    click.option(
        "--jobs",
        metavar="N",
        type=click.IntRange(min=1),
        default=_default_jobs,
        help=f"Processes for large inputs.  [default: one per core, up to {_MAX_DEFAULT_JOBS}]",
    ),
)


def option_group(*options: Decorator) -> Decorator:
    """Several options as one decorator, in the order in which `--help` lists them."""

    def decorate(command: Callable[..., Any]) -> Callable[..., Any]:
        for option in reversed(options):
            command = option(command)
        return command

    return decorate


def reading_options(format_flag: str = "--format") -> Decorator:
    """The options for reading files. The command gets `options`, an `Options`, and `jobs`.

    Any other option of the command that is named after a field of `Options` goes there too.
    """
    format_option = click.option(
        format_flag, "format", metavar="NAME", help="Read as this format instead of detecting it."
    )

    def decorate(command: Callable[..., Any]) -> Callable[..., Any]:
        @functools.wraps(command)
        def with_options(*args: Any, **given: Any) -> Any:
            chosen = {f.name: given.pop(f.name) for f in fields(Options) if f.name in given}
            formats = click.get_current_context().meta.get(FORMATS, {})
            return command(*args, options=Options(formats=formats, **chosen), **given)

        return option_group(format_option, *_READING)(with_options)

    return decorate
