"""A run while it is being read: its parts, and an index of its distinct cases."""

from array import array
from bisect import bisect_left, bisect_right
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from itertools import accumulate, groupby

from evalkit._errors import InputError, Location
from evalkit._identity import PromptSeen, Sighting
from evalkit._pipeline.case_rows import restore
from evalkit._pipeline.means import Measured
from evalkit._pipeline.part import Part, true_values
from evalkit._pipeline.read import Shard
from evalkit._pipeline.tally import Tally
from evalkit._records import Case, CaseId, Notice, System
from evalkit._source.source import Source

_DIGEST_RANGES = 16
_Shards = Iterable[tuple[Shard, Iterable[tuple[Part, Source]]]]


class RunDraft:
    """The `Draft` that resolvers see."""

    def __init__(self, shards: _Shards = ()) -> None:
        self.shards: list[Shard] = []
        self.parts: list[Part] = []
        self.notices: list[Notice] = []
        self.sightings: list[Sighting] = []
        self.runtime_vars: frozenset[str] = frozenset()
        self.first_part, self.first_ref = array("I"), array("I")
        """Where each sighting was first made: in which part, as which of its cases."""
        self.dropped_rows = 0
        self._sources: list[Source] = []  # of each part, since it may be a shard's companion
        self.copies: list[InputError] = []
        self.extend(shards)

    @property
    def format(self) -> str:
        return "+".join(sorted({shard.reader.name for shard in self.shards}))

    @property
    def skipped(self) -> list[InputError]:
        """The shards that were given twice; or, if every row was invalid, the first of each."""
        lost = [] if self.parts else [shard.first_skipped for shard in self.shards]
        return [*self.copies, *filter(None, lost)]

    def extend(self, shards: _Shards) -> None:
        for shard, parts in shards:
            self._add(shard, parts)

    def _add(self, shard: Shard, parts: Iterable[tuple[Part, Source]]) -> None:
        numbers: dict[object, int] = {}
        for part, source in parts:
            part.shard, known = len(self.shards), len(self.sightings)
            for ref, seen in enumerate(part.case_ids):
                part.sightings.append(number := numbers.setdefault(seen, known))
                if number == known:
                    known += 1
                    identity, test = seen
                    self.sightings.append(Sighting(CaseId(*identity), part.shard, test))
                    self.first_ref.append(ref)
            self.first_part.extend([len(self.parts)] * (known - len(self.first_part)))
            part.case_ids = []
            self.parts.append(part)
            self._sources.append(source)
            self.runtime_vars |= part.runtime_vars
        self.shards.append(shard)

    def drop_repeats(self) -> None:
        """Count each row id once."""
        before, repeated, seen = sum(map(len, self.parts)), _repeated_ids(self.parts), set[int]()
        for part in self.parts if repeated else ():
            if not repeated.isdisjoint(part.id_digests):
                part.drop_repeats(repeated, seen)
        self.dropped_rows = before - sum(map(len, self.parts))

    def systems_seen(self) -> Sequence[int]:
        seen = [0] * len(self.sightings)
        bits: dict[tuple[int, System], int] = {}
        for part in self.parts:
            of_ref = [bits.setdefault((part.shard, s), 1 << len(bits)) for s in part.systems]
            for sighting, systems in zip(part.sightings, part.systems_seen(of_ref), strict=True):
                seen[sighting] |= systems
        return seen

    def result_counts(self) -> Sequence[int]:
        counts = [0] * len(self.sightings)
        for part in self.parts:
            for ref, count in Counter(part.case_refs).items():
                counts[part.sightings[ref]] += count
        return counts

    def cases(self, sightings: Iterable[int]) -> Iterator[tuple[int, Case]]:
        for number, members in groupby(sorted(sightings), self.first_part.__getitem__):
            wanted = list(members)
            described = self.parts[number].cases([self.first_ref[s] for s in wanted])
            yield from zip(wanted, restore(described), strict=True)

    def prompts(self, sightings: Iterable[int]) -> Iterator[PromptSeen]:
        wanted = set(sightings)
        for part, first_row in zip(self.parts, self._first_rows(), strict=False):
            if wanted.isdisjoint(part.sightings):
                continue
            prompts = true_values(part.results(), "prompt")
            # Not the file's name, so that the shards of one system are seen to be one.
            shard = self.shards[part.shard]
            systems = [
                shard.system_of(s, shard.default_system.label or "system") for s in part.systems
            ]
            for row, ref in enumerate(part.case_refs):
                if (sighting := part.sightings[ref]) in wanted and prompts[row]:
                    system = systems[part.system_refs[row]]
                    yield PromptSeen(sighting, system, prompts[row], first_row + row)

    def tally(self, shard: int) -> Tally:
        return Tally.total(part.tally for part in self.parts if part.shard == shard)

    def measured(self, shard: int) -> Iterator[Measured]:
        for part in (part for part in self.parts if part.shard == shard):
            results = part.results()
            columns = (results[name].to_pylist() for name in ("passed", "score", "metrics"))
            rows = zip(part.system_refs, part.case_refs, *columns, strict=True)
            for system, case, passed, score, metrics in rows:
                case_id = self.sightings[part.sightings[case]].id
                named = {metric["name"]: metric["value"] for metric in metrics}
                yield Measured(part.systems[system], case_id, passed, score, named)

    def first_row(self, sighting: int) -> int:
        number, ref = self.first_part[sighting], self.first_ref[sighting]
        refs = self.parts[number].case_refs
        return self._first_rows()[number] + (refs.index(ref) if ref in refs else 0)

    def locate(self, row: int) -> Location:
        first_rows = self._first_rows()
        number = bisect_right(first_rows, row) - 1
        return self._sources[number].locate(self.parts[number].places()[row - first_rows[number]])

    def warn(self, notice: Notice) -> None:
        self.notices.append(notice)

    def _first_rows(self) -> list[int]:
        return [0, *accumulate(map(len, self.parts[:-1]))]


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
