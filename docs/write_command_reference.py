"""Rewrite the end of docs/commands.md from the commands' own help."""

import inspect
import pkgutil
from pathlib import Path

import click

import evalkit
import evalkit.cli
from evalkit_plugins.analysis.comparison.commands.options import gate_options, policy_options

PAGE = Path(__file__).with_name("commands.md")
MARK = "<!-- What follows is written by docs/write_command_reference.py. -->\n"
SHARED = {
    "Options for reading files": evalkit.cli.reading_options(),
    "Options for comparing": policy_options,
    "Options for gating": gate_options,
}
"""The groups of options that several commands take. Each is listed once."""


def _option_rows(command):
    context = click.Context(command)
    records = (
        param.get_help_record(context)
        for param in command.params
        if isinstance(param, click.Option)
    )
    return [
        "| `{}` | {} |".format(*(" ".join(text.split()).replace("|", "\\|") for text in record))
        for record in filter(None, records)
    ]


def _table(rows):
    return ["| Option | Meaning |", "|---|---|", *rows, ""] if rows else []


def _section(name, command, shared):
    context = click.Context(command, info_name=name)
    usage = " ".join(
        piece for piece in command.collect_usage_pieces(context) if "OPTIONS" not in piece
    )
    yield from (f"## `{f'evalkit {name} {usage}'.strip()}`", "", inspect.cleandoc(command.help), "")
    rows, links = _option_rows(command), []
    for title, group in shared.items():
        if set(group[1:]) <= set(rows):  # a command may have its own --format or --baseline
            rows = [row for row in rows if row not in group]
            links.append(
                f"[{title.removeprefix('Options for ')}](#{title.lower().replace(' ', '-')})"
            )
    yield from _table(rows)
    if links:
        yield from (f"It also takes the options for {', '.join(links)}.", "")
    for inner_name, inner in getattr(command, "commands", {}).items():
        yield from _section(f"{name} {inner_name}", inner, shared)


def page():
    shared = {
        title: _option_rows(click.command()(add_options(lambda: None)))
        for title, add_options in SHARED.items()
    }
    lines = [""]
    for title, rows in shared.items():
        lines += [f"## {title}", "", *_table(rows)]
    for command in sorted(evalkit.Plugins().all(evalkit.Command), key=lambda item: item.name):
        lines += _section(command.name, pkgutil.resolve_name(command.target), shared)
    return PAGE.read_text(encoding="utf-8").partition(MARK)[0] + MARK + "\n".join(lines)


if __name__ == "__main__":
    PAGE.write_text(page(), encoding="utf-8")
