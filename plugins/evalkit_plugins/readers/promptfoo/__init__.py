"""Promptfoo's JSON, JSONL, wrapped and bare results, and its older summaries."""

from collections.abc import Iterator

from evalkit import Reader, hookimpl
from evalkit_plugins.readers.promptfoo.layouts import claim, read


@hookimpl
def evalkit_readers() -> Iterator[Reader]:
    yield Reader("promptfoo", claim, read, "Promptfoo results of any version, as JSON or JSONL")
