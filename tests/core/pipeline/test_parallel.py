import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import psutil
import pytest

import evalkit
from support import EVALKIT, plugins_with, promptfoo_row, tables, write_lines

ROWS = 3000


@pytest.fixture(scope="module")
def large(tmp_path_factory):
    """Several spans, with a var that differs between the columns of a test."""
    rows = (
        promptfoo_row(n // 3, n % 3, passed=n % 7 > 0, id=str(n), vars={"n": n // 3, "nonce": n})
        | {"response": {"output": "x" * 4000}}
        for n in range(ROWS)
    )
    return write_lines(tmp_path_factory.mktemp("large") / "large.jsonl", rows)


def test_results_are_the_same_for_any_jobs(large):
    run, *alone = tables(large)
    assert (run.results, run.cases) == (ROWS, ROWS // 3)
    assert list(tables(large, jobs=3)[1:]) == alone


def test_an_array_gives_what_its_lines_give(large):
    Path("array.json").write_bytes(
        b'{"results": [%b]}' % b",".join(large.read_bytes().splitlines())
    )
    assert tables("array.json", jobs=2)[1:] == tables(large)[1:]


@pytest.mark.parametrize("jobs", [1, 3])
def test_the_first_error_is_the_same_for_any_jobs(large, jobs):
    lines = large.read_bytes().splitlines()
    lines[1499] = lines[2899] = b"{"
    Path("bad.jsonl").write_bytes(b"\n".join(lines))
    with pytest.raises(evalkit.InputError, match=r"bad\.jsonl:1500:"):
        tables("bad.jsonl", jobs=jobs)
    assert tables("bad.jsonl", jobs=jobs, skip_invalid=True)[0].results == ROWS - 2


def test_many_small_files_land_in_order():
    Path("runs").mkdir()
    for number in range(100):
        write_lines(f"runs/{number:03}.jsonl", [promptfoo_row(0, id=str(number))])
    Path("runs/050.jsonl").write_text("{")
    report = evalkit.ingest("runs", "evalkit.duckdb", jobs=2, keep_going=True)
    assert [item.run.suite for item in report.runs] == [f"{n:03}" for n in range(100) if n != 50]
    assert [str(error.location) for error in report.errors] == ["runs/050.jsonl:1:1"]


def test_an_unchanged_large_file_is_not_read_again(large):
    class Counting:
        reads = 0

        @evalkit.hookimpl
        def evalkit_readers(self):
            yield evalkit.Reader("counting", self.claim, lambda source: [])

        def claim(self, source):
            self.reads += 1

    plugins, counting = evalkit.Plugins(), Counting()
    plugins.register(counting)
    reports = [evalkit.ingest(large, "evalkit.duckdb", plugins=plugins) for _ in range(2)]
    assert ([report.runs[0].status for report in reports], counting.reads) == (
        ["added", "exists"],
        1,
    )


def test_the_spawn_start_method(large):
    script = f"""
import multiprocessing, evalkit
if __name__ == "__main__":
    multiprocessing.set_start_method("spawn")
    workers = set()
    watch = lambda *_: workers.update(multiprocessing.active_children())
    report = evalkit.ingest({str(large)!r}, "evalkit.duckdb", jobs=2, progress=watch)
    print(report.runs[0].run.results, len(workers))
"""
    Path("script.py").write_text(script)
    assert subprocess.check_output([sys.executable, "script.py"]).split() == [b"3000", b"2"]


def test_the_library_starts_no_process_unasked(large):
    children = set()
    before = set(psutil.Process().children())
    evalkit.ingest(
        large, "s.duckdb", progress=lambda *_: children.update(psutil.Process().children())
    )
    assert children <= before


SLOW_READER = """
import time, pathlib, evalkit

def convert(row):
    pathlib.Path("started").touch()
    time.sleep(0.002)
    return evalkit.Result(evalkit.Case(row["id"]), passed=True)

@evalkit.hookimpl
def evalkit_readers():
    yield evalkit.line_reader("slow", convert, fields=["id"])
"""


@pytest.fixture
def reading(large, tmp_path):
    """An ingest whose two workers are in the middle of a file."""
    Path("slow.py").write_text(SLOW_READER)
    Path("slow-1.dist-info").mkdir()
    Path("slow-1.dist-info/METADATA").write_text("Name: slow\nVersion: 1\n")
    Path("slow-1.dist-info/entry_points.txt").write_text("[evalkit]\nslow = slow\n")
    Path("scratch").mkdir()
    process = psutil.Popen(
        [EVALKIT, "ingest", large, "--format", "slow", "--jobs", "2"],
        env=os.environ | {"PYTHONPATH": str(tmp_path), "TMPDIR": str(tmp_path / "scratch")},
        stderr=subprocess.PIPE,
        text=True,
        start_new_session=True,
    )
    while not Path("started").exists():
        assert process.poll() is None, process.stderr.read()
        time.sleep(0.01)
    return process, process.children(recursive=True)


@pytest.mark.parametrize(
    ("stop", "says"),
    [
        (lambda process, _: os.killpg(process.pid, signal.SIGINT), "Aborted"),
        (lambda process, _: process.terminate(), "Aborted"),
        (lambda _, workers: workers[-1].kill(), "a worker process died"),
        (lambda process, _: process.kill(), ""),
    ],
    ids=["ctrl-c", "sigterm", "dead worker", "dead parent"],
)
def test_stopping_leaves_no_process_and_no_half_run(reading, stop, says):
    process, workers = reading
    assert len(workers) >= 2
    stop(process, workers)
    _, stderr = process.communicate(timeout=60)
    assert process.returncode != 0
    assert says in stderr
    assert "Traceback" not in stderr
    _, alive = psutil.wait_procs(workers, timeout=2)
    assert all(worker.status() == psutil.STATUS_ZOMBIE for worker in alive)
    assert not Path("evalkit.duckdb").exists()
    assert os.listdir("scratch") == []


def _with_a_notice(rows):
    cases = [evalkit.Case(row["id"]) for row in rows]
    return {"case": cases, "notices": [evalkit.Notice("seen", "some rows were seen")]}


def test_a_notice_about_each_span_is_one_warning(large):
    reader = evalkit.Reader(
        "acme",
        lambda _: None,
        lambda source: [evalkit.Columns(source.rows().spans(), _with_a_notice)],
    )
    options, plugins = evalkit.Options(format="acme"), plugins_with(reader)
    with evalkit.load(large, options, plugins=plugins, jobs=2) as [loaded]:
        assert [warning.code for warning in loaded.run.warnings] == ["seen"]
