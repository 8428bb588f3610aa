"""A shell command as a harness, and running a process so that nothing outlives it."""

import json
import os
import signal
import subprocess
import tempfile
import threading
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO, Any

from attrs import frozen

from evalkit import EvalkitError, mask
from evalkit_plugins.analysis.comparison.confirmation.harness import RerunCase

DEFAULT_TIMEOUT = 1800.0
_SECONDS_TO_STOP = 3


@frozen
class ShellCommand:
    """Run in the working folder, with the environment `env`. What it prints goes to `log`."""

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
    # Given a pipe whose reader has gone, the process would die. So we write its output to `log`.
    is_relayed = log is not None and hasattr(log, "buffer") and not log.isatty()
    is_unattended = timeout is not None
    child = subprocess.Popen(
        command,
        shell=isinstance(command, str),
        env=env,
        cwd=folder,
        stdin=subprocess.DEVNULL if is_unattended else None,
        stdout=subprocess.PIPE if is_relayed else log or subprocess.DEVNULL,
        stderr=subprocess.STDOUT,
        start_new_session=is_unattended,
    )
    relay = threading.Thread(target=_relay, args=(child.stdout, log), daemon=True)
    try:
        relay.start()
        return child.wait(timeout)
    except subprocess.TimeoutExpired:
        raise EvalkitError(f"it timed out after {timeout:g} s (`rerun_timeout=...`)") from None
    finally:
        _stop(child, has_group=is_unattended and os.name == "posix")
        relay.join(1)  # a process that it left behind may keep the pipe open


def _stop(child: "subprocess.Popen[bytes]", *, has_group: bool) -> None:
    """An interrupt may have reached this process alone, and the child must not go on spending."""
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


def _relay(output: IO[bytes] | None, log: Any) -> None:
    if output is None:
        return
    with output:
        for line in output:
            with suppress(OSError, ValueError):
                log.buffer.write(mask(line.decode(errors="replace")).encode())
                log.flush()
