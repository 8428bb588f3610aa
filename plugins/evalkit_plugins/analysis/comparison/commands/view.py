"""What `compare` and `gate` share: the options that say what to compare, and the printing."""

import functools
from collections.abc import Callable
from typing import Any

import click
from attrs import fields

from evalkit import Options, cli
from evalkit_plugins.analysis.comparison import Comparison, Policy, outline
from evalkit_plugins.rendering.files import write_whole
from evalkit_plugins.rendering.junit import to_junit
from evalkit_plugins.rendering.markdown import to_markdown
from evalkit_plugins.terminal.sections import MOST_ROWS, print_sections

EXIT_CODES = {"pass": 0, "fail": 3, "cannot-judge": 4}
_COLOURS = {"pass": "green", "fail": "red", "cannot-judge": "yellow", "-": "red", "+": "green"}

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

    return cli.option_group(*_OPTIONS)(with_policy)


def write_summaries(found: Comparison, markdown: str | None, junit: str | None) -> None:
    if "-" in (markdown, junit):
        raise click.UsageError("--markdown and --junit take a file, since the report is on stdout")
    if markdown:
        write_whole(markdown, to_markdown(found).encode())
    if junit:
        write_whole(junit, to_junit(found))


def print_comparison(found: Comparison, *, with_diffs: bool = False, whole: bool = False) -> None:
    cli.say(outline.headline(found), bold=True, fg=_COLOURS[found.verdict])
    for reason in found.reasons + found.notes:
        cli.say(f"  - {reason.message}")
    print_sections(outline.sections(found), whole=whole)
    for status in ("broke", "fixed", "noisy") if with_diffs else ():
        for cell in found.having(status)[: None if whole else MOST_ROWS]:
            cli.say()
            cli.say(f"{status}: {cell.case} on {cell.system}", bold=True)
            for line in outline.diff(cell.base_output, cell.output):
                cli.say(f"  {line[0]} {line[1:].expandtabs(4)}", fg=_COLOURS.get(line[0]))
