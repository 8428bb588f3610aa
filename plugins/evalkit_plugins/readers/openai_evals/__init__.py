"""The event logs that OpenAI Evals' `oaieval` writes."""

from collections.abc import Iterator

from evalkit import Claim, Reader, Source, Strength, hookimpl

_SPEC_FIELDS = frozenset({"eval_name", "run_id"})
_EVENT_FIELDS = frozenset({"run_id", "event_id", "sample_id", "type", "data"})


@hookimpl
def evalkit_readers() -> Iterator[Reader]:
    yield Reader(
        "openai-evals", claim, f"{__name__}.reader:read", "OpenAI Evals event logs", version="2"
    )


def claim(source: Source) -> Claim | None:
    if source.syntax != "json":
        return None
    for row in source.sample:
        if isinstance(spec := row.get("spec"), dict) and spec.keys() >= _SPEC_FIELDS:
            return Claim(Strength.SIGNATURE, "it has an OpenAI Evals spec")
        if row.keys() >= _EVENT_FIELDS:
            return Claim(Strength.SHAPE, "its rows are OpenAI Evals events")
    return None
