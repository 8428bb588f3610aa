import os
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import click
from attrs import fields_dict
from click.core import ParameterSource

from evalkit import EvalkitError, Options, Store, cli
from evalkit_plugins.analysis.comparison import Policy, read_baseline
from evalkit_plugins.analysis.comparison.baseline_file import is_baseline
from evalkit_plugins.analysis.comparison.commands.view import (
    print_comparison,
    write_page,
    write_summaries,
)
from evalkit_plugins.analysis.gate.command import gate
from evalkit_plugins.analysis.summary import view as run_view
from evalkit_plugins.datasets.commands import root_option
from evalkit_plugins.datasets.evaluation import Evaluation
from evalkit_plugins.datasets.folders import read_dataset
from evalkit_plugins.datasets.judging import Outcome, run_and_gate
from evalkit_plugins.rendering.files import refuse_to_overwrite
from evalkit_plugins.terminal.ci_tags import ci_tags
from evalkit_plugins.terminal.shared import (
    EXIT_CODES,
    plugins,
    print_warnings,
    store_option,
    tag_option,
    usage_errors,
    with_gate_flags,
)

_POLICY = set(fields_dict(Policy))
_OUTPUTS = {"html", "markdown", "junit", "by", "whole"}
_FROM_GATE = {*_POLICY, *_OUTPUTS, "max_rerun_calls", "rerun_timeout", "hide_vars", "keep_vars"}


class _RunCommand(cli.InheritingCommand):
    """Adds the gate's options, and keeps the arguments after `--` from being parsed as NAME."""

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.params += [option for option in gate.params if option.name in _FROM_GATE]

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        end = args.index("--") if "--" in args else len(args)
        left = super().parse_args(ctx, args[:end])
        ctx.params["arguments"] = args[end + 1 :]
        return left

    def collect_usage_pieces(self, ctx: click.Context) -> list[str]:
        return [*super().collect_usage_pieces(ctx), "[-- PROMPTFOO ARGS]"]


