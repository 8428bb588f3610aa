"""Results straight from their files, with no resolver and no store."""

import tempfile
from collections.abc import Iterable, Iterator
from pathlib import Path

from evalkit._errors import RowError, UnclaimedError
from evalkit._options import Options
from evalkit._pipeline.detection import candidates, detect
from evalkit._pipeline.inputs import Readable, find_inputs
from evalkit._pipeline.reading import convert_span, is_fatal, located, records
from evalkit._plugins.descriptors import Reader, Rows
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
                reader, _ = detect(source, readers, forced=bool(options.format))
            except UnclaimedError:
                if item.in_folder:
                    continue
                raise
            yield from _results(source, reader, options)


def _results(source: Source, reader: Reader, options: Options) -> Iterator[Result]:
    for record in records(source, reader):
        for item in _converted(record) if isinstance(record, Rows) else [record]:
            if isinstance(item, Result):
                yield item
            elif isinstance(item, RowError) and is_fatal(item, skip_invalid=options.skip_invalid):
                raise located(item, source, reader)


def _converted(rows: Rows) -> Iterator[Result | RowError]:
    return (item for span in rows.spans for _, item in convert_span(span, rows.convert))
