"""Runs a reader, and turns whatever goes wrong into an error that says where."""

import traceback
from collections.abc import Iterator
from typing import get_args

from evalkit._errors import EvalkitError, InputError, Location, Place, PluginError, RowError
from evalkit._plugins.descriptors import Reader, Record, RowConverter
from evalkit._records import Result
from evalkit._source.rows import Span, decoded
from evalkit._source.source import Source

_RECORD_TYPES = get_args(Record)
_JSON_TYPES = {list: "an array", str: "a string", bool: "a boolean", type(None): "null"}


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


def convert_span(span: Span, convert: RowConverter) -> Iterator[tuple[Place, Result | RowError]]:
    """The result of each row, or what is wrong with it."""
    for place, raw in span.rows():
        result: Result | RowError | None
        try:
            row = decoded(place, raw)
            if type(row) is not dict:
                found = _JSON_TYPES.get(type(row), "a number")
                raise RowError(f"the row is {found}, not a result")
            result = convert(row)
            if result is not None and not isinstance(result, Result):
                raise ReaderCrash(f"it made a {type(result).__name__}, not an evalkit.Result")
        except RowError as fault:
            fault.at = place if fault.at is None else fault.at
            result = fault.with_traceback(None)
        except KeyError as missing:
            result = RowError(f"missing field `{missing.args[0]}`", at=place)
        except (Exception, SystemExit) as error:
            result = ReaderCrash.caused_by(error, place)
        if result is not None:
            yield place, result


def is_fatal(fault: RowError, *, skip_invalid: bool) -> bool:
    return not skip_invalid or isinstance(fault, ReaderCrash)


def no_results(name: str) -> InputError:
    return InputError("the file holds no results", location=Location(name, 1, 1))
