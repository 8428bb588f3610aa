"""What `compare` and `gate` share: the options that say what to compare, and the printing."""

import functools
from collections.abc import Callable
from typing import Any

import click
from attrs import fields

from evalkit import Options, cli
from evalkit_plugins.analysis.comparison import Comparison, Policy
from evalkit_plugins.rendering import outline

_COLOURS = {"pass": "green", "fail": "red", "cannot-judge": "yellow", "-": "red", "+": "green"}
_MOST_ROWS = 20

_OPTIONS = (
    click.option("--metric", metavar="NAME", help="Compare this metric instead of the verdict."),
    click.option(
        "--lower-is-better", is_flag=True, help="A fall in the score or metric is a gain."
    ),
    click.option(
        "--score-drop",
        metavar="AMOUNT",
        type=click.FloatRange(min=0),
        help="How far a score must fall to be broken.  [default: half the baseline's range]",
    ),
    click.option("--pair", "pairs", metavar="OLD=NEW", multiple=True, help="Pair two systems."),
    click.option(
        "--pair-by-position", is_flag=True, help="Pair cases that have nothing but their number."
    ),
)


def policy_options(command: Callable[..., Any]) -> Callable[..., Any]:
    """The command gets `policy`, made of all its options that are named after its fields."""

    @functools.wraps(command)
    def with_policy(*args: Any, options: Options, **given: Any) -> Any:
        chosen = {
            field.name: given.pop(field.name) for field in fields(Policy) if field.name in given
        }
        policy = Policy(ignore_vars=options.ignore_vars, **chosen)
        return command(*args, options=options, policy=policy, **given)

    return functools.reduce(lambda inner, option: option(inner), reversed(_OPTIONS), with_policy)


def print_comparison(found: Comparison, *, with_diffs: bool = False, whole: bool = False) -> None:
    cli.say(outline.headline(found), bold=True, fg=_COLOURS[found.verdict])
    for reason in found.reasons + found.notes:
        cli.say(f"  - {reason.message}")
    most = None if whole else _MOST_ROWS
    for section in outline.sections(found):
        rows = section.rows[: most if section.is_list else None]
        cli.say()
        cli.say(section.title, bold=True, underline=True)
        cli.print_table(section.header, rows, right=section.right)
        if len(rows) < len(section.rows):
            cli.say(f"… and {len(section.rows) - len(rows):,} more; --all lists them")
    for status in ("broke", "fixed", "noisy") if with_diffs else ():
        for cell in found.having(status)[:most]:
            cli.say()
            cli.say(f"{status}: {cell.case} on {cell.system}", bold=True)
            for line in outline.diff(cell.base_output, cell.output):
                cli.say(f"  {line[0]} {line[1:].expandtabs(4)}", fg=_COLOURS.get(line[0]))


all_option = click.option(
    "--all", "whole", is_flag=True, help=f"List more than {_MOST_ROWS} of a kind."
)
