import io
import multiprocessing
import os
import pickle
import signal
import threading
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from pathlib import Path

import dask
import psutil
import pytest
from distributed import LocalCluster

import evalkit
from evalkit import InputError, Options, Plugins, Result, StoreError, open_store, rows_of
from evalkit_plugins.commands.cluster import dask_executor
from support import BASIC, PROMPTFOO, promptfoo_row, write_lines

on_the_cluster = pytest.mark.xdist_group("dask")


def local_cluster(workers):
    return LocalCluster(
        n_workers=workers,
        threads_per_worker=1,
        host="127.0.0.1",
        dashboard_address="127.0.0.1:0",  # its health checks are served even without a dashboard
        scheduler_kwargs={"dashboard": False},
        silence_logs=100,
    )


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    settings = {
        "temporary-directory": str(tmp_path_factory.mktemp("dask")),
        "distributed.scheduler.allowed-failures": 0,
    }
    with dask.config.set(settings), local_cluster(workers=2) as cluster:
        family = [psutil.Process(), *psutil.Process().children(recursive=True)]
        listening = {
            c.laddr.ip for p in family for c in p.net_connections() if c.status == "LISTEN"
        }
        assert listening == {"127.0.0.1"}
        yield cluster


def logs(count):
    Path("logs").mkdir()
    for n in range(count):
        write_lines(f"logs/{n:03}.jsonl", [promptfoo_row(n), promptfoo_row(n + 1, passed=False)])
    return "logs"


def results(location):
    return sorted(map(repr, rows_of(open_store(location).scan("results"))))


def test_workers_store_what_one_process_would(location):
    paths = [logs(5), BASIC, PROMPTFOO / "basic-0.126.0.json"]
    alone = evalkit.ingest(paths, "file.duckdb")
    with ThreadPoolExecutor(2) as threads:
        first, again = (evalkit.ingest(paths, location, executor=threads) for _ in range(2))
    assert [(i.run.id, i.status, i.run.sources) for i in first.runs] == [
        (i.run.id, i.status, i.run.sources) for i in alone.runs
    ]
    assert {item.status for item in again.runs} == {"exists"}
    assert results(location) == results("file.duckdb")


def test_options_mean_the_same_on_workers():
    def ingest(paths, replace=False, **options):
        store, options = "parquet:store", Options(**options)
        return evalkit.ingest(paths, store, options, executor=threads, replace=replace).runs

    write_lines("own.jsonl", [{"id": "a", "score": 1, "other": 0.5}])
    with ThreadPoolExecutor(2) as threads:
        ingest("own.jsonl")
        with pytest.raises(InputError, match="other options"):
            ingest("own.jsonl", mapping={"score": "other"})
        [replaced] = ingest("own.jsonl", replace=True, mapping={"score": "other"})
        assert open_store("parquet:store").runs() == [replaced.run]
        [merged] = ingest(logs(30), merge=True)
        assert merged.run.results == 60
        assert ingest(io.BytesIO(BASIC.read_bytes()))[0].source == "stdin"


def test_a_large_file_that_is_stored_is_not_read_again(monkeypatch):
    monkeypatch.setattr("evalkit._source.limits.LARGE_FILE", 10)
    evalkit.ingest(BASIC, "parquet:store")
    monkeypatch.delattr("evalkit._pipeline.loader.read_shards")
    with ThreadPoolExecutor(1) as threads:
        assert evalkit.ingest(BASIC, "parquet:store", executor=threads).runs[0].status == "exists"


def test_a_store_for_one_writer_is_refused():
    with ThreadPoolExecutor(1) as threads, pytest.raises(StoreError, match="one writer at a time"):
        evalkit.ingest(BASIC, "file.duckdb", executor=threads)
    assert not Path("file.duckdb").exists()


def test_workers_that_see_another_folder_are_found_out():
    class Elsewhere(ThreadPoolExecutor):
        def submit(self, *task):
            sent = pickle.dumps(task).replace(b"/our-disk", b"/far-disk")
            return super().submit(*pickle.loads(sent))

    with Elsewhere(1) as threads, pytest.raises(StoreError, match="cannot be seen from here"):
        evalkit.ingest(BASIC, "parquet:our-disk", executor=threads)


