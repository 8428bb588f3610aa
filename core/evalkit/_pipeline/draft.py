"""A run while it is being read. Its rows wait on disk; only their numbers stay in memory."""

import os
from array import array
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import cached_property
from itertools import chain
from pathlib import Path
from typing import Any

from arro3.core import Array
from arro3.io import read_ipc_stream, write_ipc_stream
from attrs import Factory, define
from msgspec.json import decode
from msgspec.structs import astuple

from evalkit._errors import Location, Place
from evalkit._figures.means import Measured
from evalkit._identity import PromptSeen, Sighting
from evalkit._json import encode_json
from evalkit._pipeline.convert import Tally
from evalkit._pipeline.read import Shard
from evalkit._records import Case, CaseId, Notice, System
from evalkit._source.source import Source
from evalkit._tables import WHOLE, Batch, Table

UNMASKED_PROMPT = "unmasked_prompt"
"""A column of the original prompts, in a part where any was masked. It never reaches a store."""


@define(eq=False, repr=False, kw_only=True)
class Part:
    """A chunk on disk. Its rows refer to its own cases and systems, by number."""

    path: str
    cases: list[tuple[Any, ...]]
    """Each case's `CaseId`, as a plain tuple since that is quick to pickle, and its test number."""
    systems: list[System]
    runtime_vars: set[str]
    hidden_vars: set[str]
    row_cases: "array[int]"
    row_systems: "array[int]"
    id_digests: "array[int]"
    content_digests: "array[int]"
    """A digest of each row: of its numbers if it has a producer's id, or else of all its fields."""
    widest: dict[Table, int] = Factory(dict)
    """The bytes of each table's largest column."""
    kept: "array[int] | None" = None
    """The numbers of the rows that are left, if some were dropped as repeats."""
    sightings: list[int] = Factory(list)
    """The draft's number for each of its cases."""
    system_numbers: list[int] = Factory(list)
    """The draft's number for each of its systems."""

    def __len__(self) -> int:
        return len(self.row_cases)

    def cells(self) -> Iterator[tuple[int, int]]:
        """Each row's sighting and system, by the draft's numbers."""
        sightings = map(self.sightings.__getitem__, self.row_cases)
        return zip(sightings, map(self.system_numbers.__getitem__, self.row_systems), strict=True)

    def write(self, table: Table, batch: Batch) -> None:
        try:
            write_ipc_stream(batch, f"{self.path}.{table}", compression=None)
        except Exception as error:  # the library has no narrower type for a full disk
            raise OSError(str(error).removeprefix("Io error: ")) from None
        self.widest[table] = max(column.nbytes for column in batch.columns)

    def read(self, table: Table, rows: Sequence[int] | None) -> Batch:
        batch = read_ipc_stream(f"{self.path}.{table}").read_next_batch()
        if rows is None or len(rows) == batch.num_rows:
            return batch
        return batch.take(Array(list(rows), WHOLE))

    def write_originals(
        self, places: Sequence[Place | None], masked: Mapping[int, Case], case_lines: bytes
    ) -> None:
        """Write the rows' places and the unmasked cases, which only errors and resolvers need."""
        changed = {row: astuple(case) for row, case in masked.items()}
        with open(self.path, "wb") as file:
            file.writelines([encode_json(places), b"\n", encode_json(changed), b"\n", case_lines])

    def place(self, row: int) -> Place | None:
        with open(self.path, "rb") as file:
            places: list[Place | None] = decode(file.readline())
        return places[self.kept[row] if self.kept else row]

    def original_cases(self, rows: Sequence[int]) -> tuple[list[Case], list[Case]]:
        """Some of its cases as they were given, and as they were masked."""
        _, changed, *lines = Path(self.path).read_bytes().splitlines()
        masked = {int(row): _case(fields) for row, fields in decode(changed).items()}
        cases = {row: _case(decode(lines[row])) for row in rows}
        return list(cases.values()), [masked.get(row, case) for row, case in cases.items()]

    def discard(self) -> None:
        for suffix in ("", ".results", ".cases"):
            os.remove(self.path + suffix)

    def drop_repeats(self, seen: set[int]) -> Tally:
        """Drop the rows whose ids were `seen` before, and tally them."""
        kept, dropped = array("I"), array("I")
        for row, digest in enumerate(self.id_digests):
            (dropped if digest and digest in seen else kept).append(row)
            seen.add(digest)
        if not dropped:
            return Tally()
        self.kept = kept
        self.row_cases, self.row_systems, self.id_digests, self.content_digests = (
            array(values.typecode, map(values.__getitem__, kept))
            for values in (self.row_cases, self.row_systems, self.id_digests, self.content_digests)
        )
        gone = self.read("results", dropped)
        return Tally.of(list(gone["outcome"].to_pylist()), list(gone["score"].to_pylist()))


def _case(fields: list[Any]) -> Case:
    case = Case(*fields[: len(Case.__struct_fields__)])
    case.known_id = case.known_id and CaseId(*case.known_id)
    return case


