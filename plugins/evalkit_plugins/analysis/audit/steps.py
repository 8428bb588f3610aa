"""The steps of an audit, in order."""

from collections.abc import Collection, Sequence

import numpy as np

from evalkit import EvalkitError, Run
from evalkit_plugins.analysis.audit import caveats
from evalkit_plugins.analysis.audit.discrimination import SIGNIFICANCE, discriminate
from evalkit_plugins.analysis.audit.duplicates import near_duplicates, read_inputs
from evalkit_plugins.analysis.audit.grid import Flags, Floats, Grid, choose_measure, read_grid
from evalkit_plugins.analysis.audit.model import ROUNDING, Model, comparable, fit, varies
from evalkit_plugins.analysis.audit.records import Audit, AuditedCase, AuditedSystem, Reduction
from evalkit_plugins.analysis.audit.reduction import reduce
from evalkit_plugins.analysis.statistics import rounded
from evalkit_plugins.analysis.workspace import Workspace


def audit(
    workspace: Workspace,
    runs: Sequence[Run] | None = None,
    *,
    metric: str | None = None,
    lower_is_better: bool = False,
    pair_by_position: bool = False,
    ignore_vars: Collection[str] = (),
    find_redundant: bool = True,
) -> Audit:
    """Audit the eval set behind some of the workspace's runs, or behind all.

    Without `find_redundant`, it looks for neither near-duplicates nor a reduced set.
    """
    runs = workspace.runs if runs is None else list({run.id: run for run in runs}.values())
    if not runs:
        raise EvalkitError("there are no runs to audit")
    workspace.check_holds(runs)
    measure = choose_measure(workspace, runs, metric, lower_is_better)
    grid = read_grid(
        workspace, runs, measure, by_position=pair_by_position, ignore_vars=ignore_vars
    )
    scale = _Scale(grid)

    ranked = comparable(grid.values)
    is_shared = np.isfinite(grid.values[:, ranked]).sum(axis=1) > 1
    shared = scale.merits[np.ix_(is_shared, ranked)]
    model = fit(shared) if len(shared) else None
    correlations, p_values = np.full((2, len(grid.cases)), np.nan)
    if model:
        correlations[is_shared], p_values[is_shared] = discriminate(shared, model)
    cases = _cases(grid, scale, correlations, p_values)
    systems = _ranking(grid, scale, ranked, model)

    # Sorted by name, so that each group of duplicates starts with the case that people expect.
    by_name = sorted(range(len(cases)), key=lambda number: cases[number].name)
    groups = []
    if find_redundant:
        inputs = read_inputs(workspace, runs)
        alike = near_duplicates(map(inputs.pop, by_name))
        groups = [[by_name[n] for n in group] for group in alike]
    suspect = p_values <= SIGNIFICANCE
    suspect[[number for group in groups for number in group[1:]]] = True

    reliability = model.reliability if model else None
    reduced = Reduction([cases[number] for number in by_name], reliability)
    if find_redundant and model and (found := reduce(shared, model, suspect[is_shared])):
        rows, smaller_model = found
        kept = set(np.flatnonzero(is_shared)[rows].tolist())
        reduced = Reduction([cases[n] for n in by_name if n in kept], smaller_model.reliability)
    difference = model.smallest_difference if model else None
    return Audit(
        runs=runs,
        measure=measure.name,
        lower_is_better=measure.lower_is_better,
        cases=[cases[number] for number in by_name],
        systems=systems,
        reliability=reliability,
        smallest_difference=rounded(difference and difference * scale.size),
        duplicates=[[cases[number] for number in group] for group in groups],
        reduced=reduced,
        gaps=list(caveats.gaps(runs, grid, systems, model)),
        notes=list(caveats.notes(workspace, runs, grid, model)),
    )


class _Scale:
    """Turns values into merits, which run from 0 for the worst seen to 1 for the best."""

    def __init__(self, grid: Grid) -> None:
        known = grid.values[np.isfinite(grid.values)]
        low, high = (float(known.min()), float(known.max())) if len(known) else (0, 0)
        self.sign = -1 if grid.measure.lower_is_better else 1
        self.origin = high if grid.measure.lower_is_better else low
        is_constant = high - low <= ROUNDING * max(-low, high)
        self.size = (abs(high) or 1) if is_constant else high - low
        self.merits: Floats = abs(grid.values - self.origin) / self.size

        # The values that count as failing and passing. If all values are equal, only 0 and 1 do.
        bottom, top = (0, 1) if (low >= 0 and high <= 1) or low == high else (low, high)
        self.failing, self.passing = (top, bottom) if self.sign < 0 else (bottom, top)

    def value(self, merit: float) -> float:
        return self.origin + self.sign * merit * self.size


def _cases(grid: Grid, scale: _Scale, correlations: Floats, p_values: Floats) -> list[AuditedCase]:
    graded = np.isfinite(grid.values).sum(axis=1)
    is_agreed = (graded > 1) & ~varies(scale.merits)
    agreed = np.where(is_agreed, np.fmax.reduce(grid.values, axis=1), np.nan)
    kinds = np.select(
        [agreed == scale.passing, agreed == scale.failing, p_values <= SIGNIFICANCE],
        ["always passed", "always failed", "inverted"],
        np.where(correlations < 0, "leaning", "ordinary"),
    )
    figures = _means(grid.values, axis=1), correlations, p_values
    columns = kinds.tolist(), *(map(rounded, each.tolist()) for each in figures), graded.tolist()
    rows = zip(grid.cases, zip(*columns, strict=True), strict=True)
    return [AuditedCase(*facts, *findings) for facts, findings in rows]


def _ranking(grid: Grid, scale: _Scale, ranked: Flags, model: Model | None) -> list[AuditedSystem]:
    merits = np.full(len(ranked), np.nan)
    beats = np.zeros((len(ranked), len(ranked)), bool)
    if model:
        merits[ranked] = model.levels.mean() + model.effects
        beats[np.ix_(ranked, ranked)] = model.beats
    is_ranked = np.isfinite(merits)
    tied = ~beats & ~beats.T & np.outer(is_ranked, is_ranked) & ~np.eye(len(ranked), dtype=bool)
    order = np.argsort(-merits.round(12), kind="stable")
    means = _means(grid.values, axis=0)
    return [
        AuditedSystem(
            name=grid.systems[number].name,
            fingerprint=grid.systems[number].facts.fingerprint,
            runs=list(grid.systems[number].members),
            graded=int(np.isfinite(grid.values[:, number]).sum()),
            errors=grid.errors.get(number, 0),
            mean=rounded(means[number]),
            adjusted=rounded(scale.value(merits[number].round(14))),
            rank=1 + int(beats[:, number].sum()) if is_ranked[number] else None,
            tied_with=[grid.systems[other].name for other in order[tied[number, order]]],
        )
        for number in order
    ]


def _means(values: Floats, axis: int) -> Floats:
    counts = np.isfinite(values).sum(axis=axis)
    means: Floats = np.nansum(values, axis=axis) / np.where(counts, counts, np.nan)
    return means
