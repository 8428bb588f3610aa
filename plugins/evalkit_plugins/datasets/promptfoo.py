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
_FATAL_HTTP_STATUSES = (401, 403, 404, 501)
_SIGNS_HOLD_FROM = (0, 122)
"""In older versions, the rows of a finished eval may look like drafts."""
_KEEP_TRANSFORM = f"file://{Path(__file__).with_name('keep_transform.cjs')}:hook"


@frozen
class Promptfoo:
    evaluation: Evaluation
    env: Mapping[str, str]
    log: IO[Any] | None = None
    """Gets all that it prints."""
    folder: Path = Path()
    """Where it is run."""

    @contextmanager
    def results(
        self, arguments: Sequence[str] = (), *, is_kept: bool = True, timeout: float | None = None
    ) -> Iterator[Path]:
        """Run it with these `arguments` after the evaluation's own, and give its JSONL file.

        With `is_kept`, that is removed only if the block ends well. Otherwise results that may
        have cost money stay on disk, and the error's hint, or an interrupt's note, says where.
        """
        dataset = self.evaluation.dataset
        if dataset and not dataset.cases:
            raise InputError(
                "the dataset has no cases", location=Location(str(dataset.folder / CASES))
            )
        program = _find_program(self.env)
        scratch = Path(tempfile.mkdtemp(prefix="evalkit-run-", dir="." if is_kept else None))
        results, is_needed = (Path(scratch.name) if is_kept else scratch) / "results.jsonl", is_kept
        try:
            (scratch / ".gitignore").write_text(
                "*\n"
            )  # Promptfoo's rows can hold a provider's keys
            self._evaluate(program, results.absolute(), arguments, timeout)
            yield results
            is_needed = False
        except BaseException as error:
            failure = error
            if isinstance(error, OSError):
                where = Location(str(error.filename or results))
                failure = EvalkitError(str(error.strerror or error).lower(), location=where)
            if is_kept:
                _say_where(failure, results)
            if failure is error:
                raise
            raise failure from None
        finally:
            if not (is_needed and _has_content(results)):
                shutil.rmtree(scratch, ignore_errors=True)

    def _evaluate(
        self, program: str, results: Path, arguments: Sequence[str], timeout: float | None
    ) -> None:
        env = {**self.env, "PROMPTFOO_FAILED_TEST_EXIT_CODE": str(_TESTS_FAILED)}
        with _input_arguments(self.evaluation, results.parent, self.folder) as inputs:
            # Printing its table alters Promptfoo's rows. The flag also ends the list of outputs.
            output = ["--output", str(results), "--no-table"]
            command = [program, "eval", *inputs, *output, *self.evaluation.arguments, *arguments]
            status = call(command, env, self.log, folder=self.folder, timeout=timeout)
        if status not in (0, _TESTS_FAILED):
            raise EvalkitError(f"promptfoo {ending(status)}")
        if not _has_content(results):
            raise EvalkitError("promptfoo wrote no results")
        if (sign := _sign_of_stopping(results)) and _version(program, env) >= _SIGNS_HOLD_FROM:
            raise EvalkitError(f"promptfoo {sign}")


def _find_program(env: Mapping[str, str]) -> str:
    if program := shutil.which("promptfoo", path=env.get("PATH")):
        return os.path.abspath(program)
    raise EvalkitError(
        "promptfoo is not on PATH",
        hint="Install it with `npm install --global promptfoo`, or add node_modules/.bin to PATH.",
    )


@contextmanager
def _input_arguments(evaluation: Evaluation, scratch: Path, folder: Path) -> Iterator[list[str]]:
    """The user's config is never copied or rewritten, so its relative paths keep working."""
    dataset, config = evaluation.dataset, evaluation.config
    if not dataset:
        yield ["--config", str(config)]
        return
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
    """Promptfoo's exit code is the same whether or not it got to the end."""
    are_drafts = True
    with results.open("rb") as rows:
        for row in rows:
            are_drafts = are_drafts and bool(re.search(rb'"promptId": ?""', row))
            with suppress(ValueError, LookupError, TypeError):  # the reader reports a bad row
                status = (
                    b'"http"' in row and json.loads(row)["response"]["metadata"]["http"]["status"]
                )
                if status in _FATAL_HTTP_STATUSES:
                    return f"gave up when a provider answered HTTP {status}"
    return "was stopped before it finished" if are_drafts else None


def _version(program: str, env: Mapping[str, str]) -> tuple[int, ...]:
    said = subprocess.run([program, "--version"], env=env, capture_output=True).stdout
    found = re.search(rb"^(\d+)\.(\d+)\.\d+\s*$", said, re.MULTILINE)
    return tuple(map(int, found.groups())) if found else ()


def _has_content(results: Path) -> bool:
    return results.is_file() and results.stat().st_size > 0


def _say_where(error: BaseException, results: Path) -> None:
    if not _has_content(results):
        return
    kept = f"Promptfoo's results are kept in {results.absolute()}"
    if isinstance(error, EvalkitError):
        error.hint = f"{error.hint}\n{kept}" if error.hint else kept
    else:
        error.add_note(kept)