def test_a_broken_pool_is_reported_for_each_file_and_another_finishes():
    folder, spawn = logs(3), multiprocessing.get_context("spawn")
    with ProcessPoolExecutor(1, spawn, initializer=os._exit, initargs=(1,)) as pool:
        report = evalkit.ingest(folder, "parquet:store", executor=pool, keep_going=True)
    assert [error.location.file for error in report.errors] == sorted(
        map(str, Path(folder).iterdir())
    )
    with ProcessPoolExecutor(1, spawn) as pool:
        assert len(evalkit.ingest(folder, "parquet:store", executor=pool).runs) == 3


@on_the_cluster
def test_one_bad_file_does_not_stop_a_cluster(cli, cluster):
    command = (
        "ingest",
        logs(45),
        "--store",
        "parquet:store",
        "--scheduler",
        cluster.scheduler_address,
    )
    good = Path("logs/007.jsonl").read_text()
    Path("logs/007.jsonl").write_text(good + "{broken\n" + good)
    assert "logs/007.jsonl:3" in cli.error(*command)
    assert len(open_store("parquet:store").runs()) == 44
    Path("logs/007.jsonl").write_text(good)
    runs = cli.json(*command)["runs"]
    assert [n for n, run in enumerate(runs) if run["status"] == "added"] == [7]
    assert {run["pass_rate"] for run in runs} == {0.5}


@on_the_cluster
def test_a_cluster_writes_to_a_bucket(cluster, bucket):
    settings = {name: value for name, value in os.environ.items() if name.startswith("AWS_")}
    with cluster.get_client() as client:
        client.run(lambda: __import__("os").environ.update(settings))
    with dask_executor(cluster.scheduler_address) as executor:
        evalkit.ingest(logs(3), bucket, executor=executor)
    assert len(results(bucket)) == 6


@on_the_cluster
def test_after_a_lost_worker_the_same_call_finishes_without_duplicates(cluster, tmp_path):
    fuse, folder = tmp_path / "fuse", logs(30)
    write_lines("logs/010-fatal.jsonl", [{"fatal": 1}])

    def convert(row):
        if fuse.exists():
            os.kill(os.getpid(), signal.SIGKILL)
        return Result(evalkit.Case("a"), passed=True)

    class Fatal:
        @evalkit.hookimpl
        def evalkit_readers(self):
            yield evalkit.line_reader("fatal", convert, fields=["fatal"])

    def ingest():
        with dask_executor(cluster.scheduler_address) as executor:
            return evalkit.ingest(
                folder, "parquet:store", executor=executor, keep_going=True, plugins=plugins
            )

    plugins = Plugins()
    plugins.register(Fatal())
    fuse.touch()
    errors = ingest().errors
    assert "logs/010-fatal.jsonl" in [error.location.file for error in errors]
    assert all("KilledWorker" in error.message for error in errors)
    fuse.unlink()
    assert ingest().errors == []
    evalkit.ingest(folder, "file.duckdb", plugins=plugins)
    assert results("parquet:store") == results("file.duckdb")


def test_a_scheduler_that_goes_away_is_not_waited_for(monkeypatch):
    monkeypatch.setattr("evalkit_plugins.commands.cluster._CONNECT_SECONDS", 2)
    with local_cluster(workers=0) as cluster, dask_executor(cluster.scheduler_address) as executor:
        threading.Timer(0.5, cluster.close).start()
        with pytest.raises(evalkit.EvalkitError, match="the scheduler has gone away"):
            evalkit.ingest(logs(2), "parquet:store", executor=executor, keep_going=True)


def test_a_cluster_that_loses_its_last_worker(monkeypatch, capsys):
    monkeypatch.setattr("evalkit_plugins.commands.cluster._WORKER_WAIT_SECONDS", 0.5)
    with local_cluster(workers=1) as cluster, dask_executor(cluster.scheduler_address) as executor:
        assert executor.submit(abs, -1).result() == 1
        cluster.sync(cluster.workers[0].close)
        with pytest.raises(evalkit.EvalkitError, match="has had no worker"):
            evalkit.ingest(logs(2), "parquet:store", executor=executor, keep_going=True)
    assert "The cluster has no worker" in capsys.readouterr().err


def test_an_unreachable_scheduler(closed_port, monkeypatch):
    monkeypatch.setattr("evalkit_plugins.commands.cluster._CONNECT_SECONDS", 0.2)
    for address in (f"tcp://127.0.0.1:{closed_port}", f"nonsense://127.0.0.1:{closed_port}"):
        with (
            pytest.raises(evalkit.EvalkitError, match="cannot reach a Dask"),
            dask_executor(address),
        ):
            pass
