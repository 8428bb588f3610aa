"""Rivals, deaths and damage, without a lock."""

import json
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta
from pathlib import Path

import pytest
from attrs import evolve

import evalkit
from evalkit import Options, RunData, StoreError, open_store, rows_of
from evalkit_plugins.analysis import open_workspace, summarize
from support import BASIC, PROMPTFOO, data_files

RICHER = PROMPTFOO / "basic-0.126.0.json"


def overtaken(location, rival):
    """A store whose next manifest is created just after `rival` has had its turn."""
    store = open_store(location)
    create, turns = store._backend.create, [rival]

    def create_late(name, content):
        if name.startswith("manifests/") and turns:
            turns.pop()()
        return create(name, content)

    store._backend.create = create_late
    return store


def the_run(location):
    """The store's one run, which must be whole and have no files to spare."""
    store = open_store(location)
    [run] = store.runs()
    assert len(list(rows_of(store.scan("results")))) == run.results
    assert len(data_files(store)) == 2
    return run


def test_the_loser_of_a_race_is_told_so_and_its_facts_are_kept(location):
    store = overtaken(location, lambda: evalkit.ingest(BASIC, location))
    assert [item.status for item in evalkit.ingest(RICHER, store).runs] == ["exists"]
    assert len(the_run(location).sources) == 2


def test_the_loser_of_a_race_hears_of_other_options(location):
    store = overtaken(location, lambda: evalkit.ingest(BASIC, location, Options(suite="first")))
    with pytest.raises(evalkit.InputError, match="other options"):
        evalkit.ingest(BASIC, store, Options(suite="second"))
    assert the_run(location).suite == "first"


def test_of_two_replacements_the_later_stands(location):
    def replace(store, suite):
        evalkit.ingest(BASIC, store, Options(suite=suite), replace=True)

    evalkit.ingest(BASIC, location)
    replace(overtaken(location, lambda: replace(location, "earlier")), "later")
    assert the_run(location).suite == "later"


def test_filling_in_undoes_neither_a_replacement_nor_a_deletion(location):
    evalkit.ingest(BASIC, location)
    evalkit.ingest(
        RICHER,
        overtaken(
            location, lambda: evalkit.ingest(BASIC, location, Options(suite="new"), replace=True)
        ),
    )
    run = the_run(location)
    assert run.suite == "new"
    store = overtaken(location, lambda: open_store(location).delete(run.id))
    store.amend(evolve(run, producer_id="late"))
    assert store.runs() == data_files(store) == []


def test_rivals_that_fill_in_different_facts_keep_both():
    [item] = evalkit.ingest(BASIC, "parquet:store").runs
    rival = evolve(item.run, producer_version="9")
    store = overtaken("parquet:store", lambda: open_store("parquet:store").amend(rival))
    store.amend(evolve(item.run, producer_id="eval-1"))
    run = the_run("parquet:store")
    assert (run.producer_id, run.producer_version, len(run.sources)) == ("eval-1", "9", 1)


def test_a_request_that_is_sent_twice_keeps_its_files(location):
    store = open_store(location)
    create = store._backend.create
    store._backend.create = lambda *file: create(*file) and create(*file)
    assert evalkit.ingest(BASIC, store, replace=True).runs[0].status == "added"
    the_run(location)


def test_a_deleted_run_leaves_none_of_its_content_and_can_come_back(location):
    store = open_store(location)
    evalkit.ingest([BASIC, RICHER], store)
    run = the_run(location)
    store.delete(run.id)
    assert data_files(store) == []
    left = [
        json.loads(store._backend.read(name)) for name in sorted(store._backend.names("manifests"))
    ]
    assert left == [{"superseded": True}, {"superseded": True}, {"deleted": run.source_key}]
    assert store.deleted() == {run.id, run.source_key}
    assert evalkit.ingest(BASIC, store).runs[0].run.id == run.id
    assert not store.deleted()
    the_run(location)


def test_a_crowd_of_writers_leaves_one_whole_run():
    def act(n):
        store = open_store("parquet:store")
        if n % 4 == 3:
            store.delete(data.run.id)
        store.add([data], replacing=[data.run.id] if n % 2 else [])

    with evalkit.load(BASIC) as [data], ThreadPoolExecutor(8) as threads:
        list(threads.map(act, range(32)))
    the_run("parquet:store")


DIES = """
import os, signal, sys, evalkit
store, step = evalkit.open_store(sys.argv[1]), sys.argv[2]
real = getattr(store._backend, step)
def die(name, *rest):
    if "/" in name:
        os.kill(os.getpid(), signal.SIGKILL)
    return real(name, *rest)
setattr(store._backend, step, die)
evalkit.ingest(sys.argv[3], store, evalkit.Options(suite="killed"), replace=True)
"""


def kill_a_writer(location, before):
    done = subprocess.run([sys.executable, "-c", DIES, location, before, BASIC])
    assert done.returncode == -signal.SIGKILL


