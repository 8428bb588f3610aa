"""Runs a reader, and turns whatever goes wrong into an error that says where."""

import traceback
from collections.abc import Iterable, Iterator
from contextlib import contextmanager

from attrs import evolve

from evalkit._errors import EvalkitError, InputError, Location, Place, PluginError, RowError
from evalkit._pipeline.mistakes import mistake_in
from evalkit._plugins.descriptors import Columns, Reader, Record, Rows
from evalkit._records import Result, RunInfo
from evalkit._source.rows import Span
from evalkit._source.source import Source


class DeadEnd(RowError):
    """A fault past which nothing can be read, so `--skip-invalid` does not pass it."""


class ReaderCrash(DeadEnd):
    """A fault of the reader rather than of the row."""

    @classmethod
    def caused_by(cls, error: BaseException, at: Place | None = None) -> "ReaderCrash":
        frame = traceback.extract_tb(error.__traceback__)[-1]
        where = f"Raised at {frame.filename}:{frame.lineno}."
        return cls(f"{type(error).__name__}: {error}", hint=where, at=at)


def records(source: Source, reader: Reader) -> Iterator[Record]:
    with _blaming(source, reader):
        for record in reader.read(source):
            yield record if type(record) is Result else _vetted(record, source, reader)
        source.check_unread()


def _vetted(record: Record, source: Source, reader: Reader) -> Record:
    if not isinstance(record, Record):
        raise ReaderCrash(f"it yielded a {type(record).__name__}, which is not a record")
    if isinstance(record, RunInfo) and (mistake := mistake_in(record, RunInfo)):
        raise ReaderCrash(mistake)
    if isinstance(record, Rows | Columns):
        return evolve(record, spans=_spans(record.spans, record.source or source, reader))
    return record


def _spans(spans: Iterable[Span], source: Source, reader: Reader) -> Iterator[Span]:
    with _blaming(source, reader):
        yield from spans


@contextmanager
def _blaming(source: Source, reader: Reader) -> Iterator[None]:
    try:
        yield
    except EvalkitError:
        raise
    except RowError as fault:
        raise located(fault, source, reader) from None
    except (Exception, SystemExit) as error:
        raise located(ReaderCrash.caused_by(error), source, reader) from error


def located(fault: RowError, source: Source, reader: Reader) -> EvalkitError:
    error = source.error(fault)
    if isinstance(fault, ReaderCrash):
        message = f"reader {reader.name} failed: {fault.message}"
        return PluginError(message, location=error.location, hint=fault.hint)
    return error


def is_fatal(fault: RowError, *, skip_invalid: bool) -> bool:
    return not skip_invalid or isinstance(fault, DeadEnd)


def no_results(name: str) -> InputError:
    return InputError("the file holds no results", location=Location(name, 1, 1))
