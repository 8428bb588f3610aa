"""Crashes, crowds and upgrades, with real processes and real files."""

import os
import random
import resource
import shutil
import sqlite3
import subprocess
import sys
import time
from contextlib import closing
from pathlib import Path

import duckdb
import pytest

import evalkit
from evalkit_plugins.analysis import open_workspace, query, summarize
from evalkit_plugins.analysis.comparison import compare, open_comparison
from support import BASIC, EVALKIT, FIXTURES, PROMPTFOO, promptfoo_row, write_lines

STORE = Path("evalkit.duckdb")
KILLS = int(os.environ.get("KILLS", "2"))
"""For each kind of write. Raise it for a thorough run."""


@pytest.fixture(scope="module")
def sizeable(tmp_path_factory):
    rng = random.Random(0)
    rows = (promptfoo_row(n, response={"output": rng.randbytes(1000).hex()}) for n in range(6000))
    return write_lines(tmp_path_factory.mktemp("runs") / "sizeable.jsonl", rows)


def unpack_format_1(folder="."):
    shutil.unpack_archive(FIXTURES / "format-1" / "store.tar.gz", folder, filter="data")


def whole_runs():
    """The size of each run, after checking that every table holds just the stored runs, whole."""
    with open_workspace(store=evalkit.open_store(STORE)) as workspace:
        for table, size in [
            ("results", lambda run: run.results),
            ("cases", lambda run: run.cases),
            ("systems", lambda run: len(run.systems)),
        ]:
            counts = query(workspace, f"select run_id, count(*) from {table} group by 1")[1]
            assert dict(counts) == {run.id: size(run) for run in workspace.runs}
        return sorted(run.results for run in workspace.runs)


def after_first_touch(command):
    """Start a command, and return once it holds the store, which is where a kill can hurt."""
    process = subprocess.Popen(command, stdout=subprocess.DEVNULL)
    descriptors = Path(f"/proc/{process.pid}/fd")
    while process.poll() is None:
        try:
            if any(STORE.name in os.readlink(link) for link in descriptors.iterdir()):
                break
        except OSError:
            pass
        time.sleep(0.001)
    return process


@pytest.mark.skipif(sys.platform != "linux", reason="watches the process through /proc")
@pytest.mark.parametrize("write", ["first ingest", "ingest", "replace", "delete", "migration"])
def test_a_kill_at_any_moment_loses_nothing(write, sizeable, monkeypatch, tmp_path):
    monkeypatch.setenv("TMPDIR", str(tmp_path))
    ingest = [EVALKIT, "ingest", sizeable, "--jobs", "1"]
    earlier, command, after = {
        "first ingest": ([], ingest, [6000]),
        "ingest": ([BASIC], ingest, [12, 6000]),
        "replace": ([BASIC, sizeable], [*ingest, "--replace", "--ignore-var", "x"], [12, 6000]),
        "delete": ([sizeable, BASIC], [EVALKIT, "delete", "latest"], [6000]),
        "migration": ([], ingest, [14, 14, 6000]),
    }[write]
    for path in earlier:
        evalkit.ingest(path, STORE)
    if write == "migration":
        unpack_format_1()
    before, pristine = whole_runs(), STORE.read_bytes() if STORE.exists() else None

    def restore():
        for leftover in Path().glob("*evalkit.duckdb*"):
            leftover.unlink()
        if pristine:
            STORE.write_bytes(pristine)

    process, start = after_first_touch(command), time.monotonic()
    assert process.wait() == 0
    duration, rng = time.monotonic() - start, random.Random(write)
    for _ in range(KILLS):
        restore()
        process = after_first_touch(command)
        time.sleep(rng.uniform(0, duration))
        process.kill()
        process.wait()
        found = whole_runs()
        assert found in (before, after)
        if write != "delete" or found == before:
            subprocess.run(command, check=True, capture_output=True)
        assert whole_runs() == after
        assert list(Path().glob("*.draft*")) == []


