"""`baseline.json`: supereval's format, with fields added for each system's trials."""

import json
import os
import re
from collections.abc import Collection
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import Annotated, Any

import msgspec

from evalkit import MASK, EvalkitError, InputError, Location, Options, digest, mask, numbered
from evalkit_plugins.analysis.comparison.baseline_format_1 import upgrade_from_format_1
from evalkit_plugins.analysis.comparison.baseline_tables import Results, from_tables
from evalkit_plugins.analysis.comparison.measures import (
    COST,
    ERROR,
    LATENCY,
    PASSED,
    SCORE,
    Producer,
)
from evalkit_plugins.analysis.comparison.trials import TrialsByMeasure
from evalkit_plugins.analysis.workspace.references import hiding
from evalkit_plugins.matching.systems import SystemFacts
from evalkit_plugins.matching.wording import is_sketch
from evalkit_plugins.rendering.files import replacing

FORMAT = 2
_SNIFFED_BYTES = 1 << 16


class PooledFigure(msgspec.Struct, frozen=True, omit_defaults=True):
    """One of the producer's figures. Every field except `values` is the newest run's."""

    values: Annotated[list[float], msgspec.Meta(min_length=1)]
    """Its value in each run since the system was last edited, newest first."""
    lower_is_better: bool | None = False
    headline: bool = False
    mean_of: str | None = None
    stderr: float | None = None

    @property
    def value(self) -> float:
        return self.values[0]


class BaselineTest(msgspec.Struct, omit_defaults=True, gc=False):
    """One of the cases that share a key."""

    name: str | None = None
    basis: str = "vars"
    variant: str = ""
    expected: str | None = None
    """A digest of its assertions."""

    # These recognise it once it is edited, and show the edit. Format 1 has none of them.
    id: str | None = None
    task: str | None = None
    input: str | None = None
    """A sketch of the input's words, which is not the text."""
    assertions: list[str] | None = None

    results: Results = {}


class BaselineCase(msgspec.Struct, omit_defaults=True, gc=False):
    key: str
    vars: dict[str, Any]
    passed: bool
    score: float | None
    latency_ms: int | float | None
    cost_usd: float | None
    var_digests: dict[str, str] = {}
    """A digest of the true value of each var that is masked or an excerpt. Format 1 has none."""
    tests: list[BaselineTest] = []


class Baseline(Producer, msgspec.Struct, kw_only=True, dict=True):
    evalkit_format: int | None = None
    """None in supereval's own files."""
    run_id: str
    dataset: str
    ran_at: str
    providers: list[str]
    summary: dict[str, Any]
    runs: list[str] = []
    """Newest first."""
    commits: list[str | None] = []
    systems: list[SystemFacts] = []
    edits: dict[str, list[int]] = {}
    """For each system, the places in `runs` of the first runs after each of its edits."""
    figures: dict[str, dict[str, PooledFigure]] = {}
    """For each system, the producer's figures by name."""
    cases: list[BaselineCase]

    @cached_property
    def tests(self) -> list[tuple[BaselineCase, BaselineTest]]:
        """Each test with its case, in the order in which `trials` numbers them."""
        if self.evalkit_format:
            return [(case, test) for case in self.cases for test in case.tests]
        return [(case, _as_test(case)) for case in {c.key: c for c in self.cases}.values()]

    @cached_property
    def trials(self) -> TrialsByMeasure:
        results = (test.results for _, test in self.tests)
        return from_tables(results, len(self.runs) or 1, len(self.systems) or 1)

    def check_hidden(self, names: Collection[str]) -> None:
        """Refuse a baseline that shows any of these vars: only reading a run masks them."""
        if not (hidden := set(map(str.lower, names))):
            return
        for case in self.cases:
            for name, value in case.vars.items():
                if name.lower() in hidden and value != MASK:
                    raise EvalkitError(
                        f"the baseline holds the values of {name!r}, a var to hide",
                        hint="Write it again with `evalkit baseline` and `hide_vars=...`.",
                    )


def _as_test(case: BaselineCase) -> BaselineTest:
    """A case of supereval's as a test. Its figures cover all systems together."""
    figures = {PASSED: float(case.passed), SCORE: case.score}
    figures |= {COST: case.cost_usd or None, LATENCY: case.latency_ms}
    tables = {name: msgspec.Raw(msgspec.json.encode([[v]])) for name, v in figures.items()}
    return BaselineTest(results=tables)


