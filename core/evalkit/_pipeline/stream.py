"""Yields results one by one for `read`, with the same outcomes as `load` gives."""

from collections import deque
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import cache, partial
from itertools import islice

from evalkit._errors import EvalkitError
from evalkit._figures.means import Measured
from evalkit._options import Options
from evalkit._pipeline.convert import Chunk
from evalkit._pipeline.digests import id_digests
from evalkit._pipeline.parallel import Workers
from evalkit._pipeline.read import Shard, read_shards
from evalkit._pipeline.run import passing_score
from evalkit._records import Case, Result, System


def stream(found: Sequence[Shard], options: Options) -> Iterator[Result]:
    """Yield each result. A file is read twice if its end decides the system or the 0/1 rule."""

    def shards(with_rows: bool = True) -> Iterator[tuple[Shard, Iterator[tuple[Result, int]]]]:
        workers = Workers(1) if with_rows else None
        for file in found:
            for shard, chunks in read_shards(file, _results, options, workers):
                yield shard, (result for results, _ in chunks for result in results)

    @cache
    def look_ahead(*, with_rows: bool) -> dict[int, Shard]:
        whole = {}
        with suppress(EvalkitError):  # the main pass raises it, after the results before it
            for number, (shard, results) in enumerate(shards(with_rows)):
                deque(results, maxlen=0)
                whole[number] = shard
        return whole

    def measured(number: int) -> Iterator[Measured]:
        _, results = next(islice(shards(), number, None))
        for result, _ in results:
            case = repr((result.case.task, result.case.id, result.case.input, result.case.vars))
            yield Measured(result.system, case, result.passed, result.score, {})

    @cache
    def passing(number: int) -> int | None:
        run = {n: s for n, s in look_ahead(with_rows=True).items() if options.merge or n == number}
        return passing_score(run, measured)

    def system_of(number: int, shard: Shard, given: System) -> System:
        if not (given.label or shard.default_system.label):
            shard = look_ahead(with_rows=False).get(number, shard)
        return shard.system_of(given, options.system)

    seen: set[int] = set()
    for number, (shard, results) in enumerate(shards()):
        if not options.merge:
            seen.clear()
        named = cache(partial(system_of, number, shard))
        for result, id_digest in results:
            if id_digest and id_digest in seen:
                continue
            seen.add(id_digest)
            if not result.system.label:
                result.system = named(result.system)
            may_be_verdict = result.score is not None and shard.tally.looks_like_verdicts
            if may_be_verdict and (score := passing(number)) is not None:
                result.passed = result.score == score
            yield result


def _results(chunk: Chunk) -> Iterator[tuple[Result, int]]:
    results = list(chunk.results())
    if not all(isinstance(r.case, Case) and isinstance(r.system, System) for r in results):
        raise TypeError("a result's case or system has the wrong type")
    return zip(results, id_digests(chunk.columns), strict=True)
