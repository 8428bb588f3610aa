"""Producers that write a flat table, each as a mapping."""

import json
import re
from ast import literal_eval
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from functools import partial
from typing import Any

from attrs import evolve

from evalkit import Columns, Record, Source
from evalkit_plugins.mapping.paths import star_match
from evalkit_plugins.mapping.reader import table_reader
from evalkit_plugins.readers.producers.claims import RAGAS_SAMPLE

_Paths = Mapping[str, str | Sequence[str]]
_Row = dict[str, Any]
_Tidy = Callable[[_Row], _Row]

# LangSmith's and Phoenix's `example_id` changes when a dataset is made again, as CI may do.
_LANGSMITH: _Paths = {
    "vars": "inputs.*",
    "expected": "reference.*",
    "output": "outputs.*",
    "checks": "feedback.*",
    "metrics": "feedback.*",
    "error": "error",
    "latency_s": "execution_time",
    "row_id": "id",
}
_PHOENIX: _Paths = {
    "vars": "input",
    "expected": "reference_output.*",
    "output": "output",
    "checks": ["annotations.*.label", "annotation_*_label", "annotation * label"],
    "metrics": ["annotations.*.score", "annotation_*_score", "annotation * score"],
    "error": "error",
    "grader_error": ["annotations.*.error", "annotation_*_error", "annotation * error"],
    "trial": "repetition_number",
    "latency_ms": "latency_ms",
    "input_tokens": "prompt_token_count",
    "output_tokens": "completion_token_count",
    "lower_is_better": ["pii_detection", "user_friction"],
}
_RAGAS: _Paths = {
    "metrics": "*",
    "exclude": RAGAS_SAMPLE,
    "expected": ["reference", "ground_truth"],
    "output": ["response", "answer"],
}
_LIKE_REPR = re.compile(r"[{\[](?:[^\\]|\\[\\'nrtxuU])*+")
"""Python's parser prints a warning for any other escape."""


def read_table(mapping: _Paths, source: Source, tidy: _Tidy | None = None) -> Iterator[Record]:
    """`tidy` rewrites each row before it is mapped."""
    steps = [tidy] if tidy else []
    if source.syntax == "csv":
        given = [mapping.get(field, ()) for field in ("input", "vars", "expected", "output")]
        paths = [path for own in given for path in ([own] if isinstance(own, str) else own)]
        names = {name for row in source.sample for name in row}
        columns = [n for n in names if any(star_match(path, n) is not None for path in paths)]
        steps.append(partial(_with_objects, columns))
    for record in table_reader("table", mapping).read(source):
        if isinstance(record, Columns):
            record = evolve(record, convert=partial(_convert, steps, record.convert))
        yield record


def _convert(steps: Sequence[_Tidy], convert: Callable[..., Any], rows: Sequence[_Row]) -> Any:
    for step in steps:
        rows = list(map(step, rows))
    return convert(rows)


def _with_objects(columns: Sequence[str], row: _Row) -> _Row:
    """In CSV, pandas writes an object as Python does. It is read as it would be from JSON."""
    row = dict(row)
    for name in columns:
        if isinstance(cell := row.get(name), str) and _LIKE_REPR.fullmatch(cell):
            with suppress(SyntaxError, ValueError, TypeError, MemoryError, RecursionError):
                if repr(value := literal_eval(cell)) == cell and isinstance(value, dict | list):
                    row[name] = json.loads(json.dumps(value))
    return row


langsmith = partial(read_table, _LANGSMITH)
phoenix = partial(read_table, _PHOENIX)


def ragas(source: Source) -> Iterator[Record]:
    names = {name for row in source.sample for name in row}
    question = "user_input" if "user_input" in names else "question"
    harms = sorted(name for name in names if name.startswith("noise_sensitivity"))
    return read_table({**_RAGAS, "input": question, "lower_is_better": harms}, source)
