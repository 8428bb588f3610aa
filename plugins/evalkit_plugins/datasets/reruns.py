"""Promptfoo as the gate's harness: it runs just the suspect tests again."""

import json
import tempfile
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from attrs import evolve, frozen

from evalkit import MASK, Run
from evalkit_plugins.analysis import Workspace
from evalkit_plugins.analysis.comparison import RerunCase
from evalkit_plugins.datasets.promptfoo import Promptfoo

NUMBER_TESTS = ("--extension", f"file://{Path(__file__).with_name('select_tests.cjs')}:hook")
"""The arguments that a run needs for its tests to be picked out later."""
UNRECORDED = ("--no-write", "--no-share")
"""Keeps runs of the base, and of suspects alone, out of Promptfoo's own history."""

_ROWS = """
    select position, key, system from results r
    join cases c on c.run_id = r.run_id and c.id = r.case_id
    where r.run_id = $run and key in (select unnest($keys))
"""
_COMPARE_COLUMNS = ("select-best", "max-score")


@frozen
class PromptfooHarness:
    promptfoo: Promptfoo
    results: Path
    """The JSONL file of the first run, which `workspace` holds as `run`."""
    workspace: Workspace
    run: Run
    timeout: float

    @contextmanager
    def __call__(self, cases: list[RerunCase], trials: int) -> Iterator[Path]:
        # The first run's output must not be overwritten, and its range would now pick other tests.
        evaluation = self.promptfoo.evaluation.without("-o", "--output", "--filter-range")
        with tempfile.TemporaryDirectory(prefix="evalkit-") as folder:
            env = dict(self.promptfoo.env)
            if selection := self._selection(cases):
                env["EVALKIT_TESTS"] = str(Path(folder, "tests.json"))
                Path(env["EVALKIT_TESTS"]).write_text(json.dumps(selection))
            again = evolve(self.promptfoo, evaluation=evaluation, env=env)
            arguments = [*NUMBER_TESTS, *UNRECORDED, "--no-cache", "--repeat", str(trials)]
            with again.results(arguments, is_kept=False, timeout=self.timeout) as results:
                yield results

    def _selection(self, cases: list[RerunCase]) -> dict[int, dict[str, Any]] | None:
        """The vars, providers and prompts to re-run, by test number. None means all tests."""
        systems = defaultdict[str, list[str]](list)
        for case in cases:
            systems[case["key"]] += case["systems"]
        found = self.workspace.rows(_ROWS, {"run": self.run.id, "keys": list(systems)})
        is_wanted = {position: system in systems[key] for position, key, system in found}
        tests = defaultdict(list)
        with self.results.open("rb") as lines:
            for position, line in enumerate(filter(bytes.strip, lines)):
                if position in is_wanted:
                    row = json.loads(line)
                    tests[row["testCase"].get("evalkitTest")].append((row, is_wanted[position]))
        if None in tests:  # a test that the config's own extension made has no number
            return None
        return {number: _part_to_run(rows) for number, rows in tests.items()}


def _part_to_run(rows: Sequence[tuple[dict[str, Any], bool]]) -> dict[str, Any]:
    wanted = [row for row, is_wanted in rows if is_wanted] or [row for row, _ in rows]
    part: dict[str, Any] = {"vars": [row["testCase"].get("vars") or {} for row in wanted]}
    if _columns_are_independent([row for row, _ in rows]):
        part["providers"] = [
            row["provider"].get("label") or row["provider"]["id"] for row in wanted
        ]
        part["prompts"] = [row["prompt"].get("label") for row in wanted]
    return part


def _columns_are_independent(rows: Sequence[dict[str, Any]]) -> bool:
    """Whether a test keeps its key and its grades if only some of its systems are run."""
    first_vars: dict[int, dict[str, Any]] = {}
    for row in rows:
        test = row["testCase"]
        own = {n: v for n, v in (test.get("vars") or {}).items() if not n.startswith("_")}
        if not own or MASK in own.values() or first_vars.setdefault(row["testIdx"], own) != own:
            return False
        if any(assertion.get("type") in _COMPARE_COLUMNS for assertion in test.get("assert", ())):
            return False
    return True
