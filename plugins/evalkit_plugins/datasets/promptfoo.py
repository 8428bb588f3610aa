"""Runs the installed `promptfoo eval`, and checks what it wrote."""

import json
import os
import re
import shutil
import subprocess
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import IO, Any

from attrs import frozen

from evalkit import EvalkitError, InputError, Location
from evalkit_plugins.analysis.comparison.confirmation.shell import call, ending
from evalkit_plugins.datasets.evaluation import Evaluation
from evalkit_plugins.datasets.export import default_prompt, promptfoo_tests
from evalkit_plugins.datasets.folders import CASES

_TESTS_FAILED = 100
_EXPORT = "export.json"
_FATAL_HTTP_STATUSES = (401, 403, 404, 501)
_SIGNS_HOLD_FROM = (0, 122)
"""Before this Promptfoo version, `_sign_of_stopping` may take a finished eval for a stopped one."""
_CANNOT_START = "`promptfoo --version` fails too: check its installation, and the version of Node."
_KEEP_TRANSFORM = f"file://{Path(__file__).with_name('keep_transform.cjs')}:hook"


@frozen
class Promptfoo:
    evaluation: Evaluation
    env: Mapping[str, str]
    log: IO[Any] | None = None
    """Receives everything that Promptfoo prints."""
    folder: Path = Path()
    """Promptfoo's working directory."""

    @contextmanager
    def results(
        self, arguments: Sequence[str] = (), *, is_kept: bool = True, timeout: float | None = None
    ) -> Iterator[Path]:
        """Run Promptfoo with `arguments` after the evaluation's own, and yield its JSONL file."""
        with _scratch_results(is_kept=is_kept) as results:
            self._evaluate(results.absolute(), arguments, timeout)
            yield results

    def _evaluate(self, results: Path, arguments: Sequence[str], timeout: float | None) -> None:
        if not (found := shutil.which("promptfoo", path=self.env.get("PATH"))):
            raise EvalkitError(
                "promptfoo is not on PATH",
                hint="Run `npm install --global promptfoo`, or add node_modules/.bin to PATH.",
            )
        program = os.path.abspath(found)
        env = {**self.env, "PROMPTFOO_FAILED_TEST_EXIT_CODE": str(_TESTS_FAILED)}
        # JSONL outlives an interrupt and has no limit on its size, but lacks the columns' totals.
        outputs, config = [str(results)], self.evaluation.config
        if config and _may_derive_metrics(self.folder / config):
            outputs.append(str(results.with_name(_EXPORT)))
        with _input_arguments(self.evaluation, results.parent, self.folder) as inputs:
            # Printing its table alters Promptfoo's rows. The flag also ends the list of outputs.
            command = [program, "eval", *inputs, "--output", *outputs, "--no-table"]
            command += [*self.evaluation.arguments, *arguments]
            status = call(command, env, self.log, folder=self.folder, timeout=timeout)
        if status not in (0, _TESTS_FAILED):
            hint = None if _version(program, env) else _CANNOT_START
            raise EvalkitError(f"promptfoo {ending(status)}", hint=hint)
        if not _has_content(results):
            raise EvalkitError("promptfoo wrote no results")
        if (sign := _sign_of_stopping(results)) and _version(program, env) >= _SIGNS_HOLD_FROM:
            raise EvalkitError(f"promptfoo {sign}")


@contextmanager
def _scratch_results(*, is_kept: bool) -> Iterator[Path]:
    """Yield a temporary path for the results, which may have cost money.

    With `is_kept`, an error leaves the file in place, and says where it is.
    """
    scratch = Path(tempfile.mkdtemp(prefix="evalkit-run-", dir="." if is_kept else None))
    results = (Path(scratch.name) if is_kept else scratch) / "results.jsonl"
    with ExitStack() as removal:
        removal.callback(shutil.rmtree, scratch, ignore_errors=True)
        try:
            (scratch / ".gitignore").write_text("*\n")  # rows can hold a provider's keys
            yield results
        except BaseException as error:
            if not (is_kept and _has_content(results)):
                raise
            removal.pop_all()
            kept = f"Promptfoo's results are kept in {results.absolute()}"
            if isinstance(error, OSError):
                raise EvalkitError(str(error), hint=kept) from None
            if isinstance(error, EvalkitError):
                error.hint = f"{error.hint}\n{kept}" if error.hint else kept
            else:
                error.add_note(kept)
            raise