def test_a_killed_writer_leaves_nothing_visible_and_the_next_tidies_up(location):
    kill_a_writer(location, before="create")
    store = open_store(location)
    assert len(data_files(store)) == 2
    assert store.runs() == list(store.scan("results")) == []
    evalkit.ingest(BASIC, location)
    the_run(location)


def test_a_killed_replacement_leaves_the_old_run_or_the_new():
    evalkit.ingest(BASIC, "parquet:store", Options(suite="old"))
    for step, suite in (("create", "old"), ("remove", "killed")):
        kill_a_writer("parquet:store", before=step)
        with open_workspace(store=open_store("parquet:store")) as workspace:
            [summary] = summarize(workspace)
        assert summary.run.suite == suite
        assert sum(system.results for system in summary.systems) == summary.run.results


def test_the_next_deletion_finishes_one_that_was_cut_short():
    store = open_store("parquet:store")
    [item] = evalkit.ingest(BASIC, store).runs
    store._backend.create(f"manifests/{item.run.id}/00000002.json", b"{}")
    store.delete_many([])
    assert data_files(store) == []
    assert store._backend.read(f"manifests/{item.run.id}/00000001.json") == b'{"superseded":true}'


def test_a_reader_never_mixes_a_run_with_its_replacement():
    store = open_store("parquet:store")
    [item] = evalkit.ingest(BASIC, store).runs
    older = evolve(item.run, ingested_at=item.run.ingested_at - timedelta(1))
    with pytest.raises(StoreError, match="just been replaced"), open_workspace([older], store):
        pass


def test_a_write_that_finds_no_room_says_so_and_leaves_nothing():
    limit = "import resource as r; r.setrlimit(r.RLIMIT_FSIZE, (5000, 5000))"
    code = f"""
import evalkit
with evalkit.load({str(BASIC)!r}) as runs:
    {limit}
    evalkit.open_store("parquet:store").add(runs)
"""
    stderr = subprocess.run([sys.executable, "-Bc", code], capture_output=True, text=True).stderr
    assert "cannot write the store: File too large" in stderr
    assert "panic" not in stderr
    assert list(Path("store").rglob("*.parquet")) == []


def test_an_interrupt_stays_an_interrupt():
    class Interrupted(RunData):
        def batches(self, table):
            raise KeyboardInterrupt

    data = Interrupted()
    data.run = evalkit.ingest(BASIC, "parquet:other").runs[0].run
    with pytest.raises(KeyboardInterrupt):
        open_store("parquet:store").add([data])


def test_a_newer_format_is_refused_and_left_untouched(location):
    store = open_store(location)
    [item] = evalkit.ingest(BASIC, store).runs
    store._backend.overwrite("evalkit-store.json", b'{"format": 3, "more": true}')
    files = store._backend.names("manifests")
    for act in (
        store.runs,
        lambda: store.add([store.data(item.run)], [item.run.id]),
        lambda: store.amend(item.run),
        lambda: store.delete(item.run.id),
    ):
        with pytest.raises(StoreError, match="format 3, from a newer evalkit"):
            act()
    assert store._backend.names("manifests") == files


@pytest.mark.parametrize(
    "damage",
    [lambda text: text[:99], lambda text: text.replace('"manifests/', '"../')],
    ids=["cut", "astray"],
)
def test_a_damaged_manifest_is_named(damage):
    evalkit.ingest(BASIC, "parquet:store")
    [manifest] = Path("store/manifests").glob("*/*.json")
    manifest.write_text(damage(manifest.read_text()))
    with pytest.raises(StoreError, match=f"{manifest}: the file is damaged"):
        open_store("parquet:store").runs()


@pytest.mark.parametrize("lost", [".json", ""], ids=["manifest", "folder"])
def test_a_lost_manifest_is_named_until_the_run_is_given_up(location, lost):
    store = open_store(location)
    [item] = evalkit.ingest(BASIC, store).runs
    for name in store._backend.names("manifests"):
        if name.endswith(lost):
            store._backend.remove(name)
    for read in (store.runs, lambda: store.find([item.run.id])):
        with pytest.raises(StoreError, match=f"{item.run.id}/00000001.json: the file is missing"):
            read()
    store._backend.remove(f"ids/{item.run.id}")
    assert evalkit.ingest(BASIC, store).runs[0].status == "added"
    the_run(location)


def test_a_damaged_table_is_named_and_can_be_replaced(cli):
    evalkit.ingest(BASIC, "parquet:store")
    [file] = Path("store/manifests").glob("*/*results.parquet")
    file.write_bytes(file.read_bytes()[:-20])
    assert file.name in cli.error("show", "--store", "parquet:store")
    with pytest.raises(StoreError, match=f"{file}: the file is damaged"):
        evalkit.copy("parquet:store", "parquet:other")
    evalkit.ingest(BASIC, "parquet:store", replace=True)
    the_run("parquet:store")


@pytest.mark.parametrize("where", ["parquet:", "parquet:gs://bucket", f"parquet:{BASIC}"])
def test_what_is_no_folder_is_refused(where):
    with pytest.raises(StoreError, match="folder"):
        open_store(where)
