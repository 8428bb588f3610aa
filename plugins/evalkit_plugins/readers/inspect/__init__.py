"""Inspect AI's logs, as `.eval` or `.json`."""

from collections.abc import Iterator
from typing import Any

from evalkit import Claim, Reader, Source, Strength, hookimpl

ZIP_MAGIC = b"PK"


@hookimpl
def evalkit_readers() -> Iterator[Reader]:
    yield Reader(
        "inspect",
        claim,
        f"{__name__}.reader:read",
        "Inspect AI logs, as .eval or .json",
        version="2",
    )


def claim(source: Source) -> Claim | None:
    if source.head.startswith(ZIP_MAGIC):
        return Claim(Strength.SIGNATURE, "it is an Inspect archive") if _is_eval(source) else None
    outline = source.outline
    if _is_header(outline):
        return Claim(Strength.SIGNATURE, "it has Inspect's version, eval.task and eval.model")
    if outline.keys() >= {"eval_set_id", "tasks"} or _is_listing(outline):
        return Claim(Strength.SIGNATURE, "it only lists Inspect logs", holds_results=False)
    return None


def _is_eval(source: Source) -> bool:
    """An archive that is cut short has lost its directory, but keeps its name and beginning."""
    if source.name.endswith(".eval") or b"_journal/start.json" in source.head:
        return True
    from evalkit_plugins.readers.inspect.reader import holds_log

    return holds_log(source)


def _is_header(value: Any) -> bool:
    spec = value.get("eval") if isinstance(value, dict) else None
    return isinstance(spec, dict) and "version" in value and spec.keys() >= {"task", "model"}


def _is_listing(outline: dict[str, Any]) -> bool:
    """`logs.json` has each log's header under its file name, and `listing.json` an overview."""
    name, entry = next(iter(outline.items()), ("", None))
    is_overview = isinstance(entry, dict) and entry.keys() >= {"task_id", "run_id", "model"}
    return name.endswith((".eval", ".json")) and (is_overview or _is_header(entry))
