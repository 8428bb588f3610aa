"""What `compare` and `gate` share: the options that say what to compare, and the printing."""

import functools
from collections.abc import Callable
from typing import Any, get_args

import click
from attrs import fields

from evalkit import Options, cli
from evalkit_plugins.analysis.comparison import Comparison, Policy, outline
from evalkit_plugins.analysis.comparison.headline import headline, remarks
from evalkit_plugins.analysis.comparison.policy import FailOn, Gap
from evalkit_plugins.rendering.files import write_whole
from evalkit_plugins.terminal.sections import MOST_ROWS, print_causes, print_diff, print_sections
from evalkit_plugins.terminal.shared import (
    usage_errors,
)
from evalkit_plugins.terminal.verdicts import COLOURS

_OPTIONS = (
    click.option(
        "--metric",
        metavar="NAME",
        help="Compare only this metric, and not the verdict, score or others.",
    ),
    click.option("--lower-is-better", is_flag=True, help="A lower score, or --metric, is better."),
    click.option(
        "--direction",
        "directions",
        metavar="NAME=lower|higher",
        multiple=True,
        callback=cli.pairs,
        help="Which way is better for a metric.  [default: from the file or the name]",
    ),
    click.option(
        "--ignore-metric",
        "ignore_metrics",
        metavar="NAME",
        multiple=True,
        help="Do not judge this metric, or `score`. * stands for any text.",
    ),
    click.option(
        "--score-drop",
        metavar="AMOUNT",
        type=float,
        help="The drop in score that breaks a case.  [default: a quarter of the scale]",
    ),
    click.option(
        "--pair",
        "pairs",
        metavar="OLD=NEW",
        multiple=True,
        help="Compare system OLD with NEW, or provider OLD with NEW on each prompt.",
    ),
    click.option(
        "--pair-by-position", is_flag=True, help="Pair cases with no id or input by their position."
    ),
    click.option(
        "--fail-on",
        type=click.Choice(get_args(FailOn)),
        default="case",
        help="case: any regression fails; suite: only an overall drop; thresholds: only the "
        "thresholds, which always apply.  [default: case]",
    ),
    click.option(
        "--allow",
        type=click.Choice(get_args(Gap)),
        multiple=True,
        help="Tolerate this kind of missing evidence.",
    ),
)


def policy_options(command: Callable[..., Any]) -> Callable[..., Any]:
    """The command gets `policy`, made of its options that are named after `Policy` fields."""

    @functools.wraps(command)
    def with_policy(*args: Any, options: Options, **given: Any) -> Any:
        chosen = {
            field.name: given.pop(field.name) for field in fields(Policy) if field.name in given
        }
        with usage_errors():
            policy = Policy(ignore_vars=options.ignore_vars, **chosen)
        return command(*args, options=options, policy=policy, **given)

    return cli.option_group(*_OPTIONS)(with_policy)


def write_summaries(found: Comparison, markdown: str | None, junit: str | None) -> None:
    if "-" in (markdown, junit):
        raise click.UsageError("--markdown and --junit take a file, since the report is on stdout")
    if markdown:
        write_whole(markdown, found.to_markdown().encode())
    if junit:
        write_whole(junit, found.to_junit())


def print_comparison(found: Comparison, *, with_diffs: bool = False, whole: bool = False) -> None:
    cli.say(headline(found), bold=True, fg=COLOURS[found.verdict])
    print_causes([(group.summary, group.example_line) for group in found.groups], whole=whole)
    for remark in remarks(found):
        cli.say(f"  - {remark}")
    print_sections(outline.sections(found, is_brief=not whole), whole=whole)
    for status in ("broke", "fixed", "noisy") if with_diffs else ():
        for cell in found.having(status)[: None if whole else MOST_ROWS]:
            cli.say()
            cli.say(f"{status}: {cell.case} on {cell.system}", bold=True)
            print_diff(cell.base_output, cell.output)
