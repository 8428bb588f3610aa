"""Google's Agent Development Kit: the `.evalset_result.json` of `adk eval`."""

from collections.abc import Iterator
from typing import Any

from msgspec import Struct

from evalkit import (
    MAX_ROW_BYTES,
    Case,
    Check,
    Record,
    Result,
    RowError,
    Rows,
    RunInfo,
    Source,
    System,
    as_time,
    checked,
    decode_json,
)
from evalkit_plugins.readers.common import unwrapped
from evalkit_plugins.readers.producers.claims import ADK_AS_STRING

_VERDICTS = {1: True, 2: False}
_INFORMATIONAL = 4


class _Part(Struct):
    text: str | None = None


class _Content(Struct):
    parts: list[_Part] | None = None


class _Invocation(Struct):
    user_content: _Content | None = None
    final_response: _Content | None = None


class _Metric(Struct):
    metric_name: str
    eval_status: int
    score: float | None = None


class _Turn(Struct):
    actual_invocation: _Invocation
    expected_invocation: _Invocation | None = None


class _Event(Struct):
    error_message: str | None = None


class _Session(Struct):
    events: list[_Event] = []


class _Row(Struct):
    eval_id: str
    final_eval_status: int
    eval_set_id: str | None = None
    overall_eval_metric_results: list[_Metric] = []
    eval_metric_result_per_invocation: list[_Turn] = []
    session_details: _Session | None = None
    repetition_index: int | None = None


class _Header(Struct):
    eval_set_result_id: str
    eval_set_id: str
    creation_timestamp: float | None = None


def read(source: Source) -> Iterator[Record]:
    if source.head.startswith(ADK_AS_STRING):
        if source.path.stat().st_size > MAX_ROW_BYTES:
            raise RowError(f"the JSON string is larger than {MAX_ROW_BYTES >> 20} MiB", at=0)
        text = decode_json(source.path.read_bytes()[source.start :])
        document = decode_json(text.encode(errors="replace"))
        header = checked(document, _Header)
        yield from map(_result, checked(document.get("eval_case_results"), list[Any]))
    else:
        header = source.document_as(_Header)
        yield Rows(source.array("eval_case_results").spans(), _result)
    # The id is APP_SET_TIME, and the model's name is nowhere.
    app = header.eval_set_result_id.rpartition(f"_{header.eval_set_id}_")[0]
    yield RunInfo(
        suite=header.eval_set_id,
        system=System(app or None),
        time=as_time(header.creation_timestamp or None),
        producer_id=header.eval_set_result_id,
    )


def _result(given: dict[str, Any]) -> Result:
    row = checked(given, _Row)
    turns, measured = row.eval_metric_result_per_invocation, row.overall_eval_metric_results
    # A simulated user says something else each time, so only a scripted one is the case's input.
    scripted = [turn.expected_invocation for turn in turns if turn.expected_invocation]
    asked = _texts([turn.user_content for turn in scripted])
    expected = _texts([turn.final_response for turn in scripted])
    graded = [m for m in measured if m.eval_status != _INFORMATIONAL]
    usage = {m.metric_name: m.score for m in measured if m.eval_status == _INFORMATIONAL}
    checks = [Check(m.metric_name, _VERDICTS.get(m.eval_status), m.score) for m in graded]
    passed, error = _VERDICTS.get(row.final_eval_status), None
    if passed is False and not measured:  # which is how a crash is recorded
        events = row.session_details.events if row.session_details else []
        error = next(filter(None, (event.error_message for event in events)), "the agent crashed")
    elif passed is None and checks:
        error = "no metric could be evaluated"
    return Result(
        Case(row.eval_id, asked, task=row.eval_set_id or None, expected=expected),
        passed=passed,
        error=error,
        output=_texts([turn.actual_invocation.final_response for turn in turns]),
        metrics={m.metric_name: m.score for m in graded if m.score is not None},
        checks=checks,
        trial=row.repetition_index,
        metadata=usage,
    )


def _texts(contents: list[_Content | None]) -> Any:
    """One turn's text, or a list of several."""
    return unwrapped(["".join(part.text or "" for part in c.parts or ()) for c in contents if c])
