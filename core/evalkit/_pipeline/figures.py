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


class Share(NamedTuple):
    """What one shard has of one system."""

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


def checked_shares(draft: RunDraft) -> list[Share]:
    """Only a figure that proves equal to its mean keeps its `mean_of`."""
    if not any(shard.figures for shard in draft.shards):
        return []
    counts: list[Counter[System]] = [Counter() for _ in draft.shards]
    for number, count in draft.results_of_systems().items():
        in_shard, system = draft.systems[number]
        counts[in_shard][_bare(system)] += count
    shares = []
    for number, shard in enumerate(draft.shards):
        own = [Share(shard, number, system, n, {}) for system, n in counts[number].items()]
        unclear = []
        for figure in _checked(draft, number):
            owners = [share for share in own if is_about(figure, share.system)]
            if len(owners) == 1:
                owners[0].figures[figure.name] = figure
            elif owners:
                unclear.append(figure.name)
        if unclear:
            message = f"figures that fit several systems are left out: {_listed(unclear)}"
            draft.warn(Notice("figures-ambiguous", message))
        shares += own
    return shares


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
    shares: Sequence[Share],
    system_names: Mapping[int, str],
    draft: RunDraft,
) -> list[RunSystem]:
    if not shares:
        return list(systems)
    names: dict[System, dict[int, str]] = defaultdict(dict)
    results: Counter[str] = Counter()
    for number, count in draft.results_of_systems().items():
        shard, system = draft.systems[number]
        names[_bare(system)][shard] = system_names[number]
        results[system_names[number]] += count
    of_system: defaultdict[str | None, list[Share]] = defaultdict(list)
    for share in shares:
        # A shard whose rows all repeat another's has no system of its own in the run.
        in_shards = names[share.system]
        of_system[in_shards.get(share.number, min(in_shards.values(), default=None))].append(share)
    return [
        evolve(system, figures=_merged(of_system[system.name], results[system.name], draft))
        for system in systems
    ]


def _merged(shares: Sequence[Share], results: int, draft: RunDraft) -> dict[str, RunFigure]:
    """The figures of a system that has `results` results in all."""
    finished = {job for share in shares if share.shard.is_whole for job in share.job_ids}
    if retried := [s for s in shares if not s.shard.is_whole and finished & s.job_ids]:
        shares = [share for share in shares if all(share is not other for other in retried)]
        results = sum(share.results for share in shares)
    if complete := [share for share in shares if share.results >= results and share.figures]:
        return _stored(max((share.figures for share in complete), key=len))

    by_suite: defaultdict[str | None, list[Share]] = defaultdict(list)
    for share in shares:
        by_suite[share.suite].append(share)
    overlap = sum(share.results for share in shares) > results
    merged: dict[str, Figure] = {}
    lost: list[str] = []
    for suite, members in by_suite.items():
        for name, figure in _pooled(members, overlap=overlap):
            if figure is None:
                lost.append(name)
            elif len(by_suite) == 1:
                merged[name] = figure
            elif not figure.mean_of:  # our own means cover the others
                merged[f"{suite}/{name}" if suite else name] = figure
    if lost:
        message = f"figures that cannot be added up over shards are left out: {_listed(lost)}"
        draft.warn(Notice("figures-not-merged", message))
    return _stored(merged)


def _pooled(shares: Sequence[Share], *, overlap: bool) -> Iterator[tuple[str, Figure | None]]:
    """Each figure over all the shares, or None if the shares' own values do not give it."""
    for name in dict.fromkeys(name for share in shares for name in share.figures):
        given = [share.figures[name] for share in shares if name in share.figures]
        weights = [figure.weight for figure in given if figure.weight]
        if len(shares) == 1:
            yield name, given[0]
        elif overlap or len(weights) < len(shares):
            yield name, None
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
