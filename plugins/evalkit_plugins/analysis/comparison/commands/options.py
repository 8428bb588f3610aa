"""The options that decide a verdict, which `gate` and `report` share."""

import math
from collections.abc import Callable, Sequence
from typing import Any, get_args

import click

from evalkit import cli
from evalkit_plugins.analysis.comparison import FailOn, Gap
from evalkit_plugins.analysis.workspace import Reference
from evalkit_plugins.terminal.shared import with_stdin


def _number(text: str, most: float = math.inf, least: float = 0) -> float:
    try:
        value = float(text.removesuffix("%")) / (100 if text.endswith("%") else 1)
    except ValueError:
        value = math.nan
    if not least <= value <= most:
        wanted = "a share, such as 0.9 or 90%" if most == 1 else "a number in range"
        raise click.BadParameter(f"{text!r} is not {wanted}")
    return value


def _limit(flag: str, metavar: str, help: str, most: float = math.inf) -> cli.Decorator:
    def parse(_: click.Context, __: click.Parameter, text: str | None) -> float | None:
        return None if text is None else _number(text, most)

    return click.option(flag, metavar=metavar, callback=parse, help=help)


def _metric_limits(flag: str, help: str) -> cli.Decorator:
    def parse(context: click.Context, option: click.Parameter, given: Sequence[str]) -> Any:
        texts = cli.pairs(context, option, given)
        return {name: _number(text, least=-math.inf) for name, text in texts.items()}

    name = flag[2:].replace("-", "_") + "s"
    return click.option(flag, name, metavar="NAME=VALUE", multiple=True, callback=parse, help=help)


_OPTIONS = (
    click.option("--baseline", metavar="BASE", help="A baseline file, or another run."),
    click.option(
        "--fail-on",
        type=click.Choice(get_args(FailOn)),
        default="case",
        help="What fails, besides what follows it in this list: a broken case, a drop of the whole "
        "suite, or a crossed threshold.  [default: case]",
    ),
    _limit("--min-pass-rate", "SHARE", "Each system's least pass rate, as 0.9 or 90%.", most=1),
    _limit(
        "--max-drop", "AMOUNT", "The largest fall of a system's pass rate, or of what is compared."
    ),
    _metric_limits("--min-metric", "Each system's least mean of a metric, or of `score`."),
    _metric_limits("--max-metric", "Each system's greatest mean of a metric, or of `score`."),
    _limit("--max-cost-usd", "DOLLARS", "The most that the run may cost."),
    _limit(
        "--max-p95-latency-ms", "MS", "Each system's greatest p95 latency, cached results aside."
    ),
    click.option(
        "--max-errors",
        metavar="N",
        type=click.IntRange(min=0),
        default=0,
        help="How many cells may have nothing but errors.  [default: 0]",
    ),
    click.option(
        "--known-failure",
        "known_failures",
        metavar="CASE",
        multiple=True,
        help="A case, by name or id, that is listed but left out of every check.",
    ),
    click.option(
        "--allow",
        type=click.Choice(get_args(Gap)),
        multiple=True,
        help="Tolerate missing evidence.",
    ),
)


def gate_options(command: Callable[..., Any]) -> Callable[..., Any]:
    """The command gets `baseline`. `policy_options` gathers the rest."""
    return cli.option_group(*_OPTIONS)(command)


def run_and_baseline(reference: str, baseline: str | None) -> tuple[Reference, Reference | None]:
    candidate, *base = with_stdin([reference] if baseline is None else [reference, baseline])
    return candidate, base[0] if base else None
