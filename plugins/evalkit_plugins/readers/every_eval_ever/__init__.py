"""Every Eval Ever's samples, with the aggregate file beside them."""

from collections.abc import Iterable, Iterator

from evalkit import Claim, Reader, Record, Source, Strength, hookimpl

_SAMPLE_FIELDS = ("schema_version", "evaluation_id", "model_id", "sample_id", "evaluation")
_AGGREGATE_FIELDS = ("schema_version", "model_info", "evaluation_results")
_SAMPLES = "_samples"


@hookimpl
def evalkit_readers() -> Iterator[Reader]:
    yield Reader(
        "every-eval-ever", claim, read, "Every Eval Ever samples, with their aggregate", version="2"
    )


def claim(source: Source) -> Claim | None:
    if source.has(*_AGGREGATE_FIELDS):
        if samples := _samples_of(source):
            reason = "it is an Every Eval Ever aggregate"
            return Claim(Strength.SIGNATURE, reason, part_of=samples.file_name)
        reason = f"it holds only aggregates, and {source.stem}{_SAMPLES}.jsonl is not beside it"
        return Claim(Strength.SIGNATURE, reason, holds_results=False)
    if source.syntax == "json" and source.rows_have(*_SAMPLE_FIELDS):
        return Claim(Strength.SIGNATURE, "its rows have Every Eval Ever's fields")
    return None


def read(source: Source) -> Iterable[Record]:
    from evalkit_plugins.readers.every_eval_ever.reader import read_run

    if source.has(*_AGGREGATE_FIELDS) and (samples := _samples_of(source)):
        return read_run(samples, source)
    aggregate = None
    if source.stem.endswith(_SAMPLES):
        aggregate = source.companion(source.stem.removesuffix(_SAMPLES) + ".json")
    return read_run(source, aggregate)


def _samples_of(aggregate: Source) -> Source | None:
    name = aggregate.stem + _SAMPLES
    return aggregate.companion(f"{name}.jsonl") or aggregate.companion(f"{name}.json")
