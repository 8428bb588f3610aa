"""What `delete`, `prune` and a replacement remove, and what they leave."""

import os
import pty
import random
import resource
import subprocess
from datetime import UTC, datetime, timedelta
from pathlib import Path

import duckdb
import pytest
from attrs import evolve

import evalkit
from evalkit import Options, StoreError, open_store
from evalkit_plugins import prune
from evalkit_plugins.analysis import open_workspace
from evalkit_plugins.stores.duckdb import file as duckdb_file
from support import EVALKIT, readable_bytes, write_lines

STORE = Path("evalkit.duckdb")


def add(name, store=STORE, *, rows=2, suite="s", replace=False):
    noise = random.Random(name)
    results = [
        {"id": f"c{n}", "passed": True, "output": f"private-{name}-{noise.randbytes(500).hex()}"}
        for n in range(rows)
    ]
    source = write_lines(f"{name}.jsonl", results)
    return evalkit.ingest(source, store, Options(suite=suite), replace=replace).runs[0].run


def holders(text):
    files = [path for path in Path().rglob("*") if path.is_file() and path.suffix != ".jsonl"]
    return [path.name for path in files if text.encode() in readable_bytes(path)]


def ids(store=STORE):
    return [run.id for run in open_store(store).runs()]


def test_deleted_runs_leave_no_trace_and_free_their_space(cli):
    kept, large, small = add("kept"), add("large", rows=3000), add("small")
    size = STORE.stat().st_size
    assert holders("private-large") == [STORE.name]
    assert "no such" in cli.error("delete", large.id, "ffffffff")
    assert "at least 4 characters" in cli.error("delete", large.id[0])
    said = cli("delete", "latest", "latest~1", large.id[:8]).stdout.splitlines()
    assert [line.split()[2] for line in said] == [small.id, large.id]
    assert ids() == [kept.id]
    assert holders("private-large") == holders("private-small") == holders(large.id) == []
    assert STORE.stat().st_size < size - 1_250_000


def test_deleting_a_small_run_does_not_make_a_large_one_take_more_room():
    noise = random.Random(0)
    scores = (
        {f"m{m}_score": noise.randrange(1000) / 1000 for m in range(40)} for _ in range(12_000)
    )
    evalkit.ingest([{"id": n, "passed": True} | row for n, row in enumerate(scores)], STORE)
    small, size = add("small"), STORE.stat().st_size
    open_store(STORE).delete(small.id)
    assert STORE.stat().st_size < size


def test_a_replaced_run_leaves_no_trace_and_a_failed_replacement_changes_nothing():
    leaky, store = add("leaky"), open_store(STORE)
    with evalkit.load(write_lines("clean.jsonl", [{"id": "a", "passed": True}])) as [clean]:
        other = open_store("parquet:other")
        with pytest.raises(StoreError, match="has 0 cases"):
            store.add([other.data(clean.run)], replacing=[leaky.id])
        assert (ids(), holders("private-leaky")) == ([leaky.id], [STORE.name])
        store.add([clean], replacing=[leaky.id])
    assert (ids(), holders("private-leaky")) == ([clean.run.id], [])


def test_a_deleted_run_leaves_no_trace_in_the_log_of_a_crashed_writer():
    kept, gone = add("kept"), add("gone")
    with duckdb.connect(STORE) as connection:
        connection.execute("pragma disable_checkpoint_on_shutdown")
        connection.execute("update results set reason = 'logged-' || run_id")
    assert holders(f"logged-{gone.id}") == [f"{STORE}.wal"]
    open_store(STORE).delete(gone.id)
    assert holders(f"logged-{gone.id}") == []
    with open_workspace(store=STORE) as workspace:
        assert workspace.rows("select distinct reason from results") == [(f"logged-{kept.id}",)]


def test_a_users_own_objects_survive():
    add("kept")
    gone = add("gone")
    with duckdb.connect(STORE) as connection:
        connection.execute(
            """
            create schema mine; create type mood as enum ('good', 'bad'); create sequence numbers;
            create table mine.z (id int primary key default nextval('numbers'), mood mood,
                                 twice int generated always as (id * 2));
            create table mine."a ""b" (parent int references mine.z (id));
            create table mine.results as select id as run_id from runs;
            insert into mine.z (mood) values ('bad'); insert into mine."a ""b" values (1);
            create view suites as select suite from runs; create macro plus(x) as x + 1;
            create index by_case on results (case_id);
            alter table runs add column note varchar default 'mine';
            """
        )
    open_store(STORE).delete(gone.id)
    with duckdb.connect(STORE) as connection:
        connection.execute("insert into mine.z (mood) values ('good')")
        for query, rows in {
            "from mine.z": [(1, "bad", 2), (2, "good", 4)],
            'select plus(parent) from mine."a ""b"': [(2,)],
            "select count(*) from mine.results": [(2,)],
            "from suites": [("s",)],
            "select note from runs": [("mine",)],
            "select index_name from duckdb_indexes()": [("by_case",)],
            "select tags['storage_version'] from duckdb_databases() where path is not null": [
                ("v1.4.0+",)
            ],
        }.items():
            assert connection.execute(query).fetchall() == rows


def test_a_link_stays_a_link_and_the_file_keeps_its_permissions():
    real = Path("elsewhere/real.duckdb")
    kept, gone = add("kept", real), add("gone", real)
    STORE.symlink_to(real)
    real.chmod(0o640)
    if os.geteuid() == 0:
        os.chown(real, 12, 34)
    before = real.stat()
    open_store(STORE).delete(gone.id)
    after = real.stat()
    assert (STORE.is_symlink(), ids(real)) == (True, [kept.id])
    assert (after.st_mode, after.st_uid, after.st_gid) == (0o100640, before.st_uid, before.st_gid)