def _may_derive_metrics(config: Path) -> bool:
    is_script = config.suffix not in (".json", ".yaml", ".yml")
    return is_script or b"derivedMetrics" in config.read_bytes()


def with_totals(results: Path) -> Path:
    """The file to read: these rows, joined to the columns' totals if some metrics are derived.

    Promptfoo's JSON export is not read directly, since it also describes the providers, and so
    could give the systems other names than they have in a baseline.
    """
    export = results.with_name(_EXPORT)
    whole = json.loads(export.read_bytes()) if export.exists() else {}
    if not (derived := whole.get("config", {}).get("derivedMetrics")):
        return results
    totals = [{"metrics": column.get("metrics")} for column in whole["results"]["prompts"]]
    empty = {"config": {"derivedMetrics": derived}, "results": {"prompts": totals, "results": []}}
    with results.open("rb") as lines, results.with_suffix(".json").open("wb") as joined:
        joined.write(json.dumps(empty).removesuffix("]}}").encode())
        for number, row in enumerate(filter(bytes.strip, lines)):
            joined.write(b"," + row if number else row)
        joined.write(b"]}}")
    return results.with_suffix(".json")


@contextmanager
def _input_arguments(evaluation: Evaluation, scratch: Path, folder: Path) -> Iterator[list[str]]:
    """Yield the arguments that tell Promptfoo which config and tests to run.

    The user's config is never copied or rewritten, so its relative paths keep working.
    """
    dataset, config = evaluation.dataset, evaluation.config
    if not dataset:
        yield ["--config", str(config)]
        return
    if not dataset.cases:
        raise InputError("the dataset has no cases", location=Location(str(dataset.folder / CASES)))
    tests, tests_file = promptfoo_tests(dataset), scratch / "tests.json"
    tests_file.write_text(json.dumps(tests))
    arguments = ["--tests", str(tests_file)]
    with ExitStack() as stack:
        if not config:
            # In the working folder, where a model such as file://provider.js is meant to be found.
            config = Path(f".{scratch.name}.json")
            stack.callback((folder / config).unlink, missing_ok=True)
            prompt = evaluation.prompt or default_prompt(dataset)
            (folder / config).write_text(
                json.dumps({"prompts": [prompt], "providers": evaluation.models})
            )
        elif any("options" in test for test in tests):
            arguments += ["--extension", _KEEP_TRANSFORM]
        yield ["--config", str(config), *arguments]


def _sign_of_stopping(results: Path) -> str | None:
    """Why the rows suggest that Promptfoo stopped early, which its exit code does not show."""
    are_drafts = True
    with results.open("rb") as rows:
        for row in rows:
            are_drafts = are_drafts and bool(re.search(rb'"promptId": ?""', row))
            if b'"http"' not in row:
                continue
            with suppress(ValueError, LookupError, TypeError):  # the reader reports a bad row
                status = json.loads(row)["response"]["metadata"]["http"]["status"]
                if status in _FATAL_HTTP_STATUSES:
                    return f"gave up when a provider answered HTTP {status}"
    return "was stopped before it finished" if are_drafts else None


def _version(program: str, env: Mapping[str, str]) -> tuple[int, ...]:
    said = subprocess.run([program, "--version"], env=env, capture_output=True).stdout
    found = re.search(rb"^(\d+)\.(\d+)\.\d+\s*$", said, re.MULTILINE)
    return tuple(map(int, found.groups())) if found else ()


def _has_content(results: Path) -> bool:
    return results.is_file() and results.stat().st_size > 0
