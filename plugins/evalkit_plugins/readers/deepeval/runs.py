"""What a test run says about itself."""

import re
from collections import Counter
from collections.abc import Iterator
from datetime import datetime
from itertools import chain
from math import isfinite
from typing import Any

from evalkit import (
    Figure,
    JsonRows,
    Record,
    RowError,
    RunInfo,
    Source,
    System,
    Totals,
    as_time,
    digest,
    load_json,
    located_rows,
)
from evalkit_plugins.readers.deepeval.cases import Directions, to_result

_STAMPED = re.compile(r"(?:test_run_)?(\d{8})_(\d{6})(?:_\d+)?")


def read_run(source: Source) -> Iterator[Record]:
    document = source.document()
    run = document.get("testRunData", document)
    if not isinstance(run, dict) or not isinstance(run.get("testCases"), JsonRows):
        raise RowError("expected a test run, with an array of `testCases`", at=source.start)
    lists = [run["testCases"], run.get("conversationalTestCases")]
    spans = chain.from_iterable(rows.spans() for rows in lists if isinstance(rows, JsonRows))

    # DeepEval gives a run no id. This digest is the same in each file that it saves the run to.
    system = _system(run)
    stamp = digest([_scalar(run.get("runDuration")), system.name])
    directions, scored_cases, scores = Directions(), Counter[str](), Counter[str]()
    for number, (_, result) in enumerate(located_rows(spans, to_result)):
        if not isinstance(result, RowError):
            result.id = digest([stamp, number, result.case.input, result.output])
            directions.note(result.checks)
            scored_cases.update(list(result.metrics or ()))
            scores.update(check.name for check in result.checks if check.score is not None)
        yield result

    lower = directions.lower_is_better()
    for name, values in _listed_scores(run):
        # A case may have a metric on several spans, and DeepEval omits one that has no verdict.
        is_mean = scores[name] == scored_cases[name] == len(values)
        yield Figure(
            name,
            sum(values) / len(values),
            lower_is_better=name in lower,
            mean_of=name if is_mean else None,
            weight=len(values),
        )

    passed, failed = run.get("testPassed"), run.get("testFailed")
    is_named_by_deepeval = source.stem.startswith(".") or _STAMPED.fullmatch(source.stem)
    yield RunInfo(
        suite=_text(run.get("datasetAlias") or run.get("testFile"))
        or ("deepeval" if is_named_by_deepeval else None),
        time=_time(source.stem),
        system=system,
        reported=Totals(passed, failed) if type(passed) is type(failed) is int else None,
        tags={"identifier": label} if (label := _text(run.get("identifier"))) else {},
        lower_is_better=lower,
    )


def _listed_scores(run: dict[str, Any]) -> Iterator[tuple[str, list[float]]]:
    """The scores that DeepEval averages for each metric."""
    entries = load_json(run.get("metricsScores"))
    for entry in entries if isinstance(entries, list) else ():
        match entry:
            case {"metric": str(name), "scores": list(scores)}:
                if numbers := [s for s in scores if isinstance(s, float | int) and isfinite(s)]:
                    yield name, numbers


def _system(run: dict[str, Any]) -> System:
    """The model under test is known only if the user logged it. `evaluationModel` is the judge."""
    given = run.get("hyperparameters")
    settings = {n: _scalar(v) for n, v in given.items()} if isinstance(given, dict) else {}
    models = (value for name, value in settings.items() if name.lower() in ("model", "model_name"))
    name = _text(next(models, None)) or _text(run.get("model")) or _text(run.get("identifier"))
    return System(name, config=settings or None)


def _scalar(value: Any) -> Any:
    """A prompt among the hyperparameters is an object with an id."""
    if isinstance(value, dict):
        return _scalar(value.get("id"))
    return None if isinstance(value, JsonRows) else value


def _text(value: Any) -> str | None:
    return value.strip() or None if isinstance(value, str) else None


def _time(stem: str) -> datetime | None:
    match = _STAMPED.fullmatch(stem)
    return as_time(f"{match[1]}T{match[2]}") if match else None
