"""The sample files that a contract is given, and what a reader makes of them."""

import os
from collections.abc import Iterable, Iterator
from pathlib import Path

from evalkit._options import Options
from evalkit._pipeline.convert import Chunk
from evalkit._pipeline.parallel import Workers
from evalkit._pipeline.read import Shard, read_shards
from evalkit._plugins.descriptors import Reader, Strength
from evalkit._records import Result, RunInfo
from evalkit._source.source import Source

Files = str | os.PathLike[str] | Iterable[str | os.PathLike[str]]


def listed(files: Files) -> list[Path]:
    given = [files] if isinstance(files, str | os.PathLike) else files
    return [Path(file).absolute() for file in given]


def opened(file: Path, scratch: Path) -> Source:
    return Source(str(file), file, scratch, {})


def strength_of(source: Source, reader: Reader) -> Strength:
    claim = reader.claim_on(source)
    return claim.strength if claim else Strength.NO


def runs_in(source: Source, reader: Reader) -> Iterator[tuple[list[RunInfo], list[Result]]]:
    """The facts and the results of each run."""
    for shard, chunks in read_shards(Shard(source, reader), Chunk.results, Options(), Workers(1)):
        results = [result for results, _ in chunks for result in results]
        yield shard.infos, results
