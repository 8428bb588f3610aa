"""A run while it is being read. Its rows wait on disk; only their numbers stay in memory."""

import heapq
import os
from array import array
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, pairwise
from pathlib import Path
from typing import Any

import msgspec
from arro3.core import Array
from arro3.io import read_ipc_stream, write_ipc_stream
from attrs import Factory, define

from evalkit._errors import Location, Place
from evalkit._identity import PromptSeen, Sighting
from evalkit._pipeline.convert import Tally
from evalkit._pipeline.means import Measured
from evalkit._pipeline.read import Shard
from evalkit._records import Case, CaseId, Notice, System
from evalkit._source.source import Source
from evalkit._tables import WHOLE, Batch, Table
from evalkit._values import encode_json

TRUE_PROMPT = "true_prompt"
"""A column that a part has if any of its prompts was masked. It never reaches a store."""


@define(eq=False, repr=False, kw_only=True)
class Part:
    """A chunk on disk. It numbers its own cases and systems, until a draft gives it the run's."""

    path: str
    cases_seen: list[tuple[tuple[Any, ...], int | None]]
    """Each case's `CaseId`, as a plain tuple since those are quick to pickle, and its test."""
    systems: list[System]
    row_cases: "array[int]"
    row_systems: "array[int]"
    runtime_vars: set[str]
    id_digests: "array[int]"
    """For each row that has a producer's id, a digest of it and of the outcome; or else 0."""
    content_digest: int
    """The sum over the other rows, which is the same in any order."""
    widest: dict[Table, int] = Factory(dict)
    """The bytes of each table's largest column."""
    kept: "array[int] | None" = None
    """The rows that are left, if some were dropped as repeats."""
    shard: int = 0
    sightings: "array[int]" = Factory(lambda: array("I"))
    """The run's number for each of its cases."""

    def __len__(self) -> int:
        return len(self.row_cases)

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

    def prompts(self) -> Any:
        batch = self.read("results", self.kept)
        return batch[TRUE_PROMPT if TRUE_PROMPT in batch.column_names else "prompt"].to_pylist()

    def write_originals(
        self, places: Sequence[Place | None], cases: Sequence[Case], masked: Sequence[Case]
    ) -> None:
        """Keep on disk what only errors and resolvers need."""
        changed = [None if one is case else one for case, one in zip(cases, masked, strict=True)]
        Path(self.path).write_bytes(encode_json([places, cases, changed]))

    def original_cases(self, rows: Sequence[int]) -> tuple[list[Case], list[Case]]:
        """Some of its cases as they were given, and as they were masked."""
        _, given, changed = msgspec.json.decode(Path(self.path).read_bytes())
        cases = {row: _case(given[row]) for row in rows}
        masked = [_case(changed[row]) if changed[row] else cases[row] for row in rows]
        return list(cases.values()), masked

    def place(self, row: int) -> Any:
        places, _, _ = msgspec.json.decode(Path(self.path).read_bytes())
        return places[self.kept[row] if self.kept else row]

    def discard(self) -> None:
        for suffix in ("", ".results", ".cases"):
            os.remove(self.path + suffix)

    def drop_repeats(self, repeated: set[int], seen: set[int]) -> Tally:
        """Keep a row whose digest is in `repeated` only the first time that it is `seen`."""
        self.kept, dropped = array("I"), array("I")
        for row, digest in enumerate(self.id_digests):
            (dropped if digest in seen else self.kept).append(row)
            if digest in repeated:
                seen.add(digest)
        self.row_cases, self.row_systems, self.id_digests = (
            array(values.typecode, [values[row] for row in self.kept])
            for values in (self.row_cases, self.row_systems, self.id_digests)
        )
        gone = self.read("results", dropped)
        return Tally.of(list(gone["outcome"].to_pylist()), list(gone["score"].to_pylist()))


