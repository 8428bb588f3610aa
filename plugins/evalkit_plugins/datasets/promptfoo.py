"""Runs the installed `promptfoo eval`, and checks what it wrote."""

import json
import re
import shutil
import subprocess
import tempfile
import threading
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import IO, Any

from evalkit import EvalkitError, InputError, Location
from evalkit_plugins.datasets.evaluation import Evaluation
from evalkit_plugins.datasets.export import default_prompt, promptfoo_tests
from evalkit_plugins.datasets.folders import CASES

_TESTS_FAILED = 100
_SECONDS_TO_STOP = 3
_FATAL_HTTP_STATUSES = (401, 403, 404, 501)
_SIGNS_HOLD_FROM = (0, 122)
"""In older versions, the rows of a finished eval may look like drafts."""
_KEEP_TRANSFORM = f"file://{Path(__file__).with_name('keep_transform.cjs')}:hook"


@contextmanager
def promptfoo_results(
    evaluation: Evaluation, env: Mapping[str, str], log: IO[Any] | None = None
) -> Iterator[Path]:
    """Run Promptfoo in the working folder, with all that it prints going to `log`.

    Gives its JSONL file, which is removed only if the block ends well. Otherwise results that
    may have cost money stay on disk, and the error's hint, or an interrupt's note, says where.
    """
    if evaluation.dataset and not evaluation.dataset.cases:
        where = Location(str(evaluation.dataset.folder / CASES))
        raise InputError("the dataset has no cases", location=where)
    program = _find_program(env)
    env = {**env, "PROMPTFOO_FAILED_TEST_EXIT_CODE": str(_TESTS_FAILED)}
    folder = Path(Path(tempfile.mkdtemp(prefix="evalkit-run-", dir=".")).name)
    results, is_needed = folder / "results.jsonl", True
    try:
        (folder / ".gitignore").write_text("*\n")  # Promptfoo's rows can hold a provider's keys
        with _input_arguments(evaluation, folder) as inputs:
            # Printing its table alters Promptfoo's rows. The flag also ends the list of outputs.
            output = ["--output", str(results.absolute()), "--no-table"]
            status = _call([program, "eval", *inputs, *output, *evaluation.arguments], env, log)
        if status not in (0, _TESTS_FAILED):
            how = f"was killed by signal {-status}" if status < 0 else f"exited with {status}"
            raise EvalkitError(f"promptfoo {how}")
        if not _has_content(results):
            raise EvalkitError("promptfoo wrote no results")
        if (sign := _sign_of_stopping(results)) and _version(program, env) >= _SIGNS_HOLD_FROM:
            raise EvalkitError(f"promptfoo {sign}")
        yield results
        is_needed = False
    except OSError as error:
        where = Location(str(error.filename or results))
        failure = EvalkitError(str(error.strerror or error).lower(), location=where)
        _say_where(failure, results)
        raise failure from None
    except BaseException as error:
        _say_where(error, results)
        raise
    finally:
        if not (is_needed and _has_content(results)):
            shutil.rmtree(folder, ignore_errors=True)


def _find_program(env: Mapping[str, str]) -> str:
    if program := shutil.which("promptfoo", path=env.get("PATH")):
        return program
    raise EvalkitError(
        "promptfoo is not on PATH",
        hint="Install it with `npm install --global promptfoo`, or add node_modules/.bin to PATH.",
    )


@contextmanager
def _input_arguments(evaluation: Evaluation, folder: Path) -> Iterator[list[str]]:
    """The user's config is never copied or rewritten, so its relative paths keep working."""
    dataset, config = evaluation.dataset, evaluation.config
    if not dataset:
        yield ["--config", str(config)]
        return
    tests, tests_file = promptfoo_tests(dataset), folder.absolute() / "tests.json"
    tests_file.write_text(json.dumps(tests))
    arguments = ["--tests", str(tests_file)]
    with ExitStack() as stack:
        if not config:
            # In the working folder, where a model such as file://provider.js is meant to be found.
            config = Path(f".{folder.name}.json")
            stack.callback(config.unlink, missing_ok=True)
            prompt = evaluation.prompt or default_prompt(dataset)
            config.write_text(json.dumps({"prompts": [prompt], "providers": evaluation.models}))
        elif any("options" in test for test in tests):
            arguments += ["--extension", _KEEP_TRANSFORM]
        yield ["--config", str(config), *arguments]


def _call(command: list[str], env: Mapping[str, str], log: IO[Any] | None) -> int:
    # Given a pipe whose reader has gone, Promptfoo would die. So we write its output to `log`.
    is_relayed = log is not None and hasattr(log, "buffer") and not (log.isatty() or log.seekable())
    output = subprocess.PIPE if is_relayed else log or subprocess.DEVNULL
    child = subprocess.Popen(command, env=env, stdout=output, stderr=subprocess.STDOUT)
    relay = threading.Thread(target=_relay, args=(child.stdout, log), daemon=True)
    try:
        relay.start()
        return child.wait()
    finally:
        # An interrupt may have reached this process alone, and Promptfoo must not go on spending.
        child.terminate()
        with suppress(subprocess.TimeoutExpired, KeyboardInterrupt):
            child.wait(_SECONDS_TO_STOP)
        child.kill()
        child.wait()
        relay.join(1)  # a process that Promptfoo left behind may keep the pipe open


def _relay(output: IO[bytes] | None, log: Any) -> None:
    for line in output or ():
        with suppress(OSError):
            log.buffer.write(line)
            log.flush()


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
