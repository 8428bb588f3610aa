"""From a span of rows to columns of results, with the rows that are at fault set aside."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any

from attrs import Factory, define, fields

from evalkit._errors import Place, RowError
from evalkit._pipeline.reading import DeadEnd, ReaderCrash, is_fatal
from evalkit._plugins.descriptors import ColumnConverter, Columns, RowConverter, Rows
from evalkit._records import Result
from evalkit._source.rows import Span, decoded
from evalkit._tables import transpose

_DEFAULTS = {field.name: field.default for field in fields(Result)}
_JSON_TYPES = {list: "an array", str: "a string", bool: "a boolean", type(None): "null"}


@define
class Converted:
    """Results as a list for each field of `Result`."""

    columns: dict[str, Sequence[Any]]
    places: Sequence[Place | None]
    faults: list[RowError] = Factory(list)

    @classmethod
    def of(cls, results: Sequence[Result], places: Sequence[Place | None]) -> "Converted":
        return cls(dict(zip(_DEFAULTS, transpose(results, list(_DEFAULTS)), strict=True)), places)

    def results(self) -> Iterator[Result]:
        return map(Result, *(self.columns[name] for name in _DEFAULTS))


def converter(rows: Rows | Columns, *, skip_invalid: bool) -> Callable[[Span], Converted]:
    if isinstance(rows, Rows):
        return partial(_by_row, rows.convert, skip_invalid)
    return partial(_by_column, rows.convert, skip_invalid)


def _by_row(convert: RowConverter, skip_invalid: bool, span: Span) -> Converted:
    results, places, faults = _walk(span, convert, skip_invalid)
    converted = Converted.of(results, places)
    converted.faults = faults
    return converted


def _by_column(convert: ColumnConverter, skip_invalid: bool, span: Span) -> Converted:
    rows, places, faults = _walk(span, None, skip_invalid)
    columns: dict[str, list[Any]] = {name: [] for name in _DEFAULTS}
    kept: list[Place] = []
    pending = [(0, len(rows))] if rows else []
    while pending:
        start, end = pending.pop()
        try:
            made = convert(rows[start:end])
            if made.keys() - _DEFAULTS or {len(c) for c in made.values()} != {end - start}:
                raise ReaderCrash("it must give one value a row, for fields of evalkit.Result")
        except (Exception, SystemExit) as error:
            if end - start > 1:
                pending += [((start + end) // 2, end), (start, (start + end) // 2)]
                continue
            fault = _as_fault(error, places[start])
            if is_fatal(fault, skip_invalid=skip_invalid):
                faults = [fault]  # it comes before any that ended the walk
                break
            faults.append(fault)
        else:
            kept += places[start:end]
            for name, column in columns.items():
                column += made[name] if name in made else [_DEFAULTS[name]] * (end - start)
    faults.sort(key=lambda fault: fault.at if isinstance(fault.at, int) else 0)
    return Converted(dict(columns), kept, faults)


def _walk(
    span: Span, convert: RowConverter | None, skip_invalid: bool
) -> tuple[list[Any], list[Place], list[RowError]]:
    """Decode, and perhaps convert, each row up to the first fault that cannot be skipped."""
    items: list[Any] = []
    places: list[Place] = []
    faults = []
    try:
        for place, raw in span.rows():
            try:
                item = decoded(place, raw)
                if type(item) is not dict:
                    kind = _JSON_TYPES.get(type(item), "a number")
                    raise RowError(f"the row is {kind}, not a result")
                if convert:
                    item = convert(item)
                    if item is None:
                        continue
                    if not isinstance(item, Result):
                        raise ReaderCrash(f"it made a {type(item).__name__}, not an evalkit.Result")
            except (Exception, SystemExit) as error:
                faults.append(_as_fault(error, place))
                if is_fatal(faults[-1], skip_invalid=skip_invalid):
                    return items, places, faults[-1:]
            else:
                items.append(item)
                places.append(place)
    except (Exception, SystemExit) as error:
        return items, places, [_as_dead_end(error)]
    return items, places, faults


def _as_dead_end(error: BaseException) -> DeadEnd:
    """What the span itself raised, which loses the rest of its rows."""
    if isinstance(error, RowError):
        return DeadEnd(error.message, field=error.field, hint=error.hint, at=error.at)
    return ReaderCrash.caused_by(error)


def _as_fault(error: BaseException, place: Place) -> RowError:
    if isinstance(error, RowError):
        error.at = place if error.at is None else error.at
        return error.with_traceback(None)
    if isinstance(error, KeyError) and error.args:
        return RowError(f"missing field `{error.args[0]}`", at=place)
    return ReaderCrash.caused_by(error, place)
