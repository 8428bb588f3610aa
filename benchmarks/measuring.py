"""Whole-process wall time and memory."""

import shutil
import statistics
import subprocess
import tempfile
import time
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil


@contextmanager
def _workdir(store):
    """An empty folder, or one with a copy of `store`."""
    with tempfile.TemporaryDirectory() as folder:
        if store:
            shutil.copy(store, Path(folder, "evalkit.duckdb"))
        yield folder


def seconds(commands, rounds, store=None):
    """The median time of each command. They take turns, so that noise hits all alike."""
    times = [[] for _ in commands]
    for _ in range(rounds):
        for command, taken in zip(commands, times, strict=True):
            with _workdir(store) as folder:
                start = time.perf_counter()
                done = subprocess.run(command, cwd=folder, capture_output=True, text=True)
                taken.append(time.perf_counter() - start)
            if done.returncode not in (0, 3):
                raise SystemExit(f"{command} failed: {done.stderr}")
    return [statistics.median(taken) for taken in times]


def peak_megabytes(command):
    """The most that a command and its children hold at once, pages of mapped files aside."""
    peak = 0
    with _workdir(None) as folder:
        process = psutil.Popen(command, cwd=folder, stdout=subprocess.DEVNULL)
        while process.poll() is None:
            with suppress(psutil.Error):
                family = [p.memory_info() for p in (process, *process.children(recursive=True))]
                peak = max(peak, sum(held.rss - getattr(held, "shared", 0) for held in family))
            time.sleep(0.01)
    if process.returncode:
        raise SystemExit(f"{command} failed")
    return peak / 1e6
