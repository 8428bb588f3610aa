"""Converts a span of rows to a chunk of results, and collects the errors of bad rows."""

import traceback
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import compress
from math import inf, isfinite
from typing import Any, Generic, NamedTuple, TypeVar

from attrs import Factory, define, evolve
from msgspec import structs

from evalkit._errors import Place, PluginError, RowError
from evalkit._figures.terms import SystemTerms, add_up
from evalkit._json import plain
from evalkit._plugins.descriptors import ColumnConverter, Columns, RowConverter, Rows
from evalkit._records import OUTCOME_OF_VERDICT, Notice, Result
from evalkit._source.rows import Span, decoded
from evalkit._tables import columns_of
from evalkit._type_errors import type_error_in

T = TypeVar("T")

_DEFAULTS = {field.name: field.default for field in structs.fields(Result)}
_JSON_TYPES = {list: "an array", str: "a string", bool: "a boolean", type(None): "null"}
_SIGNS_OF_A_WRONG_TYPE = (
    TypeError, ValueError, AttributeError, KeyError, OverflowError, PluginError,
)  # fmt: skip


class FatalRowError(RowError):
    """A fault past which nothing can be read, so it is never skipped."""


class ReaderCrash(FatalRowError):
    """A fault of the reader rather than of the row."""

    @classmethod
    def caused_by(cls, error: BaseException, at: Place | None = None) -> "ReaderCrash":
        frame = traceback.extract_tb(error.__traceback__)[-1]
        where = f"Raised at {frame.filename}:{frame.lineno}."
        return cls(f"{type(error).__name__}: {error}", hint=where, at=at)


def is_fatal(fault: RowError, *, skip_invalid: bool) -> bool:
    return not skip_invalid or isinstance(fault, FatalRowError)


class Tally(NamedTuple):
    results: int = 0
    passed: int = 0
    failed: int = 0
    errors: int = 0
    scores: int = 0
    zeros: int = 0
    ones: int = 0

    @classmethod
    def of(cls, outcomes: Sequence[str], scores: Sequence[float | None]) -> "Tally":
        passed, failed, errors = map(outcomes.count, ("passed", "failed", "error"))
        nones, zeros, ones = map(scores.count, (None, 0.0, 1.0))
        return cls(len(outcomes), passed, failed, errors, len(scores) - nones, zeros, ones)

    @classmethod
    def total(cls, tallies: Iterable["Tally"]) -> "Tally":
        return cls(*map(sum, zip(*tallies, strict=True)))

    def __sub__(self, other: "Tally") -> "Tally":
        return Tally(*(mine - theirs for mine, theirs in zip(self, other, strict=True)))

    @property
    def scores_are_binary(self) -> bool:
        return 0 < self.scores == self.zeros + self.ones

    @property
    def looks_like_verdicts(self) -> bool:
        """Whether there are scores but no verdicts, and every score is 0 or 1."""
        return not self.passed + self.failed and self.scores_are_binary


@define
class Chunk:
    """Some results, as a list for each field of `Result`."""

    columns: dict[str, Sequence[Any]]
    places: Sequence[Place | None]
    faults: list[RowError] = Factory(list)
    notices: tuple[Notice, ...] = ()

    @classmethod
    def of(cls, results: Sequence[Result], places: Sequence[Place | None]) -> "Chunk":
        return cls(columns_of(results, Result), places)

    def results(self) -> Iterator[Result]:
        return map(Result, *(self.columns[name] for name in _DEFAULTS))


class Processed(NamedTuple, Generic[T]):
    """A chunk's faults and totals, and what `process` made of its results, if it has any."""

    faults: Sequence[RowError]
    made: T | None = None
    tally: Tally = Tally()
    terms: Sequence[SystemTerms] = ()
    notices: tuple[Notice, ...] = ()


def process_span(
    rows: Rows | Columns, process: Callable[[Chunk], T], skip_invalid: bool, span: Span
) -> Processed[T]:
    if isinstance(rows, Columns):
        return processed(process, _convert_columns(rows.convert, skip_invalid, span))
    results, places, faults = _decode_rows(span, rows.convert, skip_invalid)
    return processed(process, evolve(Chunk.of(results, places), faults=faults))


