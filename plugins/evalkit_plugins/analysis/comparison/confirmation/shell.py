"""A shell command as a harness, and running a process so that nothing outlives it."""

import json
import os
import signal
import subprocess
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO, Any

from attrs import frozen

from evalkit import EvalkitError
from evalkit_plugins.analysis.comparison.confirmation.harness import RerunCase
from evalkit_plugins.analysis.comparison.confirmation.relay import masked_output

DEFAULT_TIMEOUT = 1800.0
_SECONDS_TO_STOP = 3


@frozen
class ShellCommand:
    """A harness that runs in the working folder with the environment `env`, and prints to `log`."""

    command: str
    env: Mapping[str, str]
    timeout: float = DEFAULT_TIMEOUT
    """In seconds, for each round."""
    log: IO[Any] | None = None

    @contextmanager
    def __call__(self, cases: list[RerunCase], trials: int) -> Iterator[Path]:
        with tempfile.TemporaryDirectory(prefix="evalkit-", ignore_cleanup_errors=True) as folder:
            listed, output = Path(folder, "cases.jsonl"), Path(folder, "output")
            listed.write_text("".join(json.dumps(case) + "\n" for case in cases))
            output.mkdir()
            started = int(listed.stat().st_mtime)  # by the clock that will date the results
            variables = {"CASES": listed, "TRIALS": trials, "OUTPUT": output}
            env = {**self.env, **{f"EVALKIT_{name}": str(v) for name, v in variables.items()}}
            if status := call(self.command, env, self.log, timeout=self.timeout):
                raise EvalkitError(f"the command {ending(status)}")
            if not any(output.iterdir()):
                raise EvalkitError("the command left nothing in $EVALKIT_OUTPUT")
            written = [path.stat().st_mtime for path in output.rglob("*") if path.is_file()]
            if max(written, default=started) < started:
                raise EvalkitError("the command left only old files, which are not fresh trials")
            yield output


def ending(status: int) -> str:
    return f"was killed by signal {-status}" if status < 0 else f"exited with {status}"


def call(
    command: str | Sequence[str],
    env: Mapping[str, str],
    log: IO[Any] | None,
    *,
    folder: Path | None = None,
    timeout: float | None = None,
) -> int:
    """The exit status of a shell command, or of a program with its arguments.

    With a `timeout` it runs unattended, in a process group of its own that ends with it.
    """
    is_unattended = timeout is not None
    with masked_output(log) as output:
        child = subprocess.Popen(
            command,
            shell=isinstance(command, str),
            env=env,
            cwd=folder,
            stdin=subprocess.DEVNULL if is_unattended else None,
            stdout=output,
            stderr=output,
            start_new_session=is_unattended,
        )
        try:
            return child.wait(timeout)
        except subprocess.TimeoutExpired:
            raise EvalkitError(f"it timed out after {timeout:g} s (`rerun_timeout=...`)") from None
        finally:
            _stop(child, has_group=is_unattended and os.name == "posix")


def _stop(child: "subprocess.Popen[bytes]", *, has_group: bool) -> None:
    """Terminate the child, then kill it. It may have missed an interrupt, and be spending money."""
    for is_forced in (False, True):
        if has_group:
            with suppress(ProcessLookupError, PermissionError):
                os.killpg(child.pid, signal.SIGKILL if is_forced else signal.SIGTERM)
        elif is_forced:
            child.kill()
        else:
            child.terminate()
        with suppress(subprocess.TimeoutExpired, KeyboardInterrupt):
            child.wait(_SECONDS_TO_STOP)
