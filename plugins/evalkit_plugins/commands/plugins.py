from typing import Any

import click

from evalkit import Plugin, Plugins, cli


@click.command()
@cli.json_option
@click.pass_obj
def plugins(installed: Plugins, as_json: bool) -> None:
    """List the plugins with what each provides, and any that failed to load."""
    listed = [_described(plugin) for plugin in installed]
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
    for plugin in installed:
        if plugin.error:
            cli.say(f"Plugin {plugin} failed to load: {plugin.error}", fg="red")
        elif plugin.disabled:
            cli.say(f"Plugin {plugin} is switched off")


def _described(plugin: Plugin) -> dict[str, Any]:
    return {
        "name": plugin.name,
        "distribution": plugin.distribution,
        "status": "failed" if plugin.error else "disabled" if plugin.disabled else "ok",
        "error": plugin.error,
        "provides": [
            {"kind": item.kind, "name": item.name, "summary": item.summary}
            for item in plugin.provides
        ],
    }
