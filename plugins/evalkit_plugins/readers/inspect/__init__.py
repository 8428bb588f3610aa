"""Inspect AI's logs, as `.eval` or `.json`."""

from collections.abc import Iterator

from evalkit import Claim, Reader, Source, Strength, hookimpl

ZIP_MAGIC = b"PK"
_HEADER = ("eval.task", "eval.model")


@hookimpl
def evalkit_readers() -> Iterator[Reader]:
    summary = "Inspect AI logs, as .eval or .json"
    yield Reader("inspect", claim, f"{__name__}.reader:read", summary, version="2")


def claim(source: Source) -> Claim | None:
    if source.head.startswith(ZIP_MAGIC):
        return Claim(Strength.SIGNATURE, "it is an Inspect archive") if _is_eval(source) else None
    if source.has(*_HEADER) and source.outline.keys() & {"version", "status"}:
        return Claim(Strength.SIGNATURE, "it has Inspect's eval.task and eval.model")
    if source.has("eval_set_id", "tasks") or _is_listing(source):
        return Claim(Strength.SIGNATURE, "it only lists Inspect logs", holds_results=False)
    return None


def _is_eval(source: Source) -> bool:
    """Whether a zip is an Inspect log. A truncated one is known only by its name or first bytes."""
    if source.name.endswith(".eval") or b"_journal/start.json" in source.head:
        return True
    from evalkit_plugins.readers.inspect.reader import holds_log

    return holds_log(source)


def _is_listing(source: Source) -> bool:
    """`logs.json` has each log's header under its file name, and `listing.json` an overview."""
    is_by_name = next(iter(source.outline), "").endswith((".eval", ".json"))
    shapes = _HEADER, ("task_id", "run_id", "model")
    return is_by_name and any(source.has(*(f"*.{path}" for path in shape)) for shape in shapes)
