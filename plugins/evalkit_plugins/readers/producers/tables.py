"""Producers that write a flat table, each as a mapping."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import partial
from typing import Any

from evalkit import Record, Source
from evalkit_plugins.mapping.reader import table_reader
from evalkit_plugins.mapping.values import members
from evalkit_plugins.readers.producers.claims import RAGAS_SAMPLE

_Paths = Mapping[str, str | Sequence[str]]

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
    "checks": ["annotations.*.label", "annotation_*_label"],
    "metrics": ["annotations.*.score", "annotation_*_score"],
    "error": "error",
    "grader_error": ["annotations.*.error", "annotation_*_error"],
    "trial": "repetition_number",
    "latency_ms": "latency_ms",
    "input_tokens": "prompt_token_count",
    "output_tokens": "completion_token_count",
}
_MLFLOW: _Paths = {
    "input": "request",
    "expected": "expected_response/value",
    "output": "response",
    "checks": "*/value",
    "metrics": "*/value",
    "status": "state",
    "grader_error": "*/error_message",
    "latency_ms": "execution_duration",
}
_RAGAS: _Paths = {
    "metrics": "*",
    "exclude": RAGAS_SAMPLE,
    "expected": ["reference", "ground_truth"],
    "output": ["response", "answer"],
}


def _read(mapping: _Paths, source: Source) -> Iterable[Record]:
    return table_reader("table", mapping).read(source)


langsmith = partial(_read, _LANGSMITH)
phoenix = partial(_read, _PHOENIX)


def ragas(source: Source) -> Iterable[Record]:
    names = {name for row in source.sample for name in row}
    question = "user_input" if "user_input" in names else "question"
    harms = sorted(name for name in names if name.startswith("noise_sensitivity"))
    return _read({**_RAGAS, "input": question, "lower_is_better": harms}, source)


def mlflow(source: Source) -> Iterable[Record]:
    """An expectation has a column like a scorer's. Only the trace tells them apart."""
    expectations = {name for row in source.sample for name in _expectations(row)}
    excluded = [f"{name}/value" for name in sorted({"expected_*", *expectations})]
    return _read({**_MLFLOW, "exclude": excluded}, source)


def _expectations(row: Mapping[str, Any]) -> Iterator[str]:
    assessments = members(members(row.get("trace")).get("info")).get("assessments")
    for assessment in assessments if isinstance(assessments, list) else ():
        if "expectation" in members(assessment):
            yield str(assessment.get("assessment_name"))
