"""A run while it is being read: its staged parts, and an index of its distinct cases."""

from array import array
from bisect import bisect_left, bisect_right
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from itertools import accumulate, groupby
from typing import NamedTuple

from attrs import Factory, define, evolve

from evalkit._errors import InputError, Location
from evalkit._identity import PromptSeen, Sighting
from evalkit._pipeline.case_rows import restore
from evalkit._pipeline.parts import Part
from evalkit._records import Case, CaseId, Notice, RunInfo, System
from evalkit._source.source import Source

_DIGEST_RANGES = 16
_new = tuple.__new__  # several times as quick as a NamedTuple's constructor


@define
class Shard:
    """What one source gave to a run."""

    source: Source
    format: str
    infos: list[RunInfo] = Factory(list)
    tally: Counter[str | float] = Factory(Counter)
    skipped_rows: int = 0
    first_skipped: InputError | None = None
    named_by_file: bool = False

    @property
    def system(self) -> System:
        """That of the results that name none."""
        return next((info.system for info in reversed(self.infos) if info.system), System())


class IndexedPart(NamedTuple):
    part: Part
    shard: int
    sightings: "array[int]"
    """The run's sighting for each of the part's own cases."""
    source: Source
    """The shard's source, or the companion that held the rows."""


class RunDraft:
    """The `Draft` that resolvers see."""

    def __init__(self) -> None:
        self.shards: list[Shard] = []
        self.parts: list[IndexedPart] = []
        self.notices: list[Notice] = []
        self.sightings: list[Sighting] = []
        self.runtime_vars: frozenset[str] = frozenset()
        self._numbers: dict[tuple[object, ...], int] = {}
        self.first_part, self.first_ref = array("I"), array("I")
        """Where each sighting was first made: in which part, as which of its cases."""
        self.dropped_rows = 0

    @property
    def format(self) -> str:
        return "+".join(sorted({shard.format for shard in self.shards}))

    def begin_shard(self, source: Source, format: str) -> Shard:
        self._numbers = {}
        self.shards.append(Shard(source, format))
        return self.shards[-1]

    def add(self, part: Part, source: Source) -> None:
        shard, numbers, known = len(self.shards) - 1, self._numbers, len(self.sightings)
        sightings = array("I")
        for ref, seen in enumerate(part.case_ids):
            sightings.append(number := numbers.setdefault(seen, known))
            if number == known:
                known += 1
                self.sightings.append(_new(Sighting, (_new(CaseId, seen[:-1]), shard, seen[-1])))
                self.first_ref.append(ref)
        self.first_part.extend([len(self.parts)] * (known - len(self.first_part)))
        part.case_ids = []
        self.parts.append(IndexedPart(part, shard, sightings, source))
        self.shards[-1].tally.update(part.tally)
        self.runtime_vars |= part.runtime_vars

    def close(self) -> None:
        """Stop reading, and count each row id once."""
        self._numbers = {}
        parts = [indexed.part for indexed in self.parts]
        before, repeated, seen = sum(map(len, parts)), _repeated_ids(parts), set[int]()
        for part in parts if repeated else ():
            if not repeated.isdisjoint(part.id_digests):
                part.drop_repeats(repeated, seen)
        self.dropped_rows = before - sum(map(len, parts))

    def systems_seen(self) -> Sequence[int]:
        seen = [0] * len(self.sightings)
        bits: dict[tuple[int, System], int] = {}
        for indexed in self.parts:
            part, sightings = indexed.part, indexed.sightings
            of_ref = [bits.setdefault((indexed.shard, s), 1 << len(bits)) for s in part.systems]
            for sighting, systems in zip(sightings, part.systems_seen(of_ref), strict=True):
                seen[sighting] |= systems
        return seen

    def result_counts(self) -> Sequence[int]:
        counts = [0] * len(self.sightings)
        for indexed in self.parts:
            for ref, count in Counter(indexed.part.case_refs).items():
                counts[indexed.sightings[ref]] += count
        return counts

    def cases(self, sightings: Iterable[int]) -> Iterator[tuple[int, Case]]:
        for number, members in groupby(sorted(sightings), self.first_part.__getitem__):
            wanted = list(members)
            described = self.parts[number].part.cases([self.first_ref[s] for s in wanted])
            yield from zip(wanted, restore(described), strict=True)

    def prompts(self, sightings: Iterable[int]) -> Iterator[PromptSeen]:
        wanted = set(sightings)
        for indexed, first_row in zip(self.parts, self._first_rows(), strict=False):
            part = indexed.part
            if wanted.isdisjoint(indexed.sightings):
                continue
            prompts = part.results()["prompt"].to_pylist()
            for row, ref in enumerate(part.case_refs):
                if (sighting := indexed.sightings[ref]) in wanted and prompts[row]:
                    system = part.systems[part.system_refs[row]]
                    if not (system.name or system.provider):
                        system = evolve(self.shards[indexed.shard].system, variant=system.variant)
                    yield PromptSeen(sighting, system, prompts[row], first_row + row)

    def first_row(self, sighting: int) -> int:
        number, ref = self.first_part[sighting], self.first_ref[sighting]
        refs = self.parts[number].part.case_refs
        return self._first_rows()[number] + (refs.index(ref) if ref in refs else 0)

    def locate(self, row: int) -> Location:
        first_rows = self._first_rows()
        number = bisect_right(first_rows, row) - 1
        indexed = self.parts[number]
        place = indexed.part.places()[row - first_rows[number]]
        return indexed.source.locate(place)

    def warn(self, notice: Notice) -> None:
        self.notices.append(notice)

    def _first_rows(self) -> list[int]:
        return [0, *accumulate(len(indexed.part) for indexed in self.parts[:-1])]


def _repeated_ids(parts: Sequence[Part]) -> set[int]:
    """Looks at one range of digests at a time, so that no set grows as large as the run."""
    ranges = _DIGEST_RANGES if len(parts) > 1 else 1
    width, repeated = 2**64 // ranges, set[int]()
    for low in range(0, 2**64, width):
        digests: list[int] = []
        for part in parts:
            sorted_ = part.id_digests
            digests += sorted_[bisect_left(sorted_, low) : bisect_left(sorted_, low + width)]
        if len(set(digests)) < len(digests):
            repeated.update(digest for digest, count in Counter(digests).items() if count > 1)
    return repeated
