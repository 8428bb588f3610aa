"""Prints titled tables, and cuts long lists short."""

from collections.abc import Iterable, Sequence

import click

from evalkit import cli, counted
from evalkit_plugins.rendering.outline import Section
from evalkit_plugins.rendering.text_diff import diff

MOST_ROWS = 20
_MOST_CAUSES = 4
_DIFF_COLOURS = {"-": "red", "+": "green"}

all_option = click.option(
    "--all", "whole", is_flag=True, help=f"Show whole lists, not only the first {MOST_ROWS} rows."
)
by_option = click.option(
    "--by", metavar="KEY", help="Break the results down by a metadata key, a var, or `task`."
)


def print_causes(causes: Sequence[tuple[str, str]], *, whole: bool) -> None:
    """Print the summary and the example of each group of failures."""
    shown = causes if whole else causes[:_MOST_CAUSES]
    for summary, example in shown:
        cli.say(f"  * {summary}", bold=True)
        cli.say(f"    {example}")
    if more := len(causes) - len(shown):
        cli.say(f"  … and {counted(more, 'smaller group')}; --all lists them")


def print_sections(sections: Iterable[Section], *, whole: bool) -> None:
    for section in sections:
        if not section.rows:
            continue
        rows = section.rows[:MOST_ROWS] if section.is_list and not whole else section.rows
        cli.say()
        cli.say(section.title, bold=True, underline=True)
        cli.print_table(section.header, rows, right=section.right)
        if more := len(section.rows) - len(rows):
            cli.say(f"… and {more:,} more; --all lists them")


def print_diff(before: str | None, after: str | None) -> None:
    for line in diff(before, after):
        cli.say(f"  {line[0]} {line[1:].expandtabs(4)}", fg=_DIFF_COLOURS.get(line[0]))
