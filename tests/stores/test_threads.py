"""One `Store` object, used by several threads at once."""

import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

import evalkit
from evalkit import open_store, rows_of
from evalkit_plugins.analysis import open_workspace
from support import BASIC, write_lines


@pytest.mark.parametrize("location", ["evalkit.duckdb", "parquet:shared"])
def test_reads_and_writes_at_once(location):
    store = open_store(location)

    def work(n):
        rows = [{"id": case, "passed": True} for case in range(n + 1)]
        [item] = evalkit.ingest(write_lines(f"{n}.jsonl", rows), store).runs
        assert item.run in store.runs()
        assert len(list(rows_of(store.scan("results", [item.run.id])))) == n + 1
        with open_workspace([item.run], store) as workspace:
            count = "select count(*) from results where run_id = ?"
            assert workspace.rows(count, [item.run.id]) == [(n + 1,)]
        if n % 4 == 0:
            store.delete(item.run.id)

    with ThreadPoolExecutor(4) as threads:
        list(threads.map(work, range(8)))
    assert sorted(run.results for run in store.runs()) == [2, 3, 4, 6, 7, 8]


def test_busy_readers_do_not_keep_a_writer_out():
    store, done = open_store("evalkit.duckdb"), threading.Event()
    evalkit.ingest(BASIC, store)

    def read():
        while not done.is_set():
            with store.snapshot():
                done.wait(0.2)

    with ThreadPoolExecutor(3) as threads:
        readers = [threads.submit(read) for _ in range(3)]
        try:
            evalkit.ingest(write_lines("new.jsonl", [{"id": "a", "passed": True}]), store)
        finally:
            done.set()
    assert [reader.result() for reader in readers] == [None] * 3
    assert len(store.runs()) == 2


@pytest.mark.skipif(sys.platform != "linux", reason="needs locks that belong to a descriptor")
def test_a_thread_that_finishes_reading_does_not_release_anothers_lock(cli):
    store = open_store("evalkit.duckdb")
    evalkit.ingest(BASIC, store)
    with open_workspace(store=store), ThreadPoolExecutor(1) as thread:
        assert len(thread.submit(store.runs).result()) == 1
        assert "held by" in cli.error("delete", "latest", env={"EVALKIT_STORE_WAIT": "0"})
