"""`baseline.json`: supereval's format, with fields added for each system's trials."""

import json
import os
import re
from contextlib import suppress
from pathlib import Path
from typing import Annotated, Any

import msgspec
from attrs import Factory, frozen

from evalkit import InputError, Location
from evalkit_plugins.analysis.comparison.baseline_format_1 import upgrade_from_format_1
from evalkit_plugins.matching.systems import SystemFacts
from evalkit_plugins.matching.wording import is_sketch
from evalkit_plugins.rendering.files import write_whole

FORMAT = 2
_SNIFFED_BYTES = 1 << 16


class Trials(msgspec.Struct, array_like=True, frozen=True, gc=False):
    """One measure of one cell in one run. The file has `[mean]` for a single trial."""

    mean: float
    count: Annotated[int, msgspec.Meta(ge=1, lt=1 << 53)] = 1
    variance: Annotated[float, msgspec.Meta(ge=0)] = 0.0

    def without_defaults(self) -> tuple[float, ...]:
        if self.variance:
            return self.mean, self.count, self.variance
        return (self.mean, self.count) if self.count > 1 else (self.mean,)


BaselineCell = dict[str, list[Trials | None]]
"""For each measure, its trials in each run, newest first. `error` may be left out if it is 0."""


@frozen
class PooledFigure:
    """One of the producer's figures. But for `values`, the fields are the newest run's."""

    values: Annotated[list[float], msgspec.Meta(min_length=1)]
    """In each run that has it since the system was last edited, newest first."""
    lower_is_better: bool | None = False
    headline: bool = False
    mean_of: str | None = None
    stderr: float | None = None

    @property
    def value(self) -> float:
        return self.values[0]


@frozen
class CaseTraits:
    """What recognises a case once it is edited, and shows the edit. Format 1 has none."""

    id: str | None = None
    task: str | None = None
    input: str | None = None
    """A sketch of the input's words, which is not the text."""
    assertions: list[str] | None = None


@frozen
class BaselineTest:
    """One of the cases that share a key."""

    basis: str
    systems: dict[str, BaselineCell]
    name: str | None = None
    variant: str = ""
    expected: str | None = None
    """A digest of its assertions."""
    traits: CaseTraits | None = None


@frozen
class BaselineCase:
    key: str
    vars: dict[str, Any]
    passed: bool
    score: float | None
    latency_ms: float | None
    cost_usd: float | None
    tests: list[BaselineTest] = Factory(list)
    var_digests: dict[str, str] = Factory(dict)
    """A digest of the true value of each masked var. Format 1 has none."""


@frozen(kw_only=True)
class Baseline:
    evalkit_format: int | None = None
    """None in supereval's own files."""
    run_id: str
    dataset: str
    ran_at: str
    providers: list[str]
    summary: dict[str, Any]
    runs: list[str] = Factory(list)
    """Newest first."""
    commits: list[str | None] = Factory(list)
    systems: list[SystemFacts] = Factory(list)
    edits: dict[str, list[int]] = Factory(dict)
    """For each system, the places in `runs` of the first runs after each of its edits."""
    figures: dict[str, dict[str, PooledFigure]] = Factory(dict)
    """For each system, the producer's figures by name."""
    format: str = ""
    score_name: str | None = None
    lower_is_better: list[str] = Factory(list)
    verdicts_are_scores: bool = False
    fields: dict[str, str] = Factory(dict)
    """The mapping of the newest run that had more than errors."""
    cases: list[BaselineCase]

    def ungraded_cells(self) -> int:
        cells = (c for case in self.cases for test in case.tests for c in test.systems.values())
        return sum("error" in cell and cell.keys() <= {"error", "cost"} for cell in cells)


def write_baseline(baseline: Baseline, path: str | os.PathLike[str]) -> None:
    """Replace `path` in one step. Each case has a line, so that a diff shows what changed."""
    from evalkit_plugins.converter import converter

    writer = converter().copy()
    writer.register_unstructure_hook(Trials, Trials.without_defaults)
    header = writer.unstructure(baseline)
    cases = ",\n".join(f"    {msgspec.json.encode(case).decode()}" for case in header.pop("cases"))
    fields = "".join(f'  "{name}": {_dumps(value)},\n' for name, value in header.items())
    write_whole(path, f'{{\n{fields}  "cases": [\n{cases}\n  ]\n}}\n'.encode())


def _dumps(value: Any) -> str:
    return json.dumps(value, ensure_ascii=False, allow_nan=False)


def is_baseline(path: str | os.PathLike[str]) -> bool:
    """Whether a file has a baseline's own fields near either end."""
    if not os.path.isfile(path):
        return False
    with open(path, "rb") as file:
        head = file.read(_SNIFFED_BYTES)
        file.seek(max(0, os.path.getsize(path) - _SNIFFED_BYTES))
        text = (head + file.read()).decode(json.detect_encoding(head), "replace")
    own = ("ran_at", "dataset", "providers")
    return '"evalkit_format"' in text or all(re.search(rf'"{name}"\s*:', text) for name in own)


def read_baseline(path: str | os.PathLike[str]) -> Baseline:
    where, hint = Location(os.fspath(path)), "Write it again with `evalkit baseline`."
    try:
        baseline = _decode(Path(path).read_bytes(), where)
    except json.JSONDecodeError as error:
        where = Location(where.file, error.lineno, error.colno)
        raise InputError(f"malformed baseline: {error.msg}", location=where, hint=hint) from None
    except (msgspec.ValidationError, UnicodeError, RecursionError) as error:
        raise InputError(f"malformed baseline: {error}", location=where, hint=hint) from None
    if fault := _contradiction(baseline):
        raise InputError(f"malformed baseline: {fault}", location=where, hint=hint)
    return baseline


def _decode(content: bytes, where: Location) -> Baseline:
    """With msgspec, since a baseline has too many figures for cattrs to check in good time."""
    with suppress(msgspec.DecodeError):  # an older file, or a fault that is better described below
        baseline = msgspec.json.decode(content, type=Baseline)
        if baseline.evalkit_format == FORMAT:
            return baseline
    data = json.loads(content, parse_constant=lambda _: None)
    version = data.get("evalkit_format") if isinstance(data, dict) else None
    if isinstance(version, int) and version > FORMAT:
        message = f"the baseline has format {version}, from a newer evalkit"
        raise InputError(message, location=where, hint="Upgrade evalkit.")
    if version == 1:
        upgrade_from_format_1(data)
    return msgspec.convert(data, Baseline)


def _contradiction(baseline: Baseline) -> str | None:
    names, keys = {system.name for system in baseline.systems}, set()
    if len(names) < len(baseline.systems):
        return "two systems have the same name"
    for index, case in enumerate(baseline.cases):
        if case.tests and not baseline.evalkit_format:
            return f"cases[{index}] has tests, but `evalkit_format` is missing"
        if baseline.evalkit_format and (case.key in keys or not case.tests):
            return f"cases[{index}] repeats a key, or has no tests"
        keys.add(case.key)
        if not all(is_sketch(t.traits.input) for t in case.tests if t.traits and t.traits.input):
            return f"cases[{index}] has a damaged sketch of its input"
        for name, cell in (item for test in case.tests for item in test.systems.items()):
            if name not in names:
                return f"cases[{index}] has an unknown system"
            if any(len(series) > len(baseline.runs) for series in cell.values()):
                return f"cases[{index}] has results for more runs than the baseline lists"
            for series in cell.get("passed", ()), cell.get("error", ()):
                if any(trials and not 0 <= trials.mean <= 1 for trials in series):
                    return f"cases[{index}] has more passes than trials, or more errors"
    return None
