"""All of `evalkit run`: evaluate, store, gate, and perhaps write the baseline."""

import math
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import IO, Any

from attrs import astuple, evolve, frozen

import evalkit
from evalkit import EvalkitError, Options, Plugins, Run, counted
from evalkit_plugins.analysis import Summary, open_workspace, report, summarize
from evalkit_plugins.analysis.comparison import (
    Comparison,
    Policy,
    Reason,
    Reruns,
    compare,
    make_baseline,
    read_baseline,
    write_baseline,
)
from evalkit_plugins.analysis.comparison.baseline_file import hiding_vars_of
from evalkit_plugins.analysis.comparison.confirmation.harness import check_cap
from evalkit_plugins.analysis.comparison.confirmation.shell import DEFAULT_TIMEOUT
from evalkit_plugins.analysis.comparison.policy import combine_settings
from evalkit_plugins.analysis.settings import SettingError
from evalkit_plugins.analysis.workspace import StoreLike
from evalkit_plugins.analysis.workspace.references import as_store
from evalkit_plugins.datasets.evaluation import Evaluation
from evalkit_plugins.datasets.promptfoo import Promptfoo, with_totals
from evalkit_plugins.datasets.records import AnyCase
from evalkit_plugins.datasets.reruns import NUMBER_TESTS, UNRECORDED, PromptfooHarness
from evalkit_plugins.datasets.worktree import Worktree, open_worktree
from evalkit_plugins.rendering.report import Page, to_page


@frozen
class Outcome:
    summary: Summary
    comparison: Comparison
    """Against the baseline as it was before the run."""
    baseline: Path | None
    """None if the base was a git revision."""
    is_baseline_updated: bool
    page: Page | None = None

    def as_json(self) -> dict[str, Any]:
        return self.comparison.as_json() | {
            "run": self.summary.as_json(),
            "baseline_file": self.baseline and str(self.baseline),
            "baseline_updated": self.is_baseline_updated,
        }


