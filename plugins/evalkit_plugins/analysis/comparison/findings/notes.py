"""What a reader should know about a verdict: what was assumed, left out, or could be missed."""

from collections.abc import Iterator, Sequence

import numpy as np

from evalkit import counted
from evalkit_plugins.analysis.comparison.judgement import Judgement
from evalkit_plugins.analysis.comparison.measures import METRIC, PASSED, SCORE, Measure, matches
from evalkit_plugins.analysis.comparison.pairs.grid import Grid
from evalkit_plugins.analysis.comparison.records import ComparisonData, Reason
from evalkit_plugins.analysis.comparison.sides.pool import assumed_order
from evalkit_plugins.matching.runs import is_among
from evalkit_plugins.rendering.display import listed

_DECISIVE_FIELDS = "case", "task", "input", "passed", "score", "checks"
"""The fields that decide a result. Others, such as `error`, come and go with the rows."""
_LARGE_SHARE = 0.1
_SOURCES = {
    "settings": "as set",
    "producer": "as the eval tool defines it",
    "name": "by its name",
    "default": "by default",
}


def _note(code: str, message: str) -> Reason:
    return Reason(code, "pass", message)


def notes(found: ComparisonData, judgement: Judgement) -> Iterator[Reason]:
    yield from _already_failing(found)
    yield from _outlier_runs(judgement)
    yield from _directions(found, [each.measure for each in judgement.judged])
    yield from _possible_falls(found)
    yield from _assumed_gains(found, judgement)
    yield from _not_judged(found, judgement)


def warnings(judgement: Judgement) -> Iterator[Reason]:
    """Warnings that the baseline may not be what the user meant."""
    pairing = judgement.pairing
    if pairing.is_within_one_run:
        return
    base, [run] = pairing.base, pairing.candidate.runs
    if is_among(run, base.run_ids, base.runs) or _repeats_an_old_baseline(judgement.grid):
        why = "the baseline's; check that the run is not compared with itself"
        if (runs := len(base.run_ids)) > 1:
            why = f"one of the baseline's {runs} runs, which can hide a regression"
        yield _note("same-run", f"warning: the results are identical to {why}")
    yield from (_note("run-order", message) for message in assumed_order(base.runs))
    if change := pairing.resolver_change():
        yield _note("resolved-differently", f"warning: {change}")
    sides = base.producer.fields, pairing.candidate.producer.fields
    was, now = ({role: paths for role, paths in fields.items() if paths} for fields in sides)
    changes = [
        f"{field} was {was.get(field, 'not set')} and is {now.get(field, 'not set')}"
        for field in _DECISIVE_FIELDS
        if was and now and was.get(field) != now.get(field)
    ]
    if changes:
        message = f"warning: the runs were mapped differently: {'; '.join(changes)}"
        yield _note("mapped-differently", message)


def _repeats_an_old_baseline(grid: Grid) -> bool:
    """Whether the run repeats a format 1 baseline, whose run ids differ, in many varied values."""
    baseline, is_varied = grid.pairing.base.baseline, False
    if not (baseline and baseline.evalkit_format == 1):
        return False
    for _, history, current in grid.measures.values():
        if not np.allclose(history.pooled().mean, current.mean, rtol=1e-3):
            return False
        is_varied |= len(set(current.mean.tolist())) > 3
    return is_varied


def _already_failing(found: ComparisonData) -> Iterator[Reason]:
    if cases := {cell.case_id: cell for cell in found.failing_on_baseline}.values():
        names = listed([f"{listed([cell.case])} (since {cell.since})" for cell in cases], 3, 200)
        verb = "fails" if len(cases) == 1 else "fail"
        which = f"{counted(len(cases), 'case')} already {verb} in the baseline"
        if not found.has("dropped", "max-drop"):
            which += ", so this change is not the cause"  # or else it may have made them worse
        yield _note("already-failing", f"{which}: {names}")


