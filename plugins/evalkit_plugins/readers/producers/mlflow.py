"""MLflow: the table of `mlflow.genai.evaluate`, or the artifact of `mlflow.evaluate`."""

import re
from collections import defaultdict
from collections.abc import Container, Iterator, Mapping
from contextlib import suppress
from functools import partial
from statistics import fmean
from typing import Any

from msgspec import Struct

from evalkit import Case, Figure, Record, Result, RowError, RunInfo, Source, checked, located_rows
from evalkit_plugins.grade_names import is_failure_name
from evalkit_plugins.mapping.values import members
from evalkit_plugins.readers.common import (
    HUGE,
    as_number,
    milliseconds,
    nested,
    pass_metric,
    warning,
)
from evalkit_plugins.readers.producers.tables import from_repr, read_table

_MAPPING = {
    "expected": ["expected_response/value", "expectations"],
    "output": ["response", "outputs"],
    "checks": ["*/value", "*/overall"],
    "metrics": "*/value",
    "status": "state",
    "grader_error": "*/error_message",
    "latency_ms": "execution_duration",
}
_RATINGS = {"yes": True, "no": False}
_SCORE = re.compile(r"(.+?)(?:/v\d+)?/score")
_QUESTIONS = ("inputs", "input", "questions", "question")
_TARGETS = ("ground_truth", "targets", "target")


class _Assessment(Struct):
    assessment_name: str
    feedback: dict[str, Any] | None = None
    metadata: dict[str, Any] | None = None
    create_time: str | None = None

    @property
    def run_id(self) -> Any:
        return nested(self.metadata, "mlflow.assessment.sourceRunId")


class _Trace(Struct):
    assessments: list[_Assessment]


def read(source: Source) -> Iterator[Record]:
    return (_read_artifact if source.has("columns", "data") else _read_genai)(source)


def _read_artifact(source: Source) -> Iterator[Record]:
    columns = checked(list(source.array("columns")), list[str])
    yield RunInfo(lower_is_better=("flesch_kincaid_grade_level", "ari_grade_level"))
    for _, result in located_rows(source.array("data").spans(), partial(_result, columns)):
        yield result


def _result(columns: list[str], cells: Any) -> Result:
    """The data's columns come first, then any target, the prediction and the metrics."""
    if not isinstance(cells, list) or len(cells) != len(columns):
        raise RowError("expected an array with a value for each of the `columns`")
    row = dict(zip(columns, cells, strict=True))
    latency, tokens = as_number(row.pop("latency", None)), as_number(row.pop("token_count", None))
    data = {name: value for name, value in row.items() if "/" not in name}
    output = data.pop("outputs" if "outputs" in data else next(reversed(data), ""), None)
    expected = next((data.pop(name) for name in _TARGETS if name in data), None)
    question = next((data[name] for name in _QUESTIONS if name in data), None)
    scores = {
        match[1]: as_number(value)
        for name, value in row.items()
        if (match := _SCORE.fullmatch(name))
    }
    return Result(
        Case(input=data if question is None else question, expected=expected),
        error="no metric gave a score" if set(scores.values()) == {None} else None,
        output=output,
        metrics=scores,
        latency_ms=milliseconds(latency),
        output_tokens=tokens,
    )


def _read_genai(source: Source) -> Iterator[Record]:
    # Expectations and scorers both have `NAME/value` columns, and must be told apart.
    columns = {name.strip() for row in source.sample for name in row}
    values = {name for name in columns if name.endswith("/value")}
    expectations = {name for name in columns if name.lower().startswith("expected_")}
    scorers: set[str] = set()
    repeated: set[str] = set()
    grades: defaultdict[str, list[float]] = defaultdict(list)
    for _, row in located_rows(source.rows().spans()):
        with suppress(RowError):  # it is reported when the row is converted
            assessments = _assessments(row) if isinstance(row, dict) else []
            for assessment in assessments:
                names = expectations if assessment.feedback is None else scorers
                names.add(f"{assessment.assessment_name}/value")
            for name, own in _grades(row, assessments).items():
                grades[name] += own
                if len(own) > 1:
                    repeated.add(name)
    expectations -= scorers
    # Only a scorer has a rationale or an error, and the early table has no expectation's column.
    scorers |= {re.sub("/(rationale|error_message)$", "/value", n) for n in columns - values}
    unknown = sorted(values - scorers - expectations)
    if unknown and "trace_id" in columns and "exclude" not in source.mapping:
        cause = f"without the column `assessments`, any of {', '.join(unknown)} may be no grade"
        advice = "keep that column, or name the expectations with `mapping={'exclude': 'NAME'}`"
        yield warning("maybe-expectation", f"{cause}; {advice}")
    question = "request" if "request" in map(str.lower, columns) else "inputs"  # as in MLflow 3.4
    mapping = {**_MAPPING, "input": question, "exclude": sorted(expectations)}
    yield from read_table(mapping, source, partial(_tidied, expectations))
    for name in sorted(repeated):  # MLflow's mean counts each grade, and ours each row
        yield Figure(name, fmean(grades[name]), weight=len(grades[name]))


def _tidied(expectations: Container[str], given: dict[str, Any]) -> dict[str, Any]:
    """The row with each scorer's grades averaged, and its yes-or-no ratings named as passes."""
    row = dict(given)
    all_grades = _grades(row, _assessments(row))
    for column in given:
        name = column.removesuffix("/value")
        if name == column or column in expectations:
            continue
        grades = all_grades.get(name, [])
        if str(row[column]).lower() in _RATINGS and name != pass_metric(name):
            name = pass_metric(name)  # `yes` is a pass, whatever the judge is called
            row[f"{name}/value"] = row.pop(column)
        # A scorer may grade each retrieved document, and its cell then holds only the last grade.
        if len(grades) > 1:
            row[f"{name}/value"] = fmean(grades)
            if all(isinstance(grade, bool) for grade in grades):
                row[f"{name}/overall"] = any(grades) if is_failure_name(name) else all(grades)
    return row


def _grades(row: Mapping[str, Any], assessments: list[_Assessment]) -> dict[str, list[float]]:
    """Each scorer's grades from the latest evaluation. A trace keeps those of earlier ones too."""
    graded = [a for a in assessments if a.feedback and a.run_id]
    latest_run = max(graded, key=lambda a: a.create_time or "").run_id if graded else None
    grades = defaultdict(list)
    for assessment in assessments:
        name, value = assessment.assessment_name, nested(assessment.feedback, "value")
        if assessment.run_id == latest_run and f"{name}/value" in row:
            grade = _RATINGS.get(str(value).lower(), value)
            if isinstance(grade, int | float) and abs(grade) < HUGE:
                grades[name].append(grade)
    return grades


def _assessments(row: Mapping[str, Any]) -> list[_Assessment]:
    """The row's assessments, unless omitted, saved as other objects, or cut by a spreadsheet."""
    listed = nested(members(row.get("trace")), "info", "assessments")
    match listed or from_repr(row.get("assessments")):
        case [{"assessment_name": _}, *_] as assessments:
            return checked({"assessments": assessments}, _Trace).assessments
    return []
