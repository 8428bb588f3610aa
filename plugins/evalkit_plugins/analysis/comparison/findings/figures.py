"""How the producer's figures moved. A headline that got worse passes only as measured noise."""

from collections.abc import Iterator
from itertools import pairwise
from math import hypot
from statistics import median_low

from evalkit import brief
from evalkit_plugins.analysis.comparison.baseline_file import PooledFigure
from evalkit_plugins.analysis.comparison.inference.scale import MATERIAL, ROUNDING, least_material
from evalkit_plugins.analysis.comparison.judgement import Judgement, is_leading
from evalkit_plugins.analysis.comparison.measures import SCORE, Producer, measure_of
from evalkit_plugins.analysis.comparison.policy import Direction, Policy
from evalkit_plugins.analysis.comparison.records import (
    ComparisonData,
    FigureChange,
    Reason,
    SystemPair,
    gap,
)
from evalkit_plugins.rendering import display
from evalkit_plugins.rendering.display import listed

_CODE = "figure-changed"
_RUNS_FOR_NOISE = 4
_USUAL_STEPS = 4
"""For normal noise, this many median steps between runs is about 2.7 standard deviations."""
_STANDARD_ERRORS = 2

_ALLOWED = "`fail_on='thresholds'` allows it"
_UNEXPLAINED = (
    "and no measured noise accounts for that. To settle it, run more trials of each case, "
    "use a baseline of several runs, or set `rerun=...`"
)
_NO_DIRECTION = (
    "and the producer does not say which way is better; "
    "set it, as in `directions={'NAME': 'higher'}`"
)
_MAY_BE_NOISE = f"which may be noise; a baseline of {_RUNS_FOR_NOISE} or more runs would tell"


def judge_figures(found: ComparisonData, judgement: Judgement) -> Iterator[Reason]:
    """Fill in the `figures` of the pairing's systems, and give the findings on them."""
    grid, pairing, policy = judgement.grid, judgement.pairing, judgement.policy
    missing, added = list[str](), list[str]()
    if found.verdict != "fail":
        yield from _judge_means(found, judgement)
    for system, base_system in sorted(pairing.base_systems.items()):
        pair, current = pairing.systems[system], pairing.candidate.figures.get(system, {})
        earlier = pairing.base.figures.get(base_system, {})
        added += [n for n, f in current.items() if f.headline and not (f.mean_of or n in earlier)]
        for name, old in earlier.items():
            is_wanted = policy.metric in (None, name) and is_leading(name, old, grid, policy)
            if (new := current.get(name)) is None:
                if is_wanted and not old.mean_of:
                    missing.append(name)
                continue
            better = _direction(name, new, policy, is_wanted=is_wanted)
            # A mean is judged by its cells instead, if those have the figure's own direction.
            measure = judgement.leading_means.get((system, name))
            is_mean = bool(old.mean_of and measure and measure.better == better)
            is_judged = is_wanted and not is_mean
            change = FigureChange(name, old.value, new.value, better, old.headline, is_judged)
            pair.figures.append(change)
            is_noted = (not is_mean) if policy.metric else (is_mean and found.added)
            if is_judged or (old.headline and is_noted):
                yield from _judge_figure(found, pair, change, old, new, policy)
    if added:
        names = listed(list(dict.fromkeys(added)))
        message = f"the baseline lacks the producer's figure {names}, so it was not compared"
        yield Reason("new-figure", "pass", f"{message}; make the baseline again to add it")
    if missing:
        names = listed(list(dict.fromkeys(missing)))
        message = f"the run lacks the producer's figure {names}, which the baseline has"
        yield gap(policy, "missing-metrics", message, f"{names} went missing")


def _direction(
    name: str, figure: PooledFigure, policy: Policy, *, is_wanted: bool
) -> Direction | None:
    # The settings for the score, and for what a headline is the mean of, apply to it too.
    names = [SCORE, figure.mean_of or SCORE, name] if is_wanted else [name]
    producer = Producer(lower_is_better=[name] if figure.lower_is_better else [])
    measure = measure_of(name, names, [producer], policy, is_share=False)
    is_unknown = figure.lower_is_better is None and measure.source == "default"
    return None if is_unknown and name != policy.metric else measure.better