@pytest.mark.parametrize(
    ("room", "says"), [(100_000, "temporary files"), (6_000_000, "disk is full")]
)
def test_a_full_disk(sizeable, room, says):
    evalkit.ingest(BASIC, STORE)

    def limit_files():
        resource.setrlimit(resource.RLIMIT_FSIZE, (room, room))

    done = subprocess.run(
        [EVALKIT, "ingest", sizeable], capture_output=True, text=True, preexec_fn=limit_files
    )
    assert (done.returncode, done.stdout, done.stderr.count("error:")) == (1, "", 1)
    assert says in done.stderr
    assert whole_runs() == [12]
    evalkit.ingest(sizeable, STORE)
    assert whole_runs() == [12, 6000]


def test_eight_ingests_at_once_all_land_and_twins_make_one_run():
    paths = [write_lines(f"{n}.jsonl", [promptfoo_row(t) for t in range(n)]) for n in range(1, 9)]
    crowd = [
        subprocess.Popen([EVALKIT, "ingest", p], stdout=subprocess.PIPE) for p in [*paths, paths[0]]
    ]
    said = [process.communicate()[0] for process in crowd]
    assert [process.returncode for process in crowd] == [0] * 9
    assert sum(text.startswith(b"Added") for text in said) == 8
    assert whole_runs() == list(range(1, 9))


def test_a_held_store_makes_us_wait_and_then_names_the_holder(cli):
    evalkit.ingest(BASIC, STORE)
    other = PROMPTFOO / "cached-0.126.0.jsonl"
    with duckdb.connect(STORE, read_only=True):
        assert f"(PID {os.getpid()})" in cli.error(
            "ingest", other, env={"EVALKIT_STORE_WAIT": "0.2"}
        )
        assert len(cli.json("history")["runs"]) == 1
        waiting = subprocess.Popen(
            [EVALKIT, "ingest", other], stderr=subprocess.PIPE, stdout=subprocess.DEVNULL
        )
        assert waiting.stderr.readline().startswith(b"Waiting for")
    waiting.communicate()
    assert whole_runs() == [4, 12]


def test_reading_needs_no_right_to_write_even_in_format_1():
    unpack_format_1("shelf")
    Path("shelf/evalkit.duckdb").chmod(0o444)
    Path("shelf").chmod(0o555)
    as_user = ["setpriv", "--bounding-set=-dac_override"] if os.geteuid() == 0 else []

    def run(*arguments):
        command = [*as_user, EVALKIT, *arguments]
        return subprocess.run(command, cwd="shelf", capture_output=True, text=True)

    for arguments in (["history"], ["show"], ["export", "latest"], ["compare", BASIC, "latest"]):
        assert run(*arguments).returncode == 0
    refused = run("delete", "latest")
    assert (refused.returncode, "Permission denied" in refused.stderr) == (1, True)
    assert os.listdir("shelf") == ["evalkit.duckdb"]


def from_the_future():
    evalkit.ingest(BASIC, STORE)
    with duckdb.connect(STORE) as connection:
        connection.execute("insert into evalkit_migrations values (999, 'later', now())")


def of_another_program():
    with duckdb.connect(STORE) as connection:
        connection.execute(
            "pragma disable_checkpoint_on_shutdown; create table runs as select 1 as lap"
        )


def of_sqlite():
    with closing(sqlite3.connect(STORE)) as connection:
        connection.execute("create table runs (lap)")


