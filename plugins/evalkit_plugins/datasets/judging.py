"""All of `evalkit run`: evaluate, store, gate, and perhaps write the baseline."""

import math
from collections.abc import Mapping
from pathlib import Path
from typing import IO, Any

from attrs import astuple, evolve, frozen

import evalkit
from evalkit import EvalkitError, Options, Plugins, Run, counted
from evalkit_plugins.analysis import Summary, open_workspace, summarize
from evalkit_plugins.analysis.comparison import (
    Comparison,
    Policy,
    Reason,
    compare,
    make_baseline,
    read_baseline,
    write_baseline,
)
from evalkit_plugins.analysis.comparison.policy import combine_settings
from evalkit_plugins.analysis.workspace import StoreLike
from evalkit_plugins.datasets.evaluation import Evaluation
from evalkit_plugins.datasets.promptfoo import promptfoo_results
from evalkit_plugins.datasets.records import AnyCase, Dataset


@frozen
class Outcome:
    summary: Summary
    comparison: Comparison
    """With the baseline as it was before the run."""
    baseline: Path
    is_baseline_updated: bool

    def as_json(self) -> dict[str, Any]:
        return self.comparison.as_json() | {
            "run": self.summary.as_json(),
            "baseline_file": str(self.baseline),
            "baseline_updated": self.is_baseline_updated,
        }


def run_and_gate(
    evaluation: Evaluation,
    store: StoreLike,
    policy: Policy | None = None,
    options: Options | None = None,
    *,
    env: Mapping[str, str],
    baseline: Path | None = None,
    update_baseline: bool = False,
    every_cell: bool = False,
    log: IO[Any] | None = None,
    plugins: Plugins | None = None,
) -> Outcome:
    """Start `promptfoo eval` with the environment `env`, store the run and judge it.

    `policy` and `baseline` are by default the evaluation's own. With `update_baseline`, a whole,
    graded run becomes the baseline whatever the verdict, since that is how a change is accepted.
    """
    dataset, file = evaluation.dataset, baseline or evaluation.baseline
    policy, options = combine_settings(policy or evaluation.policy(), {}, options)
    options = evolve(options, format="promptfoo", suite=options.suite or evaluation.suite)
    options = evolve(options, partial=options.partial or bool(evaluation.filter))
    is_first = not file.exists() and (update_baseline or not baseline)
    before = None if is_first else read_baseline(file)  # before any money is spent
    if is_first:
        allow = [*policy.allow, "no-checks"] if update_baseline else policy.allow
        policy = evolve(policy, max_drop=None, allow=allow)

    with (
        promptfoo_results(evaluation, env, log) as results,
        open_workspace([results], options=options, plugins=plugins) as workspace,
    ):
        run = workspace.run()
        if dataset and not evaluation.filter:
            _check_complete(run, dataset, len(set(evaluation.models)))
        evalkit.ingest(results, store, options, plugins=plugins)
        [summary] = summarize(workspace)
        found = compare(workspace, before, run, policy, every_cell=every_cell)
        has_errors = any(reason.code in ("errors", "error-surge") for reason in found.reasons)
        is_updated = update_baseline and not (evaluation.filter or has_errors)
        if is_updated:
            write_baseline(make_baseline(workspace), file)
        elif is_first and not update_baseline:
            advice = f"there is no {file} yet; `update_baseline=True` writes it"
            found.findings.append(Reason("no-baseline", "pass", advice))
    return Outcome(summary, found, file, is_updated)


def _check_complete(run: Run, dataset: Dataset, models: int) -> None:
    """Each case needs as many results as the others, on each system."""
    cases, systems = len(dataset.cases), max(len(run.systems), models)
    distinct = len({_likeness(case) for case in dataset.cases})
    repeats = math.ceil(run.results / systems / cases)
    # A config's scenarios add cases of their own, which may be repeated another number of times.
    expected = systems * cases * (1 if run.cases > distinct else repeats)
    if run.results < expected or run.cases < distinct:
        raise EvalkitError(
            f"the run is incomplete: promptfoo gave {counted(run.results, 'result')} on "
            f"{counted(run.cases, 'case')}, but the dataset has {counted(cases, 'case')} "
            f"for each of {counted(systems, 'system')}",
            hint="It was not stored, and no baseline was written.",
        )


def _likeness(case: AnyCase) -> tuple[str, ...]:
    """Promptfoo tidies the spacing of some vars, which can make one case of two."""
    texts = (*astuple(case.input), *astuple(case.expected), case.description)
    return tuple("".join((text or "").split()) for text in texts)