class RunDraft:
    """The `Draft` that resolvers see."""

    def __init__(self) -> None:
        self.shards: list[Shard] = []
        self.parts: list[Part] = []
        self.sightings: list[Sighting] = []
        self.systems: list[tuple[int, System]] = []
        """Each system as its rows describe it, with the number of its shard."""
        self.runtime_vars: frozenset[str] = frozenset()
        self.notices: list[Notice] = []
        self._sources: list[Source] = []  # each part's file, which may be a shard's companion

    @property
    def format(self) -> str:
        return "+".join(sorted({shard.reader.name for shard in self.shards}))

    def add(self, shard: Shard, parts: Iterable[tuple[Part, Source]]) -> None:
        """Take in a shard, and give its cases and systems their numbers in the run."""
        number, first_system = len(self.shards), len(self.systems)
        cases: dict[object, int] = {}
        systems: dict[System, int] = {}
        for part, source in parts:
            for seen in part.cases:
                part.sightings.append(sighting := cases.setdefault(seen, len(self.sightings)))
                if sighting == len(self.sightings):
                    identity, test = seen
                    self.sightings.append(Sighting(CaseId._make(identity), number, test))
            part.system_numbers = [
                systems.setdefault(system, first_system + len(systems)) for system in part.systems
            ]
            part.cases = []
            self.parts.append(part)
            self._sources.append(source)
            self.runtime_vars |= part.runtime_vars
        self.systems += [(number, system) for system in systems]
        self.shards.append(shard)

    def drop_repeats(self) -> Tally:
        """Drop the rows that repeat an earlier row's id, and tally them."""
        seen: set[int] = set()
        return Tally.total(part.drop_repeats(seen) for part in self.parts if any(part.id_digests))

    def results_of_systems(self) -> Counter[int]:
        counts: Counter[int] = Counter()
        for part in self.parts:
            own = Counter(part.row_systems)
            counts.update({part.system_numbers[system]: count for system, count in own.items()})
        return counts

    def systems_seen(self) -> Sequence[int]:
        return self._by_sighting[0]

    def result_counts(self) -> Sequence[int]:
        return self._by_sighting[1]

    @cached_property
    def _by_sighting(self) -> tuple[Sequence[int], Sequence[int]]:
        systems, counts = [0] * len(self.sightings), [0] * len(self.sightings)
        for sighting, system in self.cells():
            systems[sighting] |= 1 << system
            counts[sighting] += 1
        return tuple(systems), tuple(counts)

    def cells(self) -> Iterator[tuple[int, int]]:
        return chain.from_iterable(map(Part.cells, self.parts))

    def first_seen(self, sightings: Iterable[int]) -> Iterator[tuple[Part, list[int]]]:
        """The parts in which these sightings first occur, each with their rows in its `cases`."""
        wanted = set(sightings)
        for part in self.parts:
            rows = []
            for row, sighting in enumerate(part.sightings):
                if sighting in wanted:
                    wanted.remove(sighting)
                    rows.append(row)
            if rows:
                yield part, rows

    def cases(self, sightings: Iterable[int]) -> Iterator[tuple[int, Case]]:
        for part, rows in self.first_seen(sightings):
            cases, _ = part.original_cases(rows)
            yield from zip((part.sightings[row] for row in rows), cases, strict=True)

    def prompts(self, sightings: Iterable[int]) -> Iterator[PromptSeen]:
        wanted, first_row = set(sightings), 0
        # Not the file's name, so that the shards of one system are seen to be one.
        labels = [shard.default_system.label or "system" for shard in self.shards]
        systems = [self.shards[n].system_of(system, labels[n]) for n, system in self.systems]
        for part in self.parts:
            if not wanted.isdisjoint(part.sightings):
                batch = part.read("results", part.kept)
                column = UNMASKED_PROMPT if UNMASKED_PROMPT in batch.column_names else "prompt"
                rows = zip(part.cells(), batch[column].to_pylist(), strict=True)
                for row, ((sighting, system), prompt) in enumerate(rows, first_row):
                    if prompt and sighting in wanted:
                        yield PromptSeen(sighting, systems[system], prompt, row)
            first_row += len(part)

    def measured(self, shard: int) -> Iterator[Measured]:
        for part in self.parts:
            if self.sightings[part.sightings[0]].source != shard:
                continue
            results = part.read("results", part.kept)
            columns = (results[name].to_pylist() for name in ("passed", "score", "metrics"))
            for (case, number), passed, score, metrics in zip(part.cells(), *columns, strict=True):
                _, system = self.systems[number]
                named = {metric["name"]: metric["value"] for metric in metrics}
                yield Measured(system, self.sightings[case].id, passed, score, named)

    def first_row(self, sighting: int) -> int:
        return next((row for row, (seen, _) in enumerate(self.cells()) if seen == sighting), 0)

    def locate(self, row: int) -> Location:
        for part, source in zip(self.parts, self._sources, strict=True):
            if row < len(part):
                return source.locate(part.place(row))
            row -= len(part)
        raise IndexError("the run has no such row")

    def warn(self, notice: Notice) -> None:
        self.notices.append(notice)