def processed(process: Callable[[Chunk], T], chunk: Chunk) -> Processed[T]:
    """Tally a chunk and `process` it. Field types are checked only after a failure, for speed."""

    def attempt(given: Chunk) -> Processed[T]:
        judged = _with_outcomes(given)
        tally = Tally.of(judged.columns["outcome"], judged.columns["score"])
        terms = judged.columns["figure_terms"]
        of_rows = compress(zip(judged.columns["system"], terms, strict=True), terms)
        made = process(judged) if tally.results else None
        return Processed(chunk.faults, made, tally, add_up(of_rows), chunk.notices)

    try:
        return attempt(chunk)
    except _SIGNS_OF_A_WRONG_TYPE:
        results = plain(list(chunk.results()))  # NumPy's numbers may be all that is wrong
    for result, place in zip(results, chunk.places, strict=True):
        if wrong := type_error_in(result, Result):
            hint = "If the row is at fault, the reader should raise a RowError for it."
            return Processed([ReaderCrash(wrong, hint=hint, at=place)])
    try:
        return attempt(Chunk.of(results, plain(chunk.places)))
    except PluginError:  # the types are right, so the resolver is at fault
        raise
    except _SIGNS_OF_A_WRONG_TYPE as error:
        hint = "A field of a record holds a value that cannot be stored."
        return Processed([ReaderCrash(f"{type(error).__name__}: {error}", hint=hint)])


def _with_outcomes(chunk: Chunk) -> Chunk:
    """Add `outcome`. An error loses its verdict and score; a missing score takes the verdict."""
    passed, scores = list(chunk.columns["passed"]), list(chunk.columns["score"])
    errors = chunk.columns["error"]
    outcomes = list(map(OUTCOME_OF_VERDICT.__getitem__, passed))
    for row, score in enumerate(scores):
        if errors[row] is not None:
            if errors[row] is False or errors[row] != errors[row]:  # NaN, from a data frame
                raise TypeError(f"`Result.error` must be text or None, not {errors[row]}")
            outcomes[row], passed[row], scores[row] = "error", None, None
        elif score is None:
            scores[row] = None if passed[row] is None else float(passed[row])
        elif not isfinite(score):  # its grader broke, and the verdict would hide that
            scores[row] = None
    judged = {"outcome": outcomes, "passed": passed, "score": scores}
    return evolve(chunk, columns=chunk.columns | judged)


def _convert_columns(convert: ColumnConverter, skip_invalid: bool, span: Span) -> Chunk:
    """Convert a span's rows in one call. If that fails, bisect them to find the bad ones."""
    rows, places, faults = _decode_rows(span, None, skip_invalid)
    columns: dict[str, list[Any]] = {name: [] for name in _DEFAULTS}
    kept: list[Place] = []
    refused = []
    notices: list[Notice] = []
    pending = [(0, len(rows))] if rows else []
    while pending:
        start, end = pending.pop()
        try:
            made = {**convert(rows[start:end])}
            notices += made.pop("notices", ())
            if made.keys() - _DEFAULTS or {len(c) for c in made.values()} != {end - start}:
                cause = "`convert` must return Result fields, each with one value per row"
                raise ReaderCrash(cause)
        except (Exception, SystemExit) as error:
            if end - start > 1:
                middle = (start + end) // 2
                pending += [(middle, end), (start, middle)]
                continue
            refused.append(_as_fault(error, places[start]))
            if is_fatal(refused[-1], skip_invalid=skip_invalid):
                break
        else:
            kept += places[start:end]
            for name, column in columns.items():
                column += made[name] if name in made else [_DEFAULTS[name]] * (end - start)
    faults = sorted(refused + faults, key=lambda f: f.at if isinstance(f.at, int) else inf)
    return Chunk(dict(columns), kept, faults, tuple(notices))


def _decode_rows(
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
                    break
            else:
                items.append(item)
                places.append(place)
    except RowError as fault:  # the span itself failed, which loses the rest of its rows
        faults.append(FatalRowError(**vars(fault)))
    except (Exception, SystemExit) as error:
        faults.append(ReaderCrash.caused_by(error))
    return items, places, faults


def _as_fault(error: BaseException, place: Place) -> RowError:
    if isinstance(error, RowError):
        error.at = place if error.at is None else error.at
        return error.with_traceback(None)
    if isinstance(error, KeyError) and error.args:
        return RowError(f"missing field `{error.args[0]}`", at=place)
    return ReaderCrash.caused_by(error, place)
