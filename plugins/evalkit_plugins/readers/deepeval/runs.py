"""What a test run says about itself."""

import re
from collections.abc import Iterator
from datetime import datetime
from itertools import chain
from typing import Any

from evalkit import (
    JsonRows,
    Record,
    RowError,
    RunInfo,
    Source,
    System,
    Totals,
    as_time,
    digest,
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
    directions = Directions()
    for number, (_, result) in enumerate(located_rows(spans, to_result)):
        if not isinstance(result, RowError):
            result.id = digest([stamp, number, result.case.input, result.output])
            directions.note(result.checks)
        yield result

    passed, failed = run.get("testPassed"), run.get("testFailed")
    is_named_by_deepeval = source.stem.startswith(".") or _STAMPED.fullmatch(source.stem)
    yield RunInfo(
        suite=_text(run.get("datasetAlias") or run.get("testFile"))
        or ("deepeval" if is_named_by_deepeval else None),
        time=_time(source.stem),
        system=system,
        reported=Totals(passed, failed) if type(passed) is type(failed) is int else None,
        tags={"identifier": label} if (label := _text(run.get("identifier"))) else {},
        lower_is_better=directions.lower_is_better(),
    )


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