def cut_short():
    evalkit.ingest(BASIC, STORE)
    os.truncate(STORE, STORE.stat().st_size // 2)


def overwritten():
    evalkit.ingest(BASIC, STORE)
    content = STORE.read_bytes()
    STORE.write_bytes(content[:12288] + bytes(byte ^ 1 for byte in content[12288:]))


def restored_beside_a_log():
    evalkit.ingest(BASIC, STORE)
    evalkit.ingest(BASIC, "backup.duckdb")
    with duckdb.connect(STORE) as connection:
        connection.execute("pragma disable_checkpoint_on_shutdown; create table mine (n int)")
    os.replace("backup.duckdb", STORE)


@pytest.mark.parametrize(
    ("make", "says"),
    [
        (from_the_future, "newer evalkit"),
        (of_another_program, "another program's"),
        (of_sqlite, "not a DuckDB file"),
        (cut_short, "damaged"),
        (overwritten, "damaged"),
        (restored_beside_a_log, "belongs to another file"),
    ],
)
def test_a_store_that_is_not_ours_to_write_is_refused_and_untouched(make, says):
    make()
    before = {path: path.read_bytes() for path in Path().iterdir()}
    for use in (whole_runs, lambda: evalkit.ingest(PROMPTFOO / "cached-0.126.0.jsonl", STORE)):
        with pytest.raises(evalkit.StoreError, match=says) as caught:
            use()
        assert "delete" not in str(caught.value).lower()
    assert {path: path.read_bytes() for path in Path().iterdir()} == before


@pytest.mark.parametrize(
    "name", ['it\'s "odd" [a]*?.db', "md:notes", ":memory:", "new/[fol]der*/s.db"]
)
def test_any_name_is_just_a_file(name):
    evalkit.ingest(BASIC, Path(name))
    assert (Path(name).is_file(), len(evalkit.open_store(Path(name)).runs())) == (True, 1)


@pytest.mark.parametrize("name", ["why?/s.db", "a\\b.db"])
def test_a_path_that_duckdb_would_misread_is_refused(name):
    with pytest.raises(evalkit.StoreError, match="another place"):
        evalkit.ingest(BASIC, name)
    assert os.listdir() == []


@pytest.mark.parametrize("kind", ["", "parquet:"])
def test_a_link_that_leads_to_itself_is_refused(kind):
    os.symlink("loop", "loop")
    with pytest.raises(evalkit.StoreError, match="loop"):
        evalkit.ingest(BASIC, f"{kind}loop")


def test_a_parquet_store_that_is_named_without_its_kind_gets_a_hint():
    evalkit.ingest(BASIC, "parquet:shared")
    with pytest.raises(evalkit.StoreError, match="write parquet:shared"):
        evalkit.open_store("shared")


def test_an_empty_file_becomes_a_store():
    STORE.touch()
    assert whole_runs() == []
    evalkit.ingest(BASIC, STORE)
    assert whole_runs() == [12]


def test_format_1_still_opens_whole():
    unpack_format_1()
    store = evalkit.open_store(STORE)
    assert whole_runs() == [14, 14]
    with open_workspace(["latest"], store) as workspace:
        assert [s.metrics["has"] for s in summarize(workspace)[0].systems] == [0.5, 1]
    for base in ("latest~1", FIXTURES / "format-1" / "baseline.json"):
        with open_comparison(base, "latest", store) as opened:
            assert [cell.case for cell in compare(*opened).having("broke")] == [
                "pear case",
                "plum case",
            ]
    again = evalkit.ingest(PROMPTFOO / "regression-b-0.126.0.json", store)
    assert again.runs[0].status == "exists"


def test_an_error_of_the_source_is_not_blamed_on_the_target(monkeypatch):
    evalkit.ingest(BASIC, "parquet:shared")
    source = evalkit.open_store("parquet:shared")
    scan = type(source).scan

    def failing(self, table, *arguments):
        yield from scan(self, table, *arguments)
        if table == "results":
            raise evalkit.StoreError("the line went dead")

    monkeypatch.setattr(type(source), "scan", failing)
    with pytest.raises(evalkit.StoreError, match=r"^the line went dead$"):
        evalkit.copy(source, "local.duckdb")
    assert not evalkit.open_store("local.duckdb").runs()
