"""Promptfoo's CSV: a row for each test, with its vars and then some columns for each system."""

import re
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from evalkit import (
    Case,
    Claim,
    Record,
    Result,
    RowError,
    Source,
    Strength,
    System,
    checked,
    decode_json,
)
from evalkit_plugins.matching.positions import GENERATED_NAME

_OF_A_SYSTEM = ("Status", "Score", "Named Scores", "Grader Reason", "Comment")
_LABEL = re.compile(r"\[(.+?)\] (.*)", re.DOTALL)
_STATUSES = ("PASS", "FAIL", "ERROR")
# Before the Status column, one cell had it all: `[PASS] (0.50, tone: 1.00) OUTPUT Pass Reason: …`.
_EARLY_CELL = re.compile(
    r"\[(PASS|FAIL|ERROR)\](?: \(([-\d.]+)((?:, [^\n]*?: [-\d.]+)*)\))?\s*(.*)", re.DOTALL
)
_EARLY_REASON = re.compile(r"(?:^|\n\n)(?:Pass |Fail )?Reason: ")


def claim(source: Source) -> Claim | None:
    table = source.table(_rate_header)
    if not table:
        return None
    try:
        records = table.cells()
        (_, header), (_, first) = next(records), next(records)
    except (StopIteration, RowError):
        return None
    header = list(map(_usual_name, header))
    outputs = (cell for name, cell in zip(header, first, strict=False) if _LABEL.match(name))
    if "Grader Reason" in header or any(map(_EARLY_CELL.match, outputs)):
        return Claim(Strength.SHAPE, "it has Promptfoo's columns for each provider and prompt")
    return None


def read(source: Source) -> Iterator[Record]:
    table = source.table(_rate_header)
    if not table:
        raise RowError("expected a column for each system, headed `[PROVIDER] PROMPT`")
    records = table.cells()
    _, given = next(records)
    header = list(map(_usual_name, given))
    systems = {n: label for n, name in enumerate(header) if (label := _LABEL.fullmatch(name))}
    for test, (place, cells) in enumerate(records):
        if cells == given:
            continue
        try:
            if len(cells) != len(header):
                raise RowError(f"the row has {len(cells)} cells, but the header has {len(header)}")
            var_names = map(str.strip, given[: min(systems)])
            case = _case(dict(zip(var_names, cells, strict=False)), test)
            for column, (start, label) in enumerate(systems.items()):
                own = _cells_of_system(header, cells, start)
                if any(own.values()):  # or else the test was not run on this system
                    yield _result(case, System(label[1], None, label[2], column), own)
        except RowError as fault:
            yield RowError(fault.message, at=place)


def _cells_of_system(header: list[str], cells: list[str], start: int) -> dict[str, str]:
    """The output in column `start`, and the cells after it that belong to the same system."""
    own = {"Output": cells[start]}
    for name, cell in zip(header[start + 1 :], cells[start + 1 :], strict=True):
        if name not in _OF_A_SYSTEM and not name.lower().startswith("metric: "):
            break
        own[name] = cell
    return own


def _usual_name(name: str) -> str:
    if name.startswith('{"raw":'):  # early releases head a system's column with its JSON
        with suppress(RowError, KeyError):
            head = decode_json(name.encode())
            return f"[{head['provider']}] {head.get('label') or head['display']}"
    return title if (title := name.strip().title()) in _OF_A_SYSTEM else name.strip()


def _rate_header(cells: list[str]) -> int:
    names = list(map(_usual_name, cells))
    labels = sum(bool(_LABEL.fullmatch(name)) for name in names if not _EARLY_CELL.match(name))
    return labels and labels + sum(name in _OF_A_SYSTEM for name in names)


def _case(variables: dict[str, str], test: int) -> Case:
    description = variables.pop("Description", "")
    if re.fullmatch(GENERATED_NAME, description):
        description = ""
    given = {name: value for name, value in variables.items() if value}
    return Case(vars=given, description=description or None, test=test)


def _result(case: Case, system: System, cells: dict[str, str]) -> Result:
    output, reason = cells["Output"], cells.get("Grader Reason")
    status, score = cells.get("Status", "").strip().upper(), cells.get("Score", "").strip()
    named: Any = decode_json((cells.get("Named Scores") or "{}").encode())
    if "Status" not in cells and (early := _EARLY_CELL.fullmatch(output)):
        status, score = early[1], early[2]
        named = dict(re.findall(r", (.*?): ([-\d.]+)", early[3] or ""))
        output, *reasons = _EARLY_REASON.split(early[4], maxsplit=1)
        reason = reason or next(iter(reasons), None)
    if status not in _STATUSES:
        raise RowError("expected a status of PASS, FAIL or ERROR after each system's output")
    if status == "ERROR":
        return Result(case, system, error=output or reason or "error")
    try:
        number = float(score.replace(",", ".")) if score else None
    except ValueError:
        raise RowError("the score is not a number") from None
    return Result(
        case,
        system,
        passed=status == "PASS",
        score=number,
        reason=reason or None,
        output=output,
        metrics=checked(named, dict[str, float], parse_text=True),
    )
