"""Makes one system's figures from those that each shard gives it."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from attrs import evolve

from evalkit._records import Figure
from evalkit._runs import RunFigure


class Piece(NamedTuple):
    """The results that one system has in one shard."""

    figures: dict[str, Figure]
    results: int
    suite: str | None
    job_ids: set[str]
    is_whole: bool
    has_binary_scores: bool


def merged(pieces: Sequence[Piece], results: int) -> tuple[dict[str, RunFigure], list[str]]:
    """The figures of a system with `results` results in all, and the names that did not merge."""
    finished = {job for piece in pieces if piece.is_whole for job in piece.job_ids}
    current = [piece for piece in pieces if piece.is_whole or finished.isdisjoint(piece.job_ids)]
    if len(current) < len(pieces):  # an unfinished shard gives way to its job's finished retry
        pieces, results = current, sum(piece.results for piece in current)
    if complete := [piece for piece in pieces if piece.results >= results and piece.figures]:
        return _stored(max((piece.figures for piece in complete), key=len)), []

    by_suite: defaultdict[str | None, list[Piece]] = defaultdict(list)
    for piece in pieces:
        by_suite[piece.suite].append(piece)
    overlap = sum(piece.results for piece in pieces) > results
    figures: dict[str, Figure] = {}
    lost: list[str] = []
    for suite, members in by_suite.items():
        is_binary = all(piece.has_binary_scores for piece in members)
        for name, figure in _pooled(members, overlap=overlap):
            if figure is None:
                lost.append(name)
            elif len(by_suite) == 1:
                figures[name] = figure
            else:
                # One suite's figure is not a mean of the whole run. A mean of 0s and 1s needs
                # no headline, since it only falls when cases fail, which the gate sees.
                headline = figure.headline and not (figure.mean_of and is_binary)
                figure = evolve(figure, mean_of=None, headline=headline)
                figures[f"{suite}/{name}" if suite else name] = figure
    return _stored(figures), lost


def _pooled(pieces: Sequence[Piece], *, overlap: bool) -> Iterator[tuple[str, Figure | None]]:
    """Each figure over all the pieces, or None if the pieces' own values do not give it."""
    for name in dict.fromkeys(name for piece in pieces for name in piece.figures):
        given = [piece.figures[name] for piece in pieces if name in piece.figures]
        weights = [figure.weight for figure in given if figure.weight]
        if len(pieces) == 1:
            yield name, given[0]
        elif overlap or len(weights) < len(pieces):
            yield name, None
            if given[0].headline:  # the gate needs a stand-in to compare
                mean = sum(figure.value / len(given) for figure in given)
                yield f"{name} (mean of shards)", evolve(given[0], value=mean, mean_of=None)
        else:
            total = sum(f.value * weight for f, weight in zip(given, weights, strict=True))
            measures = {figure.mean_of for figure in given}
            mean_of = measures.pop() if len(measures) == 1 else None
            yield name, evolve(given[0], value=total / sum(weights), mean_of=mean_of, stderr=None)


def _stored(figures: Mapping[str, Figure]) -> dict[str, RunFigure]:
    """The figures as a run stores them, with the headlines first."""
    return {
        name: RunFigure(float(f.value), f.lower_is_better, f.headline, f.mean_of, f.stderr)
        for name, f in sorted(figures.items(), key=lambda item: not item[1].headline)
    }