def _outlier_runs(judgement: Judgement) -> Iterator[Reason]:
    if places := sorted({place for each in judgement.judged for place in each.baseline.outliers}):
        names = listed([judgement.pairing.base.run_names[place] for place in places])
        yield _note("outliers", f"baseline runs ignored as outliers: {names}")


def _directions(found: ComparisonData, measures: Sequence[Measure]) -> Iterator[Reason]:
    """Note each measure's direction. "Higher" is noted only for a guess or a metric that fell."""
    fell = {cell.measure for cell in found.having("broke")}
    fell |= {d.measure for each in found.systems for d in each.deltas if d.is_clear and d.is_worse}
    groups: dict[tuple[str | None, str], list[str]] = {}
    for measure in measures:
        is_expected = measure.source in ("settings", "producer") and measure.name not in fell
        is_obvious = measure.better == "higher" and (measure.name == SCORE or is_expected)
        if measure.key != PASSED and not is_obvious:
            groups.setdefault((measure.better, measure.source), []).append(repr(measure.name))
    parts = [
        f"{better} is better for {listed(names)} ({_SOURCES[source]})"
        for (better, source), names in sorted(groups.items(), reverse=True)
    ]
    if any(source in ("name", "default") for _, source in groups):
        parts.append("`directions=...` changes that")
    if parts:
        yield _note("directions", "; ".join(parts))


def _possible_falls(found: ComparisonData) -> Iterator[Reason]:
    """Note falls that a 95% interval shows. The gate asks more, as it tests many measures."""
    falls = {
        delta.measure: f"{delta.measure} {delta.from_to}"
        + (f" on {system.name}" if len(found.systems) > 1 else "")
        for system in found.systems
        for delta in system.deltas
        if delta.is_judged and delta.is_worse and not delta.is_clear
        if delta.interval and delta.interval[0] * delta.interval[1] > 0
        if abs(delta.change) > _LARGE_SHARE * abs(delta.before)
    }
    if falls and found.verdict == "pass":
        names = listed([*falls.values()], width=120)
        yield _note("possible-falls", f"looks worse, but not clearly enough to fail: {names}")


def _assumed_gains(found: ComparisonData, judgement: Judgement) -> Iterator[Reason]:
    """Note each clear rise whose direction is only the default, since it may be a regression."""
    assumed = {m.name for m in judgement.grades if m.source == "default" and m.name != SCORE}
    gains = {
        delta.measure: f"{delta.measure} rose {delta.from_to}"
        for system in found.systems
        for delta in system.deltas
        if delta.measure in assumed and delta.is_clear and not delta.is_worse
    }
    if gains:
        names = listed([*gains.values()], width=120)
        yield _note("gains", f"assumed to be an improvement: {names}")


def _not_judged(found: ComparisonData, judgement: Judgement) -> Iterator[Reason]:
    policy = judgement.policy
    counts = {each.measure.name: "" for each in judgement.reported if each.measure.better is None}
    for system in found.systems:
        for delta in system.deltas:
            if delta.better is None and delta.is_clear:
                counts[delta.measure] = f" (which went {delta.from_to})"
    if counts and not policy.metric:
        names = listed([name + change for name, change in counts.items()], width=120)
        why = "their names do not say which way is better"
        yield _note("counts", f"not judged, because {why}: {names}")
    measured = ((grade.name, judgement.grid.measured(grade.key)) for grade in judgement.grades)
    new = [name for name, each in measured if each.in_run.any() and not each.in_base.any()]
    if new and judgement.judged:
        yield _note("new-measure", f"not judged, because the baseline has none: {listed(new)}")
    metrics = [key.removeprefix(METRIC) for key in judgement.grid.measures if METRIC in key]
    metrics += [SCORE, *(each.measure.name for each in judgement.judged + judgement.reported)]
    metrics += [name for named in judgement.pairing.base.figures.values() for name in named]
    for name in [*policy.ignore_metrics, *policy.directions]:
        if not any(matches(metric, [name]) for metric in metrics):
            yield _note("unknown-metric", f"the setting for {name!r} matches no metric")