@click.command(cls=_RunCommand, inherits="gate")
@click.argument("name", required=False)
@click.option(
    "--config",
    metavar="FILE",
    type=click.Path(exists=True, dir_okay=False, path_type=Path),
    help="The Promptfoo config to run. A dataset, if you name one, replaces its tests.",
)
@click.option(
    "--model", "models", metavar="ID", multiple=True, help="A Promptfoo provider; may be repeated."
)
@click.option(
    "--prompt", metavar="TEMPLATE", help="The prompt for --model.  [default: by the dataset's type]"
)
@click.option(
    "--baseline",
    metavar="FILE",
    type=click.Path(dir_okay=False, path_type=Path),
    help="The baseline file.  [default: baseline.json in the dataset's or the config's folder]",
)
@click.option(
    "--update-baseline", is_flag=True, help="Make this run the baseline, if it is complete."
)
@click.option(
    "--against",
    metavar="GIT_REF",
    help="Run this revision as the base, in a temporary worktree. No baseline file is needed.",
)
@click.option(
    "--confirm/--no-confirm",
    default=True,
    help="Re-run the tests that look worse, to tell flaky from broken.  [default: confirm]",
)
@click.option(
    "--suite",
    metavar="NAME",
    help="The run's suite.  [default: NAME, or the config's description]",
)
@tag_option
@root_option
@store_option
@cli.json_option
def run(
    name: str | None,
    config: Path | None,
    models: Sequence[str],
    prompt: str | None,
    arguments: Sequence[str],
    baseline: Path | None,
    update_baseline: bool,
    against: str | None,
    suite: str | None,
    tags: dict[str, str],
    root: str,
    store: Store,
    whole: bool,
    as_json: bool,
    html: str | None,
    markdown: str | None,
    junit: str | None,
    **given: Any,
) -> None:
    """Run a Promptfoo config or the dataset NAME, and gate the results.

    The gate's options, given here or in [gate], override a dataset's thresholds. The run is stored;
    with --against, only if you name a store. Exits 0 if it passes, 3 if it fails, and 4 if evidence
    is missing.
    """
    source = click.get_current_context().get_parameter_source
    typed = {n for n in ("config", "models", "prompt") if source(n) is ParameterSource.COMMANDLINE}
    if typed == {"config"}:  # the command line overrides evalkit.toml
        models, prompt = (), None
    elif "models" in typed and "config" not in typed:
        config = None
    dataset = None if name is None else read_dataset(name, root)
    policy = {n: given.pop(n) for n in _POLICY & given.keys()}
    var_options = {n: given.pop(n) for n in ("hide_vars", "keep_vars")}
    var_options["ignore_vars"] = policy["ignore_vars"]
    overrides = {
        n: value for n, value in policy.items() if source(n) is not ParameterSource.DEFAULT
    }
    with usage_errors():
        evaluation = Evaluation(
            dataset=dataset, config=config, models=models, prompt=prompt, arguments=arguments
        )
        chosen = evaluation.policy(**overrides)
    is_baseline_typed = update_baseline or source("baseline") is ParameterSource.COMMANDLINE
    if against is not None and is_baseline_typed:
        if source("against") is ParameterSource.COMMANDLINE:
            raise click.UsageError("--against takes the place of --baseline and --update-baseline")
        against = None
    is_stored = against is None or source("store") is not ParameterSource.DEFAULT
    if against is not None:
        baseline = None
    elif baseline and source("baseline") is ParameterSource.DEFAULT_MAP:
        baseline = _unless_of_another_suite(baseline, evaluation, suite or evaluation.suite)
    if update_baseline and evaluation.filter:
        raise click.UsageError(
            f"{evaluation.filter} runs only some tests, so it cannot make a baseline"
        )
    refuse_to_overwrite([html, markdown, junit], [config, baseline or evaluation.baseline, store])

    try:
        outcome = run_and_gate(
            evaluation,
            store if is_stored else None,
            chosen,
            Options(suite=suite, tags=tags, auto_tags=ci_tags(), **var_options),
            env=os.environ,
            baseline=baseline,
            update_baseline=update_baseline,
            against=against,
            progress=cli.note,
            every_cell=bool(junit),
            with_page=bool(html),
            reword=with_gate_flags,
            log=sys.stderr,
            plugins=plugins(),
            **given,
        )
    except KeyboardInterrupt as interrupt:
        kept = "\n".join(getattr(interrupt, "__notes__", ()))
        raise EvalkitError("the run was interrupted", hint=kept) from None

    if html and outcome.page:
        write_page(outcome.page, html)
    write_summaries(outcome.comparison, markdown, junit)
    print_warnings(outcome.summary.run)
    if update_baseline and not outcome.is_baseline_updated:
        cli.warn(f"{outcome.baseline} was not written, since the run had too many errors")
    if as_json:
        cli.print_json(outcome.as_json())
    else:
        _print_outcome(outcome, whole=whole, is_stored=is_stored)
    sys.exit(EXIT_CODES[outcome.comparison.verdict])


def _unless_of_another_suite(baseline: Path, evaluation: Evaluation, suite: str) -> Path | None:
    """The baseline that evalkit.toml names, or None if the dataset should use its own instead.

    A single configured baseline must not judge, or be overwritten by, every dataset.
    """
    if not evaluation.dataset:
        return baseline
    if is_baseline(baseline) and read_baseline(baseline).dataset == suite:
        return baseline
    return None if baseline.exists() or evaluation.baseline.exists() else baseline


def _print_outcome(outcome: Outcome, *, whole: bool, is_stored: bool) -> None:
    made = outcome.summary.run
    title = f"Stored run {made.id} of {made.suite}" if is_stored else f"Ran {made.suite}"
    cli.say(f"{title}: {run_view.totals(made)}", bold=True)
    run_view.print_outcomes(outcome.summary)
    cli.say()
    print_comparison(outcome.comparison, whole=whole)
    if outcome.is_baseline_updated:
        cli.say()
        cli.say(f"Wrote {outcome.baseline}")
