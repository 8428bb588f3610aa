"""Results straight from their files, with no resolver and no store."""

import tempfile
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from evalkit._errors import RowError, UnclaimedError
from evalkit._options import Options
from evalkit._pipeline.conversion import converter
from evalkit._pipeline.detection import candidates, detect, is_skipped
from evalkit._pipeline.inputs import Readable, find_inputs
from evalkit._pipeline.reading import is_fatal, located, records
from evalkit._plugins.descriptors import Columns, Reader, Rows
from evalkit._plugins.registry import Plugins
from evalkit._records import Result
from evalkit._source.source import Source


def read(
    paths: Readable | Iterable[Readable],
    options: Options | None = None,
    *,
    plugins: Plugins | None = None,
) -> Iterator[Result]:
    """Iterate lazily over the results in files, folders or binary streams.

    They are as their reader made them: identity is not resolved, and secrets are not masked.
    """
    options = options or Options()
    readers = candidates(plugins or Plugins(), options)
    with tempfile.TemporaryDirectory(prefix="evalkit-") as scratch:
        for item in find_inputs(paths, Path(scratch)):
            source = item.open(Path(scratch), options)
            try:
                reader, _ = detect(source, item, readers, forced=bool(options.format))
            except UnclaimedError as error:
                if is_skipped(item, error):
                    continue
                raise
            yield from _results(source, reader, options)


def _results(source: Source, reader: Reader, options: Options) -> Iterator[Result]:
    def check(faults: Sequence[RowError], origin: Source = source) -> None:
        if faults and is_fatal(faults[0], skip_invalid=options.skip_invalid):
            raise located(faults[0], origin, reader)

    for record in records(source, reader):
        if isinstance(record, Result):
            yield record
        elif isinstance(record, RowError):
            check([record])
        elif isinstance(record, Rows | Columns):
            for span in map(converter(record, skip_invalid=options.skip_invalid), record.spans):
                yield from span.results()
                check(span.faults, record.source or source)
