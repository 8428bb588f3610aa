"""The producer's figures: checked against each shard's rows, then given to the run's systems."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from typing import NamedTuple

from attrs import evolve

from evalkit._pipeline.draft import RunDraft
from evalkit._pipeline.means import Means, is_about, is_close
from evalkit._pipeline.read import Shard
from evalkit._records import Figure, Notice, System
from evalkit._runs import RunFigure, RunSystem
from evalkit._values import brief

_LIST_WIDTH = 200


class SystemInShard(NamedTuple):
    """The piece of one system's results that is in one shard, with its figures."""

    shard: Shard
    number: int
    system: System
    results: int
    figures: dict[str, Figure]

    @property
    def suite(self) -> str | None:
        return next((info.suite for info in self.shard.infos if info.suite), None)

    @property
    def job_ids(self) -> set[str]:
        return {info.job_id for info in self.shard.infos if info.job_id}


def checked_figures(draft: RunDraft) -> list[SystemInShard]:
    """Only a figure that proves equal to its mean keeps its `mean_of`."""
    if not any(shard.figures for shard in draft.shards):
        return []
    counts: list[Counter[System]] = [Counter() for _ in draft.shards]
    for number, count in draft.results_of_systems().items():
        in_shard, system = draft.systems[number]
        counts[in_shard][_bare(system)] += count
    pieces = []
    for number, shard in enumerate(draft.shards):
        own = [SystemInShard(shard, number, system, n, {}) for system, n in counts[number].items()]
        unclear = []
        for figure in _checked(draft, number):
            owners = [piece for piece in own if is_about(figure, piece.system)]
            if len(owners) == 1:
                owners[0].figures[figure.name] = figure
            elif owners:
                unclear.append(figure.name)
        if unclear:
            message = f"figures that fit several systems are left out: {_listed(unclear)}"
            draft.warn(Notice("figures-ambiguous", message))
        pieces += own
    return pieces


def _bare(system: System) -> System:
    """The rows of one system may or may not give its template and its config."""
    return evolve(system, template=None, config=None)


def _checked(draft: RunDraft, number: int) -> list[Figure]:
    shard = draft.shards[number]
    means = Means(shard.figures, partial(draft.measured, number))
    figures, differences = [], []
    for figure in shard.figures:
        mean = means.nearest(figure) if figure.mean_of else None
        if mean and is_close(mean.value, figure.value):
            figures.append(evolve(figure, weight=mean.values))
            continue
        figures.append(evolve(figure, mean_of=None))
        if figure.mean_of and (mean or figure.value):  # some write 0 for a mean of nothing
            found = f"average {mean.value:.6g}" if mean else f"have no {figure.mean_of}"
            differences.append(f"{figure.name} is {figure.value:.6g}, but its rows {found}")
    if differences and shard.is_whole:
        message = f"the producer's figures do not agree with its rows: {_listed(differences, '; ')}"
        draft.warn(Notice("figures-differ", message))
    return figures


def with_figures(
    systems: Sequence[RunSystem],
    pieces: Sequence[SystemInShard],
    system_names: Mapping[int, str],
    draft: RunDraft,
) -> list[RunSystem]:
    if not pieces:
        return list(systems)
    names: dict[System, dict[int, str]] = defaultdict(dict)
    results: Counter[str] = Counter()
    for number, count in draft.results_of_systems().items():
        shard, system = draft.systems[number]
        names[_bare(system)][shard] = system_names[number]
        results[system_names[number]] += count
    of_system: defaultdict[str | None, list[SystemInShard]] = defaultdict(list)
    for piece in pieces:
        # A shard whose rows all repeat another's has no system of its own in the run.
        in_shards = names[piece.system]
        of_system[in_shards.get(piece.number, min(in_shards.values(), default=None))].append(piece)
    return [
        evolve(system, figures=_merged(of_system[system.name], results[system.name], draft))
        for system in systems
    ]


def _merged(pieces: Sequence[SystemInShard], results: int, draft: RunDraft) -> dict[str, RunFigure]:
    """The figures of a system that has `results` results in all."""
    finished = {job for piece in pieces if piece.shard.is_whole for job in piece.job_ids}
    if retried := [s for s in pieces if not s.shard.is_whole and finished & s.job_ids]:
        pieces = [piece for piece in pieces if all(piece is not other for other in retried)]
        results = sum(piece.results for piece in pieces)
    if complete := [piece for piece in pieces if piece.results >= results and piece.figures]:
        return _stored(max((piece.figures for piece in complete), key=len))

    by_suite: defaultdict[str | None, list[SystemInShard]] = defaultdict(list)
    for piece in pieces:
        by_suite[piece.suite].append(piece)
    overlap = sum(piece.results for piece in pieces) > results
    merged: dict[str, Figure] = {}
    lost: list[str] = []
    for suite, members in by_suite.items():
        is_binary = all(piece.shard.tally.scores_are_binary for piece in members)
        for name, figure in _pooled(members, overlap=overlap):
            if figure is None:
                lost.append(name)
            elif len(by_suite) == 1:
                merged[name] = figure
            else:
                # It is no mean of the whole run. One of 0s and 1s falls only with its cases.
                headline = figure.headline and not (figure.mean_of and is_binary)
                figure = evolve(figure, mean_of=None, headline=headline)
                merged[f"{suite}/{name}" if suite else name] = figure
    if lost:
        message = f"figures that cannot be added up over shards are left out: {_listed(lost)}"
        draft.warn(Notice("figures-not-merged", message))
    return _stored(merged)


def _pooled(
    pieces: Sequence[SystemInShard], *, overlap: bool
) -> Iterator[tuple[str, Figure | None]]:
    """Each figure over all the pieces, or None if the pieces' own values do not give it."""
    for name in dict.fromkeys(name for piece in pieces for name in piece.figures):
        given = [piece.figures[name] for piece in pieces if name in piece.figures]
        weights = [figure.weight for figure in given if figure.weight]
        if len(pieces) == 1:
            yield name, given[0]
        elif overlap or len(weights) < len(pieces):
            yield name, None
            if given[0].headline:  # the gate must still see it fall
                mean = sum(figure.value / len(given) for figure in given)
                yield f"{name} (mean of shards)", evolve(given[0], value=mean, mean_of=None)
        else:
            total = sum(f.value * weight for f, weight in zip(given, weights, strict=True))
            measures = {figure.mean_of for figure in given}
            mean_of = measures.pop() if len(measures) == 1 else None
            yield name, evolve(given[0], value=total / sum(weights), mean_of=mean_of, stderr=None)


def _stored(figures: Mapping[str, Figure]) -> dict[str, RunFigure]:
    """With the headlines first."""
    return {
        name: RunFigure(float(f.value), f.lower_is_better, f.headline, f.mean_of, f.stderr)
        for name, f in sorted(figures.items(), key=lambda item: not item[1].headline)
    }


def _listed(items: Sequence[str], separator: str = ", ") -> str:
    return brief(separator.join(dict.fromkeys(items)), _LIST_WIDTH)
