"""Every Eval Ever's samples, with the aggregate file beside them."""

from collections.abc import Iterator

from evalkit import Claim, Reader, Source, Strength, hookimpl

_SAMPLE_FIELDS = ("schema_version", "evaluation_id", "model_id", "sample_id", "evaluation")
AGGREGATE_FIELDS = ("schema_version", "model_info", "evaluation_results")
SAMPLES_SUFFIX = "_samples"


@hookimpl
def evalkit_readers() -> Iterator[Reader]:
    summary = "Every Eval Ever samples, with their aggregate"
    yield Reader("every-eval-ever", claim, f"{__name__}.reader:read", summary, version="3")


def claim(source: Source) -> Claim | None:
    if source.has(*AGGREGATE_FIELDS):
        if samples := samples_of(source):
            reason = "it is an Every Eval Ever aggregate"
            return Claim(Strength.SIGNATURE, reason, part_of=samples.file_name)
        reason = (
            f"it holds only aggregates, and {source.stem}{SAMPLES_SUFFIX}.jsonl is not beside it"
        )
        return Claim(Strength.SIGNATURE, reason, holds_results=False)
    if source.syntax == "json" and source.rows_have(*_SAMPLE_FIELDS):
        return Claim(Strength.SIGNATURE, "its rows have Every Eval Ever's fields")
    return None


def samples_of(aggregate: Source) -> Source | None:
    name = aggregate.stem + SAMPLES_SUFFIX
    return aggregate.companion(f"{name}.jsonl") or aggregate.companion(f"{name}.json")
