"""Gives the producer's figures to the run's systems."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from functools import partial

from attrs import evolve

from evalkit._figures.means import is_about, verified
from evalkit._figures.merge import Piece, merged
from evalkit._pipeline.draft import RunDraft
from evalkit._records import Figure, Notice, System
from evalkit._runs import RunFigure
from evalkit._values import brief

Pieces = Mapping[tuple[int, System], Piece]
"""Each shard's figures, by the shard's number and the system as `_bare` gives it."""

_WARNINGS = {
    "figures-differ": "the producer's figures do not agree with its rows",
    "figures-ambiguous": "figures that fit several systems are left out",
    "figures-not-merged": "figures that cannot be added up over shards are left out",
}


def figures_of_shards(draft: RunDraft) -> Pieces:
    """Check each shard's figures. Call it before dropping repeated rows, which producers count."""
    if not any(shard.figures for shard in draft.shards):
        return {}
    counts: list[Counter[System]] = [Counter() for _ in draft.shards]
    for system_number, count in draft.results_of_systems().items():
        number, system = draft.systems[system_number]
        counts[number][_bare(system)] += count
    pieces = {}
    for number, shard in enumerate(draft.shards):
        figures, differences = verified(shard.figures, partial(draft.measured, number))
        if shard.is_whole:
            _warn(draft, "figures-differ", differences, separator="; ")
        of_system: dict[System, dict[str, Figure]] = {system: {} for system in counts[number]}
        ambiguous = []
        for figure in figures:
            owners = [system for system in of_system if is_about(figure, system)]
            if len(owners) == 1:
                of_system[owners[0]][figure.name] = figure
            elif owners:
                ambiguous.append(figure.name)
        _warn(draft, "figures-ambiguous", ambiguous)
        suite = next((info.suite for info in shard.infos if info.suite), None)
        job_ids = {info.job_id for info in shard.infos if info.job_id}
        facts = suite, job_ids, shard.is_whole, shard.tally.scores_are_binary
        for system, own in of_system.items():
            pieces[number, system] = Piece(own, counts[number][system], *facts)
    return pieces


def figures_of_systems(
    draft: RunDraft, pieces: Pieces, system_names: Mapping[int, str]
) -> Mapping[str, dict[str, RunFigure]]:
    if not pieces:
        return {}
    names: dict[System, dict[int, str]] = defaultdict(dict)
    results: Counter[str] = Counter()
    for number, count in draft.results_of_systems().items():
        shard, system = draft.systems[number]
        names[_bare(system)][shard] = system_names[number]
        results[system_names[number]] += count
    of_name: defaultdict[str | None, list[Piece]] = defaultdict(list)
    for (shard, system), piece in pieces.items():
        # A shard whose rows all repeat another's has no system of its own in the run.
        of_name[names[system].get(shard, min(names[system].values(), default=None))].append(piece)
    figures = {}
    for name, count in results.items():
        figures[name], lost = merged(of_name[name], count)
        _warn(draft, "figures-not-merged", lost)
    return figures


def _bare(system: System) -> System:
    """The system without its template and config, which only some of its rows may give."""
    return evolve(system, template=None, config=None)


def _warn(draft: RunDraft, code: str, items: Sequence[str], separator: str = ", ") -> None:
    if listed := brief(separator.join(dict.fromkeys(items)), 200):
        draft.warn(Notice(code, f"{_WARNINGS[code]}: {listed}"))
