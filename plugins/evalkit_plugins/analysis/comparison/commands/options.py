"""The options that decide a verdict, which several commands share."""

import functools
from collections.abc import Callable, Sequence
from typing import Any, get_args

import click
from attrs import fields
from click.core import ParameterSource

from evalkit import Options, cli
from evalkit_plugins.analysis.comparison.policy import FailOn, Gap, Policy, parse_number
from evalkit_plugins.analysis.workspace import Reference
from evalkit_plugins.terminal.shared import one_run, usage_errors, with_stdin


def _number(text: str) -> float:
    """Parse a number or a percentage. `Policy` checks its range."""
    try:
        return parse_number(text)
    except ValueError:
        raise click.BadParameter(f"{text!r} is not a number, such as 0.9 or 90%") from None


def _limit(flag: str, metavar: str, help: str) -> cli.Decorator:
    def parse(_: click.Context, __: click.Parameter, text: str | None) -> float | None:
        return None if text is None else _number(text)

    return click.option(flag, metavar=metavar, callback=parse, help=help)


def _metric_limits(flag: str, help: str) -> cli.Decorator:
    def parse(context: click.Context, option: click.Parameter, given: Sequence[str]) -> Any:
        texts = cli.pairs(context, option, given)
        return {name: _number(text) for name, text in texts.items()}

    name = flag[2:].replace("-", "_") + "s"
    return click.option(flag, name, metavar="NAME=VALUE", multiple=True, callback=parse, help=help)


def _pass_rates(context: click.Context, _: click.Parameter, given: Sequence[str]) -> Any:
    """Add the flags to the settings, so that each overrides only the minimum for its own slice."""
    if context.get_parameter_source("min_pass_rate") is ParameterSource.COMMANDLINE:
        given = [*(context.default_map or {}).get("min_pass_rate", ()), *given]
    return [text if "=" in text else _number(text) for text in given] or None


_THRESHOLDS = (
    click.option(
        "--min-pass-rate",
        metavar="[KEY=VALUE:]SHARE",
        multiple=True,
        callback=_pass_rates,
        help="Minimum pass rate for each system, as 0.9 or 90%, or for one slice of the cases, "
        "as topic=safety:100%. May be repeated.",
    ),
    _limit(
        "--max-drop",
        "AMOUNT",
        "Maximum drop in each system's pass rate, or in the compared metric.",
    ),
    _metric_limits(
        "--min-metric",
        "Each system's minimum for a metric, `score` or a total from your eval tool.",
    ),
    _metric_limits(
        "--max-metric",
        "Each system's maximum for a metric, `score` or a total from your eval tool.",
    ),
    _limit("--max-cost-usd", "DOLLARS", "Maximum cost of the whole run."),
    _limit(
        "--max-p95-latency-ms", "MS", "Maximum p95 latency for each system, without cached results."
    ),
    _limit("--max-cost-increase", "SHARE", "Maximum rise in each system's cost, as 0.2 or 20%."),
    _limit("--max-latency-increase", "SHARE", "Maximum rise in each system's mean latency."),
    click.option(
        "--max-errors",
        metavar="N",
        type=int,
        help="How many cells (a case on a system) may have only errors.  "
        "[default: the baseline's usual number]",
    ),
    click.option(
        "--known-failure",
        "known_failures",
        metavar="CASE",
        multiple=True,
        help="A case, by name or id, that is listed but left out of every check.",
    ),
)


_WHAT_TO_COMPARE = (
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
        help="Ignore this metric (`score` for the main score). * is a wildcard.",
    ),
    click.option(
        "--score-drop",
        metavar="AMOUNT",
        type=float,
        help="How far a score must fall to break its case.  [default: a quarter of the scale]",
    ),
    click.option(
        "--pair",
        "pairs",
        metavar="OLD=NEW",
        multiple=True,
        help="Match the baseline's system or provider OLD with NEW.",
    ),
    click.option(
        "--pair-by-position", is_flag=True, help="Pair cases with no id or input by their position."
    ),
    click.option(
        "--fail-on",
        type=click.Choice(get_args(FailOn)),
        default="case",
        help="What fails the gate besides a missed threshold. case: any regression; "
        "suite: only an overall drop; thresholds: nothing else.  [default: case]",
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
        chosen = {f.name: given.pop(f.name) for f in fields(Policy) if f.name in given}
        with usage_errors():
            policy = Policy(ignore_vars=options.ignore_vars, **chosen)
        return command(*args, options=options, policy=policy, **given)

    return cli.option_group(*_WHAT_TO_COMPARE)(with_policy)


threshold_options = cli.option_group(*_THRESHOLDS)
"""The limits, which `policy_options` also puts into the `Policy`."""
gate_options = cli.option_group(
    click.option("--baseline", metavar="BASE", help="A baseline file, or another run."),
    *_THRESHOLDS,
)


def run_and_baseline(
    references: Sequence[str], baseline: str | None, options: Options
) -> tuple[Reference, Reference | None]:
    run = one_run(references, options)
    return run, None if baseline is None else with_stdin([*references, baseline])[-1]
