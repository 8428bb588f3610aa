"""A comparison, or the gate, in one call."""

from typing import Unpack

from attrs import evolve

from evalkit import Options, Plugins
from evalkit_plugins.analysis.comparison import steps
from evalkit_plugins.analysis.comparison.baseline_file import Baseline
from evalkit_plugins.analysis.comparison.pairs import two_systems
from evalkit_plugins.analysis.comparison.policy import Policy, PolicySettings, combine_settings
from evalkit_plugins.analysis.comparison.result import Comparison
from evalkit_plugins.analysis.workspace import Reference, StoreLike


def compare(
    base: Reference | Baseline,
    run: Reference | None = None,
    *,
    by: str | None = None,
    outputs: bool = False,
    every_cell: bool = True,
    policy: Policy | None = None,
    store: StoreLike | None = None,
    options: Options | None = None,
    jobs: int = 1,
    plugins: Plugins | None = None,
    **settings: Unpack[PolicySettings],
) -> Comparison:
    """What broke and what was fixed between `base`, a run or a baseline file, and `run`.

    Given one run alone, it compares two of that run's systems. `by` breaks the change down by a
    metadata key, and `outputs` fetches the changed cells' outputs. The rest is as for `gate`.
    """
    policy, options = combine_settings(policy, settings, options)
    candidate = base if run is None else run
    if base is None or isinstance(candidate, Baseline):
        raise TypeError("compare takes a run or a baseline, and then the run to compare with it")
    opening = steps.open_comparison(base, candidate, store, options, jobs=jobs, plugins=plugins)
    with opening as (workspace, before, after):
        if run is None and not policy.pairs:
            policy = evolve(policy, pairs=[two_systems(after)])
        return steps.compare(
            workspace, before, after, policy, by=by, outputs=outputs, every_cell=every_cell
        )


def gate(
    run: Reference,
    baseline: Reference | Baseline | None = None,
    *,
    every_cell: bool = True,
    policy: Policy | None = None,
    store: StoreLike | None = None,
    options: Options | None = None,
    jobs: int = 1,
    plugins: Plugins | None = None,
    **settings: Unpack[PolicySettings],
) -> Comparison:
    """Judge a run against thresholds and a baseline, which is a baseline file or other runs.

    `settings` are the fields of a `Policy`, and override those of `policy`. `every_cell=False`
    saves time on large runs by leaving the unchanged cells out of `.cells` and `.to_junit()`.
    """
    policy, options = combine_settings(policy, settings, options)
    opening = steps.open_comparison(baseline, run, store, options, jobs=jobs, plugins=plugins)
    with opening as (workspace, before, after):
        return steps.compare(workspace, before, after, policy, every_cell=every_cell)
