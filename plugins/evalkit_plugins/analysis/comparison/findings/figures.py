"""How the producer's figures moved, and whether a headline got worse.

Only the tests on cells can fail a figure that is a mean of the results, since they know its noise.
"""

from collections.abc import Iterator
from itertools import pairwise
from math import hypot
from statistics import median_low

from evalkit import brief
from evalkit_plugins.analysis.comparison.baseline_file import PooledFigure
from evalkit_plugins.analysis.comparison.findings.gaps import gap
from evalkit_plugins.analysis.comparison.inference.moments import MATERIAL, ROUNDING
from evalkit_plugins.analysis.comparison.measures import (
    METRIC,
    SCORE,
    Producer,
    matches,
    measure_of,
)
from evalkit_plugins.analysis.comparison.pairs.grid import Grid
from evalkit_plugins.analysis.comparison.policy import Direction, Policy
from evalkit_plugins.analysis.comparison.records import (
    ComparisonData,
    FigureChange,
    Reason,
    SystemPair,
)
from evalkit_plugins.rendering import display
from evalkit_plugins.rendering.display import listed

_FEWEST_RUNS_FOR_NOISE = 4
_USUAL_STEPS = 4
"""For normal noise, this many median steps between runs is about 2.7 standard deviations."""
_STANDARD_ERRORS = 2
_LARGE = 0.1
"""A mean that falls further than this does not pass, even in a suite too small to show it."""


def judge_figures(found: ComparisonData, grid: Grid, policy: Policy) -> Iterator[Reason]:
    """Fill in the `figures` of the pairing's systems, and give the findings on them."""
    pairing, missing = grid.pairing, list[str]()
    are_means_settled = found.verdict != "pass" or found.reruns
    for after, before in sorted(pairing.base_systems.items()):
        pair, current = pairing.systems[after], pairing.candidate.figures.get(after, {})
        for name, old in pairing.base.figures.get(before, {}).items():
            new = current.get(name)
            is_mean = bool(old.mean_of and (new is None or new.mean_of))
            is_wanted = _is_wanted(name, old, grid, policy)
            is_judged = is_wanted and not is_mean
            if new is None:
                missing += [name] if is_judged else []
                continue
            better = _direction(name, new, policy, is_judged=is_wanted)
            change = FigureChange(name, old.value, new.value, better, old.headline, is_judged)
            pair.figures.append(change)
            if is_judged or (old.headline and not is_mean and policy.metric):
                yield from _findings(found, pair, change, old, new, policy)
            elif is_wanted and old.headline and not are_means_settled:
                yield from _findings(found, pair, change, old, new, policy, is_mean=True)
    if missing:
        names = listed(list(dict.fromkeys(missing)))
        message = f"the run lacks the producer's figure {names}, which the baseline has"
        yield gap(policy, "missing-metrics", message, f"{names} went missing")


def _is_wanted(name: str, figure: PooledFigure, grid: Grid, policy: Policy) -> bool:
    if policy.metric:
        return name == policy.metric and (figure.headline or METRIC + name not in grid.measures)
    return figure.headline and not matches(name, policy.ignore_metrics)


def _direction(
    name: str, figure: PooledFigure, policy: Policy, *, is_judged: bool
) -> Direction | None:
    # A headline stands in for the score, so the settings for that apply to it.
    names = [SCORE, name] if is_judged else [name]
    producer = Producer(lower_is_better=[name] if figure.lower_is_better else [])
    measure = measure_of(name, names, [producer], policy, is_share=False)
    is_unknown = figure.lower_is_better is None and measure.source == "default"
    return None if is_unknown and name != policy.metric else measure.better


def is_material(before: float, after: float, least: float = MATERIAL) -> bool:
    is_share = 0 <= before <= 1 and 0 <= after <= 1
    scale = 1 if is_share else max(abs(before), abs(after))
    return abs(after - before) > (least + ROUNDING) * scale


def _is_far_worse(pair: SystemPair, mean_of: str | None) -> bool:
    """Over the paired cases, which leaves out added and removed ones, and known failures."""
    delta = next((each for each in pair.deltas if each.measure == mean_of), pair.main_delta)
    return not delta or (delta.is_worse and is_material(delta.before, delta.after, _LARGE))


def _findings(
    found: ComparisonData,
    pair: SystemPair,
    change: FigureChange,
    old: PooledFigure,
    new: PooledFigure,
    policy: Policy,
    *,
    is_mean: bool = False,
) -> Iterator[Reason]:
    size, has_fallen = abs(change.after - change.before), change.after < change.before
    if change.better == ("lower" if has_fallen else "higher"):
        return
    summary = (
        f"{brief(change.name, 60)} {'fell' if has_fallen else 'rose'} "
        f"from {display.number(change.before)} to {display.number(change.after)}"
    )
    message = summary if len(found.systems) == 1 else f"{summary} on {pair.name}"
    limit = policy.max_drop if change.is_judged and change.better and not pair.main_delta else None
    if limit is not None and size > limit + ROUNDING:
        yield Reason("max-drop", "fail", f"{message}, more than {limit:g}", summary)
        return
    if not is_material(change.before, change.after):
        return

    code = "figure-changed"
    if not (change.is_judged or is_mean):
        yield Reason(code, "pass", f"{message}, but only {policy.metric} is judged", summary)
    elif policy.fail_on == "thresholds" or (is_mean and policy.fail_on == "suite"):
        yield Reason(code, "pass", f"{message}; `fail_on={policy.fail_on!r}` allows it", summary)
    elif size <= _usual_move(old):
        yield Reason(code, "pass", f"{message}, which is usual between the baseline's runs")
    elif is_mean and not _is_far_worse(pair, old.mean_of):
        yield Reason(code, "pass", f"{message}, but no paired case clearly got worse", summary)
    elif change.better is None:
        advice = "set it, as in `directions={'NAME': 'higher'}`"
        why = f"the producer does not say which way is better; {advice}"
        yield Reason(code, "cannot-judge", f"{message}, and {why}", summary)
    elif not is_mean and (found.added or found.removed or found.edited):
        yield gap(policy, "unpaired", f"{message}, but the cases changed too", summary, code)
    elif is_mean or size <= _STANDARD_ERRORS * hypot(old.stderr or 0, new.stderr or 0):
        why = f"may be noise; a baseline of {_FEWEST_RUNS_FOR_NOISE} or more runs would tell"
        yield Reason(code, "cannot-judge", f"{message}, which {why}", summary)
    else:
        yield Reason(code, "fail", message, summary)


def _usual_move(figure: PooledFigure) -> float:
    """The median, so that one real change among the baseline's runs is not taken for noise."""
    if len(figure.values) < _FEWEST_RUNS_FOR_NOISE:
        return 0
    return _USUAL_STEPS * median_low(abs(a - b) for a, b in pairwise(figure.values))
