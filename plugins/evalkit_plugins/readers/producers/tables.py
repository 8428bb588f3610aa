"""Producers that write a flat table, each as a mapping."""

import json
import re
from ast import literal_eval
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from functools import partial
from typing import Any

from attrs import evolve

from evalkit import Columns, Options, Record, Source
from evalkit_plugins.mapping.paths import star_match
from evalkit_plugins.mapping.reader import table_reader
from evalkit_plugins.readers.common import warning
from evalkit_plugins.readers.producers.claims import RAGAS_SAMPLE, usual_name

_Paths = Mapping[str, str | Sequence[str]]
_Row = dict[str, Any]
_Tidy = Callable[[_Row], _Row]

_ADDED_SYSTEM = ("system", "model", "model_name", "experiment", "experiment_name")
"""Columns that people add when they join the tables of several systems."""
# LangSmith's and Phoenix's `example_id` changes when a dataset is made again, as CI may do.
_LANGSMITH: _Paths = {
    "vars": ["inputs.*", "input.*"],
    "expected": "reference.*",
    "output": "outputs.*",
    "checks": "feedback.*",
    "metrics": "feedback.*",
    "error": "error",
    "latency_s": "execution_time",
    "row_id": "id",
}
_LANGCHAINS_FEEDBACK = {
    "feedback.hallucination": "no_hallucination",
    "feedback.answer_hallucination": "no_answer_hallucination",
    "feedback.fairness": "fairness_failed",
    "feedback.prompt_injection": "prompt_injection_failed",
    "feedback.code_injection": "code_injection_failed",
}
"""Graders whose usual names hide which way is better, each with a name that says it."""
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
    """Read a table by a mapping. `tidy` rewrites each row before it is mapped."""
    names = _column_names(source)
    if added := [name for name in names if usual_name(name) in _ADDED_SYSTEM]:
        mapping = {**mapping, "system": added}
    paths_of = Options(mapping=mapping).mapping

    def columns(*fields: str) -> list[str]:
        paths = [path for field in fields for path in paths_of.get(field, ())]
        return [name for name in names if any(star_match(p, name) is not None for p in paths)]

    steps = [tidy] if tidy else []
    if inputs := columns("input", "vars"):
        steps.append(partial(_with_an_input, inputs, columns("output", "error")))
    if source.syntax == "csv":
        steps.append(partial(_with_objects, columns("input", "vars", "expected", "output")))
    for record in table_reader("table", mapping).read(source):
        if isinstance(record, Columns):
            record = evolve(record, convert=partial(_convert, steps, record.convert))
        yield record


def _convert(steps: Sequence[_Tidy], convert: Callable[..., Any], rows: Sequence[_Row]) -> Any:
    for step in steps:
        rows = list(map(step, rows))
    return convert(rows)


def _column_names(source: Source) -> list[str]:
    return sorted(set[str]().union(*source.sample))


def _with_an_input(inputs: Sequence[str], answers: Sequence[str], row: _Row) -> _Row:
    """Give an empty question a placeholder if it got an answer or an error, to keep its case."""
    is_empty = all(row.get(name) in (None, "") for name in inputs)
    return row | {inputs[0]: "(empty)"} if is_empty and any(map(row.get, answers)) else row


def _with_objects(columns: Sequence[str], row: _Row) -> _Row:
    return row | {name: from_repr(row[name]) for name in columns if name in row}


def from_repr(cell: Any) -> Any:
    """The JSON value of a dict or list that pandas wrote to CSV as a `repr`, or else the cell."""
    if isinstance(cell, str) and _LIKE_REPR.fullmatch(cell):
        with suppress(SyntaxError, ValueError, TypeError, MemoryError, RecursionError):
            if repr(value := literal_eval(cell)) == cell and isinstance(value, dict | list):
                return json.loads(json.dumps(value))
    return cell


phoenix = partial(read_table, _PHOENIX)


def langsmith(source: Source) -> Iterator[Record]:
    plain_names = {}
    has_own_checks = "checks" in source.mapping
    for name in _column_names(source):
        if not has_own_checks and (plain := _LANGCHAINS_FEEDBACK.get(usual_name(name))):
            plain_names[name] = f"feedback.{plain}"
            message = f"`{name}` is read as `{plain}`, as LangChain's own evaluators mean it"
            advice = "if yours means the opposite, add `mapping={'checks': 'feedback.*'}`"
            yield warning("renamed-feedback", f"{message}; {advice}")
    yield from read_table(_LANGSMITH, source, partial(_renamed, plain_names))


def _renamed(names: Mapping[str, str], row: _Row) -> _Row:
    return {names.get(name, name): value for name, value in row.items()} if names else row


def ragas(source: Source) -> Iterator[Record]:
    question = "user_input" if "user_input" in _column_names(source) else "question"
    return read_table({**_RAGAS, "input": question}, source)
