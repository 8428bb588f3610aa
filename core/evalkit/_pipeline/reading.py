"""Runs a reader, and turns whatever goes wrong into an error that says where."""

import traceback
from collections.abc import Iterator
from typing import get_args

from evalkit._errors import EvalkitError, InputError, Location, Place, PluginError, RowError
from evalkit._plugins.descriptors import Reader, Record
from evalkit._source.source import Source

_RECORD_TYPES = get_args(Record)


class ReaderCrash(RowError):
    """A fault of the reader rather than of the row, so `--skip-invalid` does not pass it."""

    @classmethod
    def caused_by(cls, error: BaseException, at: Place | None = None) -> "ReaderCrash":
        frame = traceback.extract_tb(error.__traceback__)[-1]
        where = f"Raised at {frame.filename}:{frame.lineno}."
        return cls(f"{type(error).__name__}: {error}", hint=where, at=at)


def records(source: Source, reader: Reader) -> Iterator[Record]:
    try:
        for record in reader.read(source):
            if not isinstance(record, _RECORD_TYPES):
                raise ReaderCrash(f"it yielded a {type(record).__name__}, which is not a record")
            yield record
        source.check_unread()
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
    return not skip_invalid or isinstance(fault, ReaderCrash)


def no_results(name: str) -> InputError:
    return InputError("the file holds no results", location=Location(name, 1, 1))