def run_and_gate(
    evaluation: Evaluation,
    store: StoreLike | None,
    policy: Policy | None = None,
    options: Options | None = None,
    *,
    env: Mapping[str, str],
    baseline: Path | None = None,
    update_baseline: bool = False,
    against: str | None = None,
    confirm: bool = True,
    max_rerun_calls: int | None = None,
    rerun_timeout: float = DEFAULT_TIMEOUT,
    by: str | None = None,
    every_cell: bool = False,
    with_page: bool = False,
    reword: Callable[[str], str] = str,
    log: IO[Any] | None = None,
    progress: Callable[[str], object] | None = None,
    plugins: Plugins | None = None,
) -> Outcome:
    """Start `promptfoo eval` with the environment `env`, store the run and judge it.

    `policy` and `baseline` are by default the evaluation's own. With `update_baseline`, a whole,
    graded run becomes the baseline whatever the verdict, since that is how a change is accepted.
    `against` is a git revision to run as the base instead. With `confirm`, the tests that look
    worse are run again, and those fresh trials are never stored. `with_page` adds the HTML report.
    The rest is as for `gate` and `report`.
    """
    if against is not None and (baseline or update_baseline):
        raise SettingError("`against=...` takes the place of a baseline file")
    check_cap(max_rerun_calls)
    file = baseline or evaluation.baseline
    policy, options = combine_settings(policy or evaluation.policy(), {}, options)
    options = evolve(options, format="promptfoo", suite=options.suite or evaluation.suite)
    options = evolve(options, partial=options.partial or bool(evaluation.filter))
    options = hiding_vars_of(file, options)
    # A baseline that was named must exist, unless this run is to write it.
    is_first = against is None and not file.exists() and (update_baseline or not baseline)
    saved = None
    if is_first:
        allow = [*policy.allow, "no-checks"] if update_baseline else policy.allow
        policy = evolve(policy, max_drop=None, allow=allow)
    elif against is None:
        saved = read_baseline(file)  # a bad file should fail before any money is spent
    confirm = confirm and not is_first
    arguments = NUMBER_TESTS if confirm else ()

    # Promptfoo's cache does not notice a change in what a provider's script imports or calls.
    env = {"PROMPTFOO_CACHE_ENABLED": "false", **env}
    if against is not None:  # or a Python provider would leave __pycache__ in the user's tree
        env = {**env, "PYTHONDONTWRITEBYTECODE": "1"}

    with ExitStack() as stack:
        # Each list has the working tree first and then, with `against`, the base revision.
        sides, results = [Promptfoo(evaluation, env, log)], []
        if against is not None:
            worktree = stack.enter_context(open_worktree(against, env))
            older = worktree.evaluation(evaluation)
            sides.append(Promptfoo(older, worktree.environment(env), log, worktree.folder))
            if progress:
                progress(f"Running {worktree.title}, and then the working tree")
            results.append(_run_base(stack, sides[1], worktree, arguments))
        results.insert(0, stack.enter_context(sides[0].results(arguments, is_kept=against is None)))
        files = list(map(with_totals, results))
        workspace = stack.enter_context(open_workspace(files, options=options, plugins=plugins))
        runs, harnesses = [workspace.run(index) for index in range(len(files))], []
        for side, rows, run in zip(sides, results, runs, strict=True):
            _check_complete(run, side.evaluation)
            harnesses.append(PromptfooHarness(side, rows, workspace, run, rerun_timeout))
        if store is not None:
            evalkit.ingest(files[0], store, options, plugins=plugins)
        [summary] = summarize(workspace, runs[:1])

        rerun_base = None if against is None else harnesses[1]
        reruns = Reruns(harnesses[0], rerun_base, max_rerun_calls, progress, options, plugins)
        base = saved if against is None else runs[1:]
        found = compare(
            workspace,
            base,
            runs[0],
            policy,
            by=by,
            every_cell=every_cell or with_page,
            reruns=reruns if confirm else None,
        )
        if against is not None:
            found = evolve(found, base=worktree.title, candidate="the working tree")
        elif is_first and not update_baseline:
            advice = f"there is no {file} yet; `update_baseline=True` writes it"
            found.findings.append(Reason("no-baseline", "pass", advice))
        page = None
        if with_page:
            history = as_store(store, plugins)
            contents = report.report_of(workspace, base, runs[0], found, policy, history)
            page = to_page(contents.reworded(reword))

        has_errors = any(reason.code in ("errors", "error-surge") for reason in found.reasons)
        is_updated = update_baseline and not (evaluation.filter or has_errors)
        if is_updated:
            write_baseline(make_baseline(workspace), file)
    return Outcome(summary, found.reworded(reword), None if against else file, is_updated, page)


def _run_base(
    stack: ExitStack, base: Promptfoo, worktree: Worktree, arguments: Sequence[str]
) -> Path:
    try:
        return stack.enter_context(base.results([*arguments, *UNRECORDED], is_kept=False))
    except EvalkitError as error:
        raise EvalkitError(
            f"on {worktree.title}, {error.message}",
            hint=error.hint
            or "If Promptfoo's output above names a missing file: the base has only what is "
            "committed, and `git status --ignored` lists the rest.",
        ) from None


def _check_complete(run: Run, evaluation: Evaluation) -> None:
    """Raise unless each of a dataset's cases has as many results as the others, on each system."""
    if not (dataset := evaluation.dataset) or evaluation.filter:
        return
    cases, systems = len(dataset.cases), max(len(run.systems), len(set(evaluation.models)))
    distinct = len({_without_spacing(case) for case in dataset.cases})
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


def _without_spacing(case: AnyCase) -> tuple[str, ...]:
    """A case's texts without spaces. Promptfoo tidies those, which can merge two cases into one."""
    texts = (*astuple(case.input), *astuple(case.expected), case.description)
    return tuple("".join((text or "").split()) for text in texts)
