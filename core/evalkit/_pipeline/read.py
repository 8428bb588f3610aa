"""The one loop over a reader's records. Whatever goes wrong becomes an error that says where."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from functools import partial
from itertools import chain, count, groupby, islice
from math import isfinite
from typing import Any, TypeVar

from attrs import Factory, define, evolve

from evalkit._errors import EvalkitError, InputError, Location, PluginError, RowError
from evalkit._figures.terms import SystemTerms, averages
from evalkit._json import plain
from evalkit._options import Options
from evalkit._pipeline import convert
from evalkit._pipeline.convert import Chunk, ReaderCrash, Tally
from evalkit._pipeline.parallel import Workers
from evalkit._plugins.descriptors import Columns, Reader, Record, Rows
from evalkit._records import Figure, Result, RunBreak, RunInfo, System
from evalkit._secrets.values import mask_name
from evalkit._source import limits
from evalkit._source.rows import Span
from evalkit._source.source import Source
from evalkit._type_errors import type_error_in

T = TypeVar("T")

MEMORY_READER = "memory"
_MOST_RESULTS_IN_CHUNK = 4096


@define
class Shard:
    """One source's share of one run. Its fields are complete once its chunks have been read."""

    source: Source
    reader: Reader
    infos: list[RunInfo] = Factory(list)
    figures: list[Figure] = Factory(list)
    tally: Tally = Factory(Tally)
    skipped_rows: int = 0
    first_skipped: InputError | None = None

    @property
    def default_system(self) -> System:
        return next((info.system for info in reversed(self.infos) if info.system), System())

    @property
    def is_whole(self) -> bool:
        return not (self.skipped_rows or any(info.partial for info in self.infos))

    def add_figure(self, figure: Figure) -> None:
        name, mean_of, stderr = mask_name(figure.name), mask_name(figure.mean_of), figure.stderr
        if stderr is not None and not isfinite(stderr):
            stderr = None
        if isfinite(figure.value):
            self.figures.append(evolve(figure, name=name, mean_of=mean_of, stderr=stderr))
        if figure.lower_is_better and mean_of not in (None, "passed"):
            self.infos.append(RunInfo(lower_is_better=(mean_of,)))

    def system_of(self, given: System, name: str | None) -> System:
        """A row's system. An unnamed one takes `name`, the source's default, or the file's name."""
        if given.label:
            return given
        default = self.default_system
        name = name or default.label or self.source.stem
        variant = given.variant or default.variant
        return evolve(default, name=name, variant=variant, column=given.column)


def read_shards(
    detected: Shard, process: Callable[[Chunk], T], options: Options, workers: Workers | None
) -> Iterable[tuple[Shard, Iterable[tuple[T, Source]]]]:
    """For each run in a source: what `process` makes of its chunks, and the file each came from.

    Without `workers`, spans of rows are left unread, which is a quick way to the other facts.
    """

    def chunks(shard: Shard, stream: Iterable[Record]) -> Iterator[tuple[T, Source]]:
        figure_terms: list[SystemTerms] = []
        for record in _chunk_results(stream):
            source = shard.source
            answers: Iterable[convert.Processed[T]] = ()
            if isinstance(record, RunInfo):
                shard.infos.append(record)
            elif isinstance(record, Figure):
                shard.add_figure(record)
            elif isinstance(record, RowError):
                answers = [convert.Processed([record])]
            elif isinstance(record, Chunk):
                answers = [convert.processed(process, record)]
            elif workers:
                source, rows = record.source or source, evolve(record, spans=(), source=None)
                task = partial(convert.process_span, rows, process, options.skip_invalid)
                answers = workers.map_spans(task, _spans(record, source, shard.reader), source)
            for faults, made, tally, terms, notices in answers:
                if notices:
                    shard.infos.append(RunInfo(notices=notices))
                figure_terms += terms
                shard.tally = Tally.total([shard.tally, tally])
                if made is not None:
                    yield made, source
                for fault in faults:
                    if convert.is_fatal(fault, skip_invalid=options.skip_invalid):
                        raise _located(fault, source, shard.reader)
                    shard.skipped_rows += 1
                    shard.first_skipped = shard.first_skipped or source.error(fault)
        for figure in averages(figure_terms):
            shard.add_figure(figure)

    shards = []
    for is_break, stream in groupby(records(detected), lambda record: type(record) is RunBreak):
        if not is_break:
            shards.append(shard := evolve(detected, infos=list(detected.infos), figures=[]))
            yield shard, chunks(shard, stream)
    if not any(shard.tally.results for shard in shards):
        first_skipped = next(filter(None, (shard.first_skipped for shard in shards)), None)
        where = Location(detected.source.name, 1, 1)
        raise first_skipped or InputError("the file holds no results", location=where)


def records(detected: Shard) -> Iterator[Record]:
    source, reader = detected.source, detected.reader
    with _reader_errors(source, reader):
        for record in reader.read(source):
            if isinstance(record, RunInfo | Figure):
                record = plain(record)
                if wrong := type_error_in(record, type(record)):
                    raise ReaderCrash(wrong)
            elif not isinstance(record, Record):
                raise ReaderCrash(f"it yielded a {type(record).__name__}, which is not a record")
            yield record
        if not source.mapping_was_read and source.mapping:
            hint = "Leave it out, or read the file as a generic one with `format='jsonl'`."
            raise InputError(
                f"format {reader.name} takes no `mapping=...`",
                location=Location(source.name),
                hint=None if reader.name == MEMORY_READER else hint,
            )
        source.check_unread()


def _chunk_results(stream: Iterable[Any]) -> Iterator[Any]:
    waiting: list[Result] = []
    places, size = map("result {}".format, count(1)), 0
    for record in chain(stream, [None]):
        if is_result := isinstance(record, Result):
            waiting.append(record)
            size += sum(len(text) for text in (record.output, record.prompt) if type(text) is str)
        is_full = len(waiting) >= _MOST_RESULTS_IN_CHUNK or size > limits.SPAN_BYTES
        if waiting and (is_full or not is_result):
            yield Chunk.of(waiting, list(islice(places, len(waiting))))
            waiting, size = [], 0
        if not is_result and record is not None:
            yield record


def _spans(rows: Rows | Columns, source: Source, reader: Reader) -> Iterator[Span]:
    with _reader_errors(source, reader):
        yield from rows.spans


@contextmanager
def _reader_errors(source: Source, reader: Reader) -> Iterator[None]:
    try:
        yield
    except EvalkitError:
        raise
    except RowError as fault:
        raise _located(fault, source, reader) from None
    except (Exception, SystemExit) as error:
        raise _located(ReaderCrash.caused_by(error), source, reader) from error


def _located(fault: RowError, source: Source, reader: Reader) -> EvalkitError:
    error = source.error(fault)
    if isinstance(fault, ReaderCrash):
        if reader.name == MEMORY_READER:  # the caller made these results, so no plugin is at fault
            return InputError(fault.message, location=error.location)
        message = f"reader {reader.name} failed: {fault.message}"
        return PluginError(message, location=error.location, hint=fault.hint)
    return error
