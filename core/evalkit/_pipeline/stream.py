"""`evalkit.read`: results one by one, with the outcomes and systems that `load` would give them."""

import tempfile
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from functools import cache, partial
from itertools import islice
from pathlib import Path

from attrs import evolve

from evalkit._errors import EvalkitError
from evalkit._options import Options
from evalkit._pipeline.convert import Chunk
from evalkit._pipeline.detect import Detector
from evalkit._pipeline.inputs import Readable
from evalkit._pipeline.means import Measured, contradicts_verdicts
from evalkit._pipeline.read import Shard, SpanMap, in_this_process, read_shards
from evalkit._pipeline.tally import Tally
from evalkit._plugins.registry import Plugins
from evalkit._records import Result, System


def read(
    paths: Readable, options: Options | None = None, *, plugins: Plugins | None = None
) -> Iterator[Result]:
    """Iterate lazily over the results in files, folders, binary streams or memory.

    Identity is not resolved, and secrets are not masked.
    """
    with tempfile.TemporaryDirectory(prefix="evalkit-") as scratch:
        detector = Detector.using(plugins or Plugins(), options, Path(scratch))
        for group in detector.groups(paths):
            # A second pass may be needed, which an iterator of results would not survive.
            inputs = [evolve(item, records=item.records and list(item.records)) for item in group]
            found, _ = detector.detect(inputs)
            yield from _results(found, detector.options)


def _results(found: Sequence[Shard], options: Options) -> Iterator[Result]:
    """Only the end of a run can tell some things. Where one is needed, a second pass looks."""

    @cache
    def look_ahead(map_spans: SpanMap) -> list[tuple[Shard, Tally]]:
        whole: list[tuple[Shard, Tally]] = []
        with suppress(EvalkitError):  # the first pass raises it, after the results before it
            for shard, chunks in _shards(found, options, map_spans):
                whole.append((shard, Tally.total(map(_tally, chunks))))
        return whole

    def measured(number: int) -> Iterator[Measured]:
        for _, chunks in islice(_shards(found, options, in_this_process), number, number + 1):
            for result in (result for chunk in chunks for result in chunk.results()):
                case = repr((result.case.task, result.case.id, result.case.input, result.case.vars))
                yield Measured(result.system, case, result.passed, result.score, {})

    @cache
    def passing_score(number: int) -> int | None:
        shards = enumerate(look_ahead(in_this_process))
        run = {n: (shard, tally) for n, (shard, tally) in shards if options.merge or n == number}
        infos = [info for shard, _ in run.values() for info in shard.infos]
        passing = Tally.total(tally for _, tally in run.values()).passing_score(infos)
        if passing is None or any(contradicts_verdicts(*run[n], partial(measured, n)) for n in run):
            return None
        return passing

    def system_of(number: int, shard: Shard, given: System) -> System:
        if not (given.label or shard.default_system.label):
            shard = next((whole for whole, _ in look_ahead(_skip_spans)[number:]), shard)
        return shard.system_of(given, options.system)

    seen: set[int] = set()
    for number, (shard, chunks) in enumerate(_shards(found, options, in_this_process)):
        seen, so_far = seen if options.merge else set(), Tally()
        for chunk in chunks:
            so_far = Tally.total([so_far, _tally(chunk)])
            passing = passing_score(number) if so_far.has_only_binary_scores else None
            named = cache(partial(system_of, number, shard))
            for result in _once_each(chunk.results(), seen):
                result.system = named(result.system)
                if passing is not None and result.score is not None:
                    result.passed = result.score == passing
                yield result


def _shards(
    found: Sequence[Shard], options: Options, map_spans: SpanMap
) -> Iterator[tuple[Shard, Iterator[Chunk]]]:
    for detected in found:
        shards = read_shards(detected, _itself, map_spans, skip_invalid=options.skip_invalid)
        yield from ((shard, (chunk for chunk, _ in chunks)) for shard, chunks in shards)


def _once_each(results: Iterable[Result], seen: set[int]) -> Iterator[Result]:
    for result in results:
        if not result.id or (row := hash((result.id, result.outcome, result.score))) not in seen:
            yield result
        if result.id:
            seen.add(row)


def _itself(chunk: Chunk) -> Chunk:
    return chunk


def _skip_spans(*_: object) -> tuple[()]:
    return ()


def _tally(chunk: Chunk) -> Tally:
    return Tally.of(chunk.columns["outcome"], chunk.columns["score"])
