"""Rewrite the end of docs/commands.md from the commands' own help."""

import inspect
import pkgutil
from pathlib import Path

import click

import evalkit
import evalkit.cli

PAGE = Path(__file__).with_name("commands.md")
MARK = "<!-- What follows is written by docs/write_command_reference.py. -->\n"
READING = "Options for reading files"


def _option_rows(command, context):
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
    rows = _option_rows(command, context)
    is_reading = set(shared[1:]) <= set(rows)
    yield from _table([row for row in rows if not (is_reading and row in shared)])
    if is_reading:
        yield from (
            f"It also takes the [{READING.lower()}](#{READING.lower().replace(' ', '-')}).",
            "",
        )
    for inner_name, inner in getattr(command, "commands", {}).items():
        yield from _section(f"{name} {inner_name}", inner, shared)


def page():
    reading = click.command()(evalkit.cli.reading_options()(lambda: None))
    shared = _option_rows(reading, click.Context(reading))
    lines = ["", f"## {READING}", "", *_table(shared)]
    for command in sorted(evalkit.Plugins().all(evalkit.Command), key=lambda item: item.name):
        lines += _section(command.name, pkgutil.resolve_name(command.target), shared)
    return PAGE.read_text(encoding="utf-8").partition(MARK)[0] + MARK + "\n".join(lines)


if __name__ == "__main__":
    PAGE.write_text(page(), encoding="utf-8")
