"""Prints titled tables, and cuts long lists short."""

from collections.abc import Iterable

import click

from evalkit import cli
from evalkit_plugins.rendering.outline import Section

MOST_ROWS = 20

all_option = click.option(
    "--all", "whole", is_flag=True, help=f"Do not cut lists at {MOST_ROWS} rows."
)


def print_sections(sections: Iterable[Section], *, whole: bool) -> None:
    for section in sections:
        rows = section.rows[: MOST_ROWS if section.is_list and not whole else None]
        cli.say()
        cli.say(section.title, bold=True, underline=True)
        cli.print_table(section.header, rows, right=section.right)
        if more := len(section.rows) - len(rows):
            cli.say(f"… and {more:,} more; --all lists them")