def write_baseline(baseline: Baseline, path: str | os.PathLike[str]) -> None:
    """Replace `path` in one step. Each case has a line, so that a diff shows what changed."""
    header = msgspec.to_builtins(msgspec.structs.replace(baseline, cases=[]))
    del header["cases"]
    encode = json.JSONEncoder(ensure_ascii=False, allow_nan=False).encode
    fields = "".join(f'  "{name}": {encode(value)},\n' for name, value in header.items())
    with replacing(Path(path)) as draft, draft.open("wb", 1 << 20) as file:
        file.write(f'{{\n{fields}  "cases": ['.encode())
        for place, case in enumerate(baseline.cases):
            file.write((b",\n    " if place else b"\n    ") + msgspec.json.encode(case))
        file.write(b"\n  ]\n}\n")


def is_baseline(path: str | os.PathLike[str]) -> bool:
    """Whether a file has a baseline's own fields near either end."""
    text, own = _head_and_tail(path), ("ran_at", "dataset", "providers")
    return '"evalkit_format"' in text or all(re.search(rf'"{name}"\s*:', text) for name in own)


def hiding_vars_of(path: str | os.PathLike[str], options: Options | None) -> Options:
    """The options with a baseline's hidden vars, even if a bad merge has left it unreadable."""
    lists = "".join(re.findall(r'"hide_vars"\s*:\s*\[(.*?)\]', _head_and_tail(path), re.DOTALL))
    return hiding(options, re.findall(r'"([^"]+)"', lists))


def _head_and_tail(path: str | os.PathLike[str]) -> str:
    if not os.path.isfile(path):
        return ""
    with open(path, "rb") as file:
        head = file.read(_SNIFFED_BYTES)
        file.seek(max(0, os.path.getsize(path) - _SNIFFED_BYTES))
        return (head + file.read()).decode(json.detect_encoding(head), "replace")


def read_baseline(path: str | os.PathLike[str]) -> Baseline:
    where, hint = Location(os.fspath(path)), "Write it again with `evalkit baseline`."
    try:
        baseline = _decode(Path(path).read_bytes(), where)
        _check(baseline)
    except json.JSONDecodeError as error:
        where = Location(where.file, error.lineno, error.colno)
        raise InputError(f"malformed baseline: {error.msg}", location=where, hint=hint) from None
    except (msgspec.ValidationError, ValueError, RecursionError) as error:
        raise InputError(f"malformed baseline: {error}", location=where, hint=hint) from None
    return baseline


def _decode(content: bytes, where: Location) -> Baseline:
    """Decode a baseline of any format. It uses msgspec, since cattrs is too slow at this size."""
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
    return _masked(msgspec.json.decode(msgspec.json.encode(data), type=Baseline))


def _masked(old: Baseline) -> Baseline:
    """An older baseline with its credentials masked."""
    old.dataset, old.providers = mask(old.dataset), mask(old.providers)
    names = [system.name for system in old.systems]
    if (masked := mask(names)) != names:
        names = list(numbered(masked))
    old.systems = [
        msgspec.structs.replace(s, name=name, label=mask(s.label), provider=mask(s.provider))
        for s, name in zip(old.systems, names, strict=True)
    ]
    for case in old.cases:
        shown = mask({"vars": case.vars, "names": [test.name for test in case.tests]})
        if MASK not in str(case.vars):  # or some digests would be missing, and seem complete
            pairs = zip(shown["vars"].items(), case.vars.values(), strict=True)
            case.var_digests = {name: digest(given) for (name, v), given in pairs if v != given}
        case.vars = shown["vars"]
        for test, name in zip(case.tests, shown["names"], strict=True):
            test.name = name
    return old


def _check(baseline: Baseline) -> None:
    """Raises `ValueError` if the file contradicts itself."""
    if len({system.name for system in baseline.systems}) < len(baseline.systems):
        raise ValueError("two systems have the same name")
    keys = set()
    for index, case in enumerate(baseline.cases):
        if case.tests and not baseline.evalkit_format:
            raise ValueError(f"cases[{index}] has tests, but `evalkit_format` is missing")
        if baseline.evalkit_format and (case.key in keys or not case.tests):
            raise ValueError(f"cases[{index}] repeats a key, or has no tests")
        if any(test.input and not is_sketch(test.input) for test in case.tests):
            raise ValueError(f"cases[{index}] has a damaged sketch of its input")
        keys.add(case.key)
    for shares in baseline.trials[PASSED], baseline.trials[ERROR]:
        if len(wrong := shares.case[(shares.mean < 0) | (shares.mean > 1)]):
            key = baseline.tests[wrong[0]][0].key
            raise ValueError(f"the case {key} has more passes than trials, or more errors")
