from collections.abc import Iterator
from typing import Any

import click

from evalkit import Command, Plugin, PluginError, Plugins, cli

_OWN_PACKAGE = __name__.partition(".")[0] + "."


@click.command()
@cli.json_option
@click.pass_obj
def plugins(installed: Plugins, as_json: bool) -> None:
    """List the plugins with what each provides, and any that failed to load."""
    listed = [_described(plugin, installed) for plugin in installed]
    if as_json:
        cli.print_json({"plugins": listed})
        return
    rows = [
        (item["kind"], item["name"], plugin["name"], plugin["distribution"], item["summary"])
        for plugin in listed
        for item in plugin["provides"]
    ]
    rows.sort(key=lambda row: ("reader", "resolver", "store", "command").index(row[0]))
    cli.print_table(["kind", "name", "plugin", "distribution", "summary"], rows)
    for plugin, described in zip(installed, listed, strict=True):
        if plugin.why_unavailable:
            cli.say(plugin.why_unavailable, fg="red" if plugin.error else None)
        for problem in described["problems"]:
            cli.say(f"Plugin {plugin}: {problem}", fg="red")


def _problems(plugin: Plugin, installed: Plugins) -> Iterator[str]:
    """Errors that would otherwise show only on use: a name clash, or a command's failed import."""
    for item in plugin.provides:
        try:
            installed.get(type(item), item.name)
            # Importing the built-in commands would double the time that this takes.
            if isinstance(item, Command) and not item.target.startswith(_OWN_PACKAGE):
                cli.load_command(item)
        except PluginError as error:
            yield error.message


def _status(plugin: Plugin) -> str:
    if plugin.error:
        return "failed"
    return "disabled" if plugin.disabled else "ok"


def _described(plugin: Plugin, installed: Plugins) -> dict[str, Any]:
    return {
        "name": plugin.name,
        "distribution": plugin.distribution,
        "status": _status(plugin),
        "error": plugin.error,
        "problems": list(_problems(plugin, installed)),
        "provides": [
            {"kind": item.kind, "name": item.name, "summary": item.summary}
            for item in plugin.provides
        ],
    }
