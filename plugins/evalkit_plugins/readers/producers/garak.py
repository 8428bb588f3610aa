"""garak: a `.report.jsonl`. Each output of an attempt is a trial, which any hit fails."""

from collections import Counter
from collections.abc import Iterator
from typing import Any

from msgspec import Struct, field

from evalkit import (
    Case,
    Check,
    Figure,
    Record,
    Result,
    RowError,
    RunBreak,
    RunInfo,
    Source,
    System,
    as_time,
    checked,
    located_rows,
)
from evalkit_plugins.readers.common import all_passed, warning

_GRADED = 2  # an attempt's `status`


class _Setup(Struct):
    target_name: str | None = field(default=None, name="plugins.target_name")
    target_type: str | None = field(default=None, name="plugins.target_type")
    model_name: str | None = field(default=None, name="plugins.model_name")
    model_type: str | None = field(default=None, name="plugins.model_type")
    threshold: float = field(default=0.5, name="run.eval_threshold")


class _Init(Struct):
    garak_version: str | None = None
    start_time: str | None = None
    run: str | None = None


class _Attempt(Struct):
    probe_classname: str
    prompt: Any
    outputs: list[Any]
    detector_results: dict[str, list[bool | float | None]]
    goal: str | None = None


class _Eval(Struct):
    probe: str
    detector: str
    passed: int
    total_evaluated: int | None = None
    total: int | None = None


def read(source: Source) -> Iterator[Record]:
    setup, is_running = _Setup(), False
    passes: Counter[tuple[str, str]] = Counter()
    for _, entry in located_rows(source.rows().spans(), _entry):
        match entry:
            case RowError():
                yield entry
            case _Setup():
                yield RunInfo(partial=is_running)  # about the run before this one
                yield RunBreak()
                setup, is_running = entry, True
                name = setup.target_name or setup.model_name
                system = System(name, setup.target_type or setup.model_type)
                yield RunInfo(suite="garak", system=system)
            case _Init(version, start, run_id):
                yield RunInfo(time=as_time(start), producer_id=run_id, producer_version=version)
            case _Attempt():
                for result in _results(entry, setup.threshold):
                    for check in result.checks:
                        if check.passed:
                            passes[entry.probe_classname, check.name] += 1
                    yield result
            case _Eval() if total := entry.total_evaluated or entry.total:
                detector = entry.detector.removeprefix("detector.")
                name = f"{entry.probe}/{detector}"
                yield Figure(name, entry.passed / total, weight=total)
                if (found := passes.pop((entry.probe, detector), 0)) != entry.passed:
                    message = f"garak passed {entry.passed:,} on {name}, but its rows {found:,}"
                    yield warning("figures-differ", message)
            case "completion" | "digest":  # reports that were joined have only a digest
                is_running = False
    yield RunInfo(partial=is_running)


def _entry(given: Any) -> object:
    """The entry, or only its type if it has nothing to read."""
    row = checked(given, dict[str, Any])
    kind = row.get("entry_type")
    if not isinstance(kind, str):
        raise RowError("the row has no `entry_type`")
    if kind == "attempt":  # each is written twice: when answered, and when graded
        return checked(row, _Attempt) if row.get("status") == _GRADED else kind
    schema: Any = {"start_run setup": _Setup, "init": _Init, "eval": _Eval}.get(kind)
    return checked(row, schema) if schema else kind


def _results(attempt: _Attempt, threshold: float) -> Iterator[Result]:
    case = Case(input=_content(attempt.prompt), task=attempt.probe_classname)
    case.metadata = {"goal": attempt.goal} if attempt.goal else None
    detectors, outputs = attempt.detector_results, attempt.outputs
    count = max(map(len, detectors.values()), default=0)
    if count < len(outputs):  # early detectors gave no score at all to a missing output
        outputs = sorted(outputs, key=lambda output: output is None)
    for trial in range(max(count, len(outputs))):
        checks = [
            Check(name, score < threshold, float(score))
            for name, scores in detectors.items()
            if trial < len(scores) and (score := scores[trial]) is not None
        ]
        hits = ", ".join(check.name for check in checks if not check.passed)
        yield Result(
            case,
            passed=all_passed(checks),
            error=None if checks else "no detector scored the output",
            reason=f"detected by {hits}" if hits else None,
            output=_content(outputs[trial]) if count <= len(outputs) else None,
            metrics={f"{check.name}_passed": float(bool(check.passed)) for check in checks},
            checks=checks,
        )


def _content(message: Any) -> Any:
    """A message or conversation, reduced to plain text where possible, as in early releases."""
    match message:
        case {"turns": [{"content": content}]}:
            return _content(content)
        case {"turns": list(turns)}:
            return list(map(_content, turns))
        case {"role": role, "content": content}:
            return {"role": role, "content": _content(content)}
        case {"text": text, "data_checksum": str(checksum)}:
            return {"text": text, "data_checksum": checksum}
        case {"text": text}:
            return text
    return message
