"""The entry point: loads the plugins, finds the command, and turns errors into exit codes."""

import gc
import os
import pkgutil
import sys
from contextlib import redirect_stdout
from functools import partial
from typing import Any

import click

from evalkit._errors import EvalkitError, PluginError
from evalkit._plugins.descriptors import Command
from evalkit._plugins.registry import Plugins
from evalkit._process import tune_process
from evalkit._secrets.text import mask_text
from evalkit.cli._crashes import explain, is_exit_code
from evalkit.cli._flags import remember_flags
from evalkit.cli._process import Interrupts, prepare_streams
from evalkit.cli._settings import DISABLE, FORMATS, defaults_for, formats_in, read_settings
from evalkit.cli._terminal import fail, note

_HELP = """Ingest LLM-eval results, keep their history, and see what a change broke.

A RUN is a results file or folder, or a stored run: its id, `latest`, or `latest~1` for the
run before it in the same suite. `evalkit COMMAND --help` explains a command."""


class _Program(click.Group):
    """Imports a command only when it is run."""

    def __init__(self, plugins: Plugins, settings: dict[str, Any]) -> None:
        super().__init__(
            "evalkit",
            help=_HELP,
            context_settings={"obj": plugins, "help_option_names": ["-h", "--help"]},
        )
        click.version_option(package_name="evalkit-ingest", prog_name="evalkit")(self)
        self._plugins = plugins
        self._settings = settings
        self._summaries = dict(sorted((c.name, c.summary) for c in plugins.all(Command)))

    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(self._summaries)

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        with formatter.section("Commands"):
            formatter.write_dl(list(self._summaries.items()))

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in self._summaries:
            for plugin in self._plugins:
                if plugin.why_unavailable and not ctx.resilient_parsing:
                    note(plugin.why_unavailable)
            return None
        command = load_command(self._plugins.get(Command, cmd_name))
        remember_flags(ctx, command)
        ctx.meta[FORMATS] = formats_in(self._settings)
        loaders = {name: partial(self._load_or_stub, name) for name in self._summaries}
        ctx.default_map = {cmd_name: defaults_for(cmd_name, loaders, self._settings)}
        return command

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except EvalkitError as error:
            fail(error)  # here, while the command's flags are known
            ctx.exit(1)
        except click.BadParameter as error:  # it quotes the argument
            raise click.UsageError(mask_text(error.format_message()), error.ctx) from None
        except click.ClickException as error:
            said = error.format_message()
            if mask_text(said) == said:
                raise
            click.ClickException(mask_text(said)).show()
            ctx.exit(error.exit_code)
        except SystemExit as request:
            if is_exit_code(request):
                raise
            fail(explain(request))
            ctx.exit(1)
        except (EOFError, BrokenPipeError) as error:  # click would exit without naming the cause
            raise explain(error) from error

    def _load_or_stub(self, name: str) -> click.Command:
        try:
            return load_command(self._plugins.get(Command, name))
        except PluginError:
            return click.Command(name)


def load_command(command: Command) -> click.Command:
    """Import the click command that a plugin's `Command` points at."""
    failed = f"command {command.name} failed to load from {command.target}"
    try:
        with redirect_stdout(sys.stderr):
            loaded = pkgutil.resolve_name(command.target)
    except (Exception, SystemExit) as error:
        raise PluginError(f"{failed}: {error!r}") from error
    if not isinstance(loaded, click.Command):
        raise PluginError(f"{failed}: it is not a click command")
    return loaded


def main() -> None:
    """Run `evalkit` with the process's arguments, and exit."""
    tune_process()
    prepare_streams()
    interrupts = Interrupts()
    code: object = 1
    try:
        try:
            interrupts.start()
            _run()
        finally:
            interrupts.stop()
    except SystemExit as request:
        code = request.code
    except BaseException as error:  # which includes a panic in a library that is written in Rust
        if interrupts.received:
            note("Aborted!")
        else:
            fail(error if isinstance(error, EvalkitError) else explain(error))
    gc.freeze()  # spares the last collection, which would only delay the exit
    raise SystemExit(128 + interrupts.received if interrupts.received else code)


def _run() -> None:
    settings = read_settings()
    disabled = os.environ.get("EVALKIT_DISABLE_PLUGINS", settings.get(DISABLE, ""))
    names = disabled if isinstance(disabled, list) else str(disabled).replace(",", " ").split()
    with redirect_stdout(sys.stderr):  # standard output is for results only
        plugins = Plugins(disable=list(map(str, names)))
    try:
        _Program(plugins, settings).main(prog_name="evalkit")
    finally:
        sys.stdout.flush()  # now, while a failure can still be reported
