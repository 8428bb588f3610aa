"""Takes a reader's records out of the pipeline, and puts ready-made ones through it."""

import io
import os
from collections.abc import Iterable, Iterator, Sequence
from contextlib import AbstractContextManager
from pathlib import Path
from types import SimpleNamespace

from evalkit._options import DEFAULT_RESOLVER, Options
from evalkit._pipeline.conversion import converter
from evalkit._pipeline.ingestion import load
from evalkit._pipeline.reading import located, records
from evalkit._plugins.descriptors import Columns, Reader, Record, Resolver, Rows, Strength
from evalkit._plugins.hookspecs import hookimpl
from evalkit._plugins.registry import Plugins
from evalkit._source.source import Source
from evalkit._store import RunData

Files = str | os.PathLike[str] | Iterable[str | os.PathLike[str]]

_REPLAY = "evalkit.testing"


def listed(files: Files) -> list[Path]:
    given = [files] if isinstance(files, str | os.PathLike) else files
    return [Path(file).absolute() for file in given]


def opened(file: Path, scratch: Path) -> Source:
    return Source(str(file), file, scratch, {})


def strength_of(source: Source, reader: Reader) -> Strength:
    claim = reader.claim(source)
    return claim.strength if claim else Strength.NO


def flat_records(source: Source, reader: Reader) -> Iterator[Record]:
    """The reader's records, with its `Rows` and `Columns` turned into results."""
    for record in records(source, reader):
        if not isinstance(record, Rows | Columns):
            yield record
            continue
        for span in map(converter(record, skip_invalid=False), record.spans):
            yield from span.results()
            if span.faults:
                raise located(span.faults[0], source, reader)


def replayed(
    given: Sequence[Record], plugins: Plugins, resolver: str = DEFAULT_RESOLVER
) -> AbstractContextManager[list[RunData]]:
    """The runs that some records make."""
    reader = Reader(_REPLAY, lambda _: None, lambda _: given)
    hooks = SimpleNamespace(
        evalkit_readers=hookimpl(lambda: [reader]),
        evalkit_resolvers=hookimpl(lambda: plugins.all(Resolver)),
    )
    own = Plugins(installed=False)
    own.register(hooks, _REPLAY)
    return load(io.BytesIO(b"replay"), Options(format=_REPLAY, resolver=resolver), plugins=own)
