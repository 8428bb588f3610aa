"""The event logs that OpenAI Evals' `oaieval` writes."""

from collections.abc import Iterator

from evalkit import Claim, Reader, Source, Strength, hookimpl


@hookimpl
def evalkit_readers() -> Iterator[Reader]:
    yield Reader(
        "openai-evals", claim, f"{__name__}.reader:read", "OpenAI Evals event logs", version="2"
    )


def claim(source: Source) -> Claim | None:
    if source.syntax != "json":
        return None
    specs = (row.get("spec") for row in source.sample)
    if any(isinstance(spec, dict) and spec.keys() >= {"eval_name", "run_id"} for spec in specs):
        return Claim(Strength.SIGNATURE, "it has an OpenAI Evals spec")
    if source.rows_have("run_id", "event_id", "sample_id", "type", "data"):
        return Claim(Strength.SHAPE, "its rows are OpenAI Evals events")
    return None