def is_material(before: float, after: float) -> bool:
    is_share = 0 <= before <= 1 and 0 <= after <= 1
    scale = 1 if is_share else max(abs(before), abs(after))
    least = least_material(before / scale) if after < before else MATERIAL
    return abs(after - before) / scale > least + ROUNDING


def _judge_means(found: ComparisonData, judgement: Judgement) -> Iterator[Reason]:
    """Judge the headlines that are means of the results, once the cells' own tests have passed."""
    assessed = {each.measure: each for each in judgement.judged}
    for (system, name), measure in judgement.leading_means.items():
        if not (each := assessed.get(measure)) or system not in each.systems:
            continue
        before, after = each.means(system)
        if before - after <= least_material(before) + ROUNDING:
            continue
        pair, unit = judgement.pairing.systems[system], each.unit
        summary, message = _described(found, pair, name, before * unit + 0.0, after * unit + 0.0)
        if judgement.policy.fail_on == "thresholds":
            yield Reason(_CODE, "pass", f"{message}; {_ALLOWED}", summary)
        elif each.has_headline_fallen(system):
            yield Reason(_CODE, "cannot-judge", f"{message}, {_UNEXPLAINED}", summary)
        else:
            yield Reason(_CODE, "pass", f"{message}, which is within the measured noise", summary)


def _judge_figure(
    found: ComparisonData,
    pair: SystemPair,
    change: FigureChange,
    old: PooledFigure,
    new: PooledFigure,
    policy: Policy,
) -> Iterator[Reason]:
    """Judge a figure of the whole run, which the tests of the cells do not cover."""
    if change.better == ("lower" if change.after < change.before else "higher"):
        return
    size = abs(change.after - change.before)
    summary, message = _described(found, pair, change.name, change.before, change.after)
    limit = policy.max_drop if change.is_judged and change.better and not pair.main_delta else None
    if limit is not None and size > limit + ROUNDING:
        yield Reason("max-drop", "fail", f"{message}, more than {limit:g}", summary)
    elif not is_material(change.before, change.after):
        return
    elif not change.is_judged:
        judged = f"{policy.metric} is" if policy.metric else "the paired cases are"
        yield Reason(_CODE, "pass", f"{message}, but only {judged} judged", summary)
    elif policy.fail_on == "thresholds":
        yield Reason(_CODE, "pass", f"{message}; {_ALLOWED}", summary)
    elif size <= _usual_move(old):
        yield Reason(_CODE, "pass", f"{message}, which is usual between the baseline's runs")
    elif change.better is None:
        yield Reason(_CODE, "cannot-judge", f"{message}, {_NO_DIRECTION}", summary)
    elif found.added or found.removed or found.edited:
        yield gap(policy, "unpaired", f"{message}, but the cases changed too", summary, _CODE)
    elif size <= _STANDARD_ERRORS * hypot(old.stderr or 0, new.stderr or 0):
        yield Reason(_CODE, "cannot-judge", f"{message}, {_MAY_BE_NOISE}", summary)
    else:
        yield Reason(_CODE, "fail", message, summary)


def _described(
    found: ComparisonData, pair: SystemPair, name: str, before: float, after: float
) -> tuple[str, str]:
    """A summary of the change, and a message that also names the system if there are several."""
    verb = "fell" if after < before else "rose"
    summary = f"{brief(name, 60)} {verb} from {display.number(before)} to {display.number(after)}"
    return summary, summary if len(found.systems) == 1 else f"{summary} on {pair.name}"


def _usual_move(figure: PooledFigure) -> float:
    """How far noise moves a figure between runs. A steady climb or a single step is not noise."""
    if len(figure.values) < _RUNS_FOR_NOISE:
        return 0
    steps = [a - b for a, b in pairwise(figure.values)]
    return _USUAL_STEPS * min(median_low(map(abs, steps)), max(steps), -min(steps))