def test_a_full_disk_removes_nothing_and_leaves_no_draft():
    add("large", rows=3000)
    before = [add("small").id, *ids()[1:]]

    def limit_files():
        resource.setrlimit(resource.RLIMIT_FSIZE, (1_500_000, 1_500_000))

    command = [EVALKIT, "delete", "latest"]
    done = subprocess.run(command, capture_output=True, text=True, preexec_fn=limit_files)
    assert (done.returncode, done.stdout, "disk is full" in done.stderr) == (1, "", True)
    assert (ids(), holders("private-large")) == (before, [STORE.name])


def test_a_writer_that_locks_a_file_which_was_just_swapped_out_tries_again(monkeypatch):
    add("old")
    newer = add("newer", "swapped-in.duckdb")
    attach = duckdb_file.StoreFile._attach_when_free

    def attach_then_swap(file, options):
        inode = attach(file, options)
        if file.is_writable and os.path.exists("swapped-in.duckdb"):
            os.replace("swapped-in.duckdb", STORE)
        return inode

    monkeypatch.setattr(duckdb_file.StoreFile, "_attach_when_free", attach_then_swap)
    assert [add("late").id, newer.id] == ids()


def test_writers_and_readers_that_wait_for_deletions_lose_nothing():
    doomed = [add(f"doomed{n}").id for n in range(2)]
    files = [write_lines(f"new{n}.jsonl", [{"id": n, "passed": True}]) for n in range(2)]
    commands = [*(["delete", id] for id in doomed), *(["ingest", f] for f in files), ["history"]]
    with open_store(STORE).exclusive([]):
        crowd = [
            subprocess.Popen([EVALKIT, *c], stdout=subprocess.DEVNULL, stderr=subprocess.PIPE)
            for c in commands
        ]
        assert all(process.stderr.readline().startswith(b"Waiting") for process in crowd)
    assert [(p.communicate()[1], p.returncode)[1] for p in crowd] == [0] * 5
    assert sorted(run.suite for run in open_store(STORE).runs()) == ["new0", "new1"]


def test_deleting_inside_a_workspace_is_refused_at_once():
    run, store = add("a"), open_store(STORE)
    with open_workspace(store=store), pytest.raises(StoreError, match="open for reading"):
        store.delete(run.id)


@pytest.mark.parametrize("location", [STORE, "parquet:shared"])
def test_prune_keeps_the_newest_of_each_suite(location):
    runs = {name: add(name, location, suite=name[0]) for name in ("a1", "b1", "a2", "a3", "b2")}
    assert prune(location, keep=1, confirm=lambda _: False) == []
    assert prune(location, keep=1, suite="b") == [runs["b1"]]
    assert prune(location, keep=1) == [runs["a2"], runs["a1"]]
    assert ids(location) == [runs["b2"].id, runs["a3"].id]


def test_prune_by_age():
    store, old, new = open_store(STORE), add("old"), add("new")
    store.amend(evolve(old, time=datetime.now(UTC) - timedelta(days=10)))
    assert prune(store, older_than=11) == prune(store, older_than=1e300) == []
    assert [run.id for run in prune(store, older_than=9.5)] == [old.id]
    assert ids() == [new.id]


@pytest.mark.parametrize(
    "limits", [{}, {"keep": 1, "older_than": 1}, {"keep": -1}, {"older_than": float("nan")}]
)
def test_prune_needs_one_sound_limit(limits):
    with pytest.raises(evalkit.EvalkitError, match=r"exactly one|0 or more"):
        prune(STORE, **limits)


def test_the_prune_command_lists_and_asks(cli):
    oldest, old, new = add("oldest"), add("old"), add("new")

    def run_prune(answer):
        keyboard, terminal = pty.openpty()
        os.write(keyboard, answer or b"")
        stdin = terminal if answer else subprocess.DEVNULL
        done = subprocess.run([EVALKIT, "prune", "--keep=2"], stdin=stdin, capture_output=True)
        os.close(keyboard)
        os.close(terminal)
        assert done.stdout.startswith(oldest.id.encode())
        return done.returncode, len(ids()), b"Deleted run" in done.stdout

    assert run_prune(None) == (1, 3, False)
    assert run_prune(b"\n") == (0, 3, False)
    assert run_prune(b"y\n") == (0, 2, True)
    assert cli.json("prune", "--keep", 1, "--yes") == {"deleted": [old.id]}
    assert ids() == [new.id]


def test_a_copy_that_runs_out_of_memory_is_tried_again_with_more(monkeypatch):
    monkeypatch.setattr("evalkit_plugins.stores.duckdb.rewrite._LIMITS", [(1, 2), (160, 1)])
    kept, gone = add("kept", rows=3000), add("gone")
    store = open_store(STORE)
    store.delete(gone.id)
    assert sum(batch.num_rows for batch in store.scan("results")) == kept.results
    assert holders("private-gone") == []


def test_prune_leaves_a_suite_a_complete_run():
    add("oldest")
    complete = add("complete")
    for name in "ab":
        rows = write_lines("r.jsonl", [{"id": name, "passed": True}])
        evalkit.ingest(rows, STORE, Options(suite="s", partial=True))
    assert len(prune(STORE, keep=1)) == 2
    assert ids()[1:] == [complete.id]
    prune(STORE, keep=0)
    assert not ids()
