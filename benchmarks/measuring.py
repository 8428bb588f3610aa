"""Whole-process wall time, memory, and size on disk."""

import shutil
import statistics
import subprocess
import tempfile
import time
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

import psutil

_FINISHED = (0, 3)
"""A gate that fails has done its work too."""


class Usage(NamedTuple):
    memory: float
    """The most megabytes that a command and its children held at once, mapped files aside."""
    written: float
    """The megabytes that it left in its working folder."""


@contextmanager
def _workdir(store):
    """An empty folder, or one with a copy of `store`."""
    with tempfile.TemporaryDirectory() as folder:
        if store:
            shutil.copy(store, Path(folder, "evalkit.duckdb"))
        yield Path(folder)


def seconds(commands, rounds, store=None):
    """The median time of each command. They take turns, so that noise hits all alike."""
    times = [[] for _ in commands]
    for _ in range(rounds):
        for command, taken in zip(commands, times, strict=True):
            with _workdir(store) as folder:
                start = time.perf_counter()
                done = subprocess.run(command, cwd=folder, capture_output=True, text=True)
                taken.append(time.perf_counter() - start)
            if done.returncode not in _FINISHED:
                raise SystemExit(f"{command} failed: {done.stderr}")
    return [statistics.median(taken) for taken in times]


def usage(command):
    """From a run of its own, since watching a process slows it down."""
    peak = 0
    with _workdir(None) as folder:
        silent = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
        process = psutil.Popen(command, cwd=folder, **silent)
        while process.poll() is None:
            with suppress(psutil.Error):
                family = [p.memory_info() for p in (process, *process.children(recursive=True))]
                peak = max(peak, sum(held.rss - getattr(held, "shared", 0) for held in family))
            time.sleep(0.01)
        if process.returncode not in _FINISHED:
            raise SystemExit(f"{command} failed")
        return Usage(peak / 1e6, megabytes(folder))


def megabytes(path):
    """What a file or a folder takes on disk, where each file rounds up to whole blocks."""
    return sum(part.stat().st_blocks for part in (path, *path.rglob("*"))) * 512 / 1e6