def _case(fields: dict[str, Any]) -> Case:
    known_id = fields.pop("known_id")
    return Case(**fields, known_id=known_id and CaseId(*known_id))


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
        self._sources: list[Source] = []  # of each part, since it may be a shard's companion

    @property
    def format(self) -> str:
        return "+".join(sorted({shard.reader.name for shard in self.shards}))

    def add(self, shard: Shard, parts: Iterable[tuple[Part, Source]]) -> None:
        """Take in a shard, and give its cases and systems their numbers in the run."""
        case_numbers: dict[object, int] = {}
        system_numbers: dict[System, int] = {}
        for part, source in parts:
            part.shard = len(self.shards)
            for seen in part.cases_seen:
                part.sightings.append(number := case_numbers.setdefault(seen, len(self.sightings)))
                if number == len(self.sightings):
                    identity, test = seen
                    self.sightings.append(Sighting(CaseId(*identity), part.shard, test))
            for system in part.systems:
                if system not in system_numbers:
                    system_numbers[system] = len(self.systems)
                    self.systems.append((part.shard, system))
            systems = [system_numbers[system] for system in part.systems]
            part.row_cases = array("I", [part.sightings[n] for n in part.row_cases])
            part.row_systems = array("I", [systems[n] for n in part.row_systems])
            part.cases_seen, part.systems = [], []
            self.parts.append(part)
            self._sources.append(source)
            self.runtime_vars |= part.runtime_vars
        self.shards.append(shard)

    def drop_repeats(self) -> Tally:
        """Count each row id once, and tally what is dropped."""
        # Merging finds the repeats without a set as large as the run.
        ids = heapq.merge(*(array("Q", sorted(filter(None, p.id_digests))) for p in self.parts))
        repeated, seen = {one for one, other in pairwise(ids) if one == other}, set[int]()
        parts = (part for part in self.parts if repeated and repeated.intersection(part.id_digests))
        return Tally.total(part.drop_repeats(repeated, seen) for part in parts)

    def row_cases(self) -> Iterator[int]:
        return chain.from_iterable(part.row_cases for part in self.parts)

    def row_systems(self) -> Iterator[int]:
        return chain.from_iterable(part.row_systems for part in self.parts)

    def systems_seen(self) -> Sequence[int]:
        seen = [0] * len(self.sightings)
        for sighting, system in zip(self.row_cases(), self.row_systems(), strict=True):
            seen[sighting] |= 1 << system
        return seen

    def result_counts(self) -> Sequence[int]:
        counts = [0] * len(self.sightings)
        for sighting in self.row_cases():
            counts[sighting] += 1
        return counts

    def first_seen(self, sightings: Iterable[int]) -> Iterator[tuple[Part, list[int]]]:
        """The parts that first saw some sightings, each with those rows of its cases."""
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
                rows = zip(part.row_cases, part.row_systems, part.prompts(), strict=True)
                for row, (sighting, system, prompt) in enumerate(rows, first_row):
                    if prompt and sighting in wanted:
                        yield PromptSeen(sighting, systems[system], prompt, row)
            first_row += len(part)

    def measured(self, shard: int) -> Iterator[Measured]:
        for part in (part for part in self.parts if part.shard == shard):
            results = part.read("results", part.kept)
            columns = (results[name].to_pylist() for name in ("passed", "score", "metrics"))
            rows = zip(part.row_systems, part.row_cases, *columns, strict=True)
            for number, case, passed, score, metrics in rows:
                _, system = self.systems[number]
                named = {metric["name"]: metric["value"] for metric in metrics}
                yield Measured(system, self.sightings[case].id, passed, score, named)

    def first_row(self, sighting: int) -> int:
        return next((row for row, seen in enumerate(self.row_cases()) if seen == sighting), 0)

    def locate(self, row: int) -> Location:
        for part, source in zip(self.parts, self._sources, strict=True):
            if row < len(part):
                return source.locate(part.place(row))
            row -= len(part)
        raise IndexError("the run has no such row")

    def warn(self, notice: Notice) -> None:
        self.notices.append(notice)
