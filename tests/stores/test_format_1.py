"""Stores that 0.1.0 wrote: a DuckDB file, a Parquet folder, and the docs' own `FolderStore`."""

import json
import re
import shutil
from pathlib import Path

import duckdb
import pytest
from attrs import evolve
from click.testing import CliRunner

import evalkit
import evalkit.cli
from evalkit import SCHEMAS, StoreError, StoreType, open_store, rows_of
from evalkit_plugins.analysis import open_workspace
from evalkit_plugins.stores.duckdb import file, migrations
from support import FIXTURES, PROMPTFOO, ROOT, plugins_with, read_lines, readable_bytes, write_lines

DUCKDB, BACKUP = Path("history.duckdb"), Path("history.duckdb.format-1.bak")
LOCATIONS = [str(DUCKDB), "parquet:parquet", "folder:folder"]


@pytest.fixture(scope="module")
def plugins():
    page, names = (ROOT / "docs" / "plugins.md").read_text(), {}
    exec(re.search(r'team_store.py"\n(.*?)```', page, re.DOTALL)[1], names)
    return plugins_with(StoreType("folder", names["FolderStore"]))


@pytest.fixture(autouse=True)
def _old_stores(_in_an_empty_folder):
    shutil.unpack_archive(FIXTURES / "format-1" / "stores.tar.xz", filter="data")


def add_a_run(store):
    [item] = evalkit.ingest(write_lines("new.jsonl", [{"id": "a", "passed": True}]), store).runs
    return item.run


def files():
    return {path: path.read_bytes() for path in Path().rglob("*") if path.is_file()}


def format_of(path):
    with duckdb.connect(path, read_only=True) as connection:
        return file.format_of(connection)


def assert_has_every_value(store):
    """`rows.json` is what 0.1.0 itself read from its DuckDB file."""
    expected = json.loads(Path("rows.json").read_text())
    runs = store.find([run["id"] for run in expected["runs"]])
    for table, schema in SCHEMAS.items():
        rows = rows_of(batch for run in runs for batch in store.data(run).batches(table))
        wanted = [dict.fromkeys(schema.names) | row for row in expected[table]]
        assert sorted(json.dumps(row, default=str) for row in rows) == sorted(
            map(json.dumps, wanted)
        )


@pytest.mark.parametrize("location", LOCATIONS)
def test_every_value_survives_reading_copying_and_upgrading(location, plugins):
    store, before = open_store(location, plugins), files()
    assert_has_every_value(store)
    assert files() == before
    evalkit.copy(store, "copy.duckdb")
    assert_has_every_value(open_store("copy.duckdb"))
    add_a_run(store)
    assert_has_every_value(store)
    with open_workspace(store=store) as workspace:  # old files and new ones in one table
        assert workspace.rows("select count(distinct run_id), count(var_digests) from cases") == [
            (13, 0)
        ]


def test_the_commands_answer_alike_on_each_store_and_after_the_upgrade(plugins):
    after, before = (run.id for run in open_store(DUCKDB).runs() if run.suite == "fruit")
    commands = [
        ("history",),
        ("history", "--flaky"),
        ("show", after, "--failed"),
        ("compare", before, PROMPTFOO / "regression-b-0.126.0.json"),
        ("gate", after, "--baseline", before),
        ("audit", after),
        *(("sql", f"from {table} order by all") for table in (*SCHEMAS, "metrics", "checks")),
    ]

    def answers(location):
        for name, *arguments in commands:
            command = evalkit.cli.load_command(plugins.get(evalkit.Command, name))
            words = [*map(str, arguments), "--json", "--store", location]
            done = CliRunner().invoke(command, words, obj=plugins, catch_exceptions=False)
            yield done.exit_code, json.loads(done.stdout)

    expected = list(answers(str(DUCKDB)))
    assert [code for code, _ in expected if code] == [3]
    assert [list(answers(location)) for location in LOCATIONS[1:]] == [expected] * 2
    for location in LOCATIONS[:2]:
        store = open_store(location)
        store.delete(add_a_run(store).id)
        assert list(answers(location)) == expected


def test_the_first_write_backs_the_file_up_and_gives_it_a_new_stores_schema():
    with duckdb.connect(DUCKDB) as connection:
        connection.execute("create view mine as from runs; create index by_key on cases (key)")
    DUCKDB.chmod(0o600)
    add_a_run(DUCKDB)
    add_a_run("new.duckdb")
    assert (format_of(DUCKDB), format_of(BACKUP), BACKUP.stat().st_mode) == (2, 1, 0o100600)
    with duckdb.connect(DUCKDB) as old, duckdb.connect("new.duckdb") as new:
        tables = "select sql from duckdb_tables() order by table_name"
        assert old.execute(tables).fetchall() == new.execute(tables).fetchall()
        assert old.execute("select index_name from duckdb_indexes()").fetchall() == [("by_key",)]
        assert old.execute("select count(*) from mine").fetchall() == [(13,)]


def test_a_failed_upgrade_is_loud_and_leaves_the_old_store_usable(monkeypatch):
    missing = {"runs": {"reader_version": "varchar"}, "absent": {"x": "int"}}
    monkeypatch.setattr(migrations, "missing_columns", lambda _: missing)
    with pytest.raises(StoreError, match="cannot upgrade"):
        add_a_run(DUCKDB)
    assert format_of(DUCKDB) == 1
    assert_has_every_value(open_store(DUCKDB))


def test_a_deleted_run_goes_from_the_backup_too():
    store = open_store(DUCKDB)
    gone = [run.id for run in store.runs() if run.suite == "fruit"]
    texts = [row["row_id"].encode() for row in rows_of(store.scan("results", gone))]
    assert all(text in DUCKDB.read_bytes() for text in texts)
    store.delete_many(gone)
    assert (format_of(BACKUP), open_store(BACKUP).runs()) == (1, store.runs())
    assert len(store.runs()) == 10
    left = readable_bytes(DUCKDB) + readable_bytes(BACKUP)
    assert [text for text in texts if text in left] == []


def test_a_parquet_stores_marker_moves_before_anything_else_is_written():
    store, marker = open_store("parquet:parquet"), Path("parquet/evalkit-store.json")
    create, formats = store._backend.create, []

    def spy(name, content):
        formats.append(json.loads(marker.read_text())["format"])
        return create(name, content)

    store._backend.create = spy
    add_a_run(store)
    assert formats == [2] * 13
    assert len(store.deleted()) == 1


@pytest.mark.parametrize(
    ("old", "new"), [('"partial":true', '"partial":false'), ('"run"', '"ruo"'), (':"20', ':"21')]
)
def test_a_manifest_without_a_checksum_is_verified_against_its_tables(old, new):
    manifests = Path("parquet/manifests").glob("*/*")
    [manifest] = [path for path in manifests if '"partial":true' in path.read_text()]
    manifest.write_text(manifest.read_text().replace(old, new, 1))
    with pytest.raises(StoreError, match=f"{manifest}: the file is damaged"):
        open_store("parquet:parquet").runs()


def test_an_old_run_is_deleted_with_all_its_files_and_is_missed_if_lost():
    store = open_store("parquet:parquet")
    add_a_run(store)
    deleted, lost = store.runs()[-2:]
    store.delete(deleted.id)
    assert list(Path("parquet/data", deleted.id).iterdir()) == []
    shutil.rmtree(Path("parquet/manifests", lost.id))
    with pytest.raises(StoreError, match=f"{lost.id}/00000001.json: the file is missing"):
        store.runs()


@pytest.mark.parametrize(("source", "target"), [("leaky", "new"), ("new", "leaky")])
def test_a_copy_skips_a_deleted_run_that_the_source_holds_under_another_id(source, target):
    shutil.unpack_archive(FIXTURES / "format-1" / "leaky-store.tar.xz", filter="data")
    source, target = open_store(f"parquet:{source}"), open_store(f"parquet:{target}")
    suite = open_store("parquet:leaky").runs()[0].suite
    evalkit.ingest(["before.jsonl", "after.jsonl"], "parquet:new", evalkit.Options(suite=suite))
    gone, kept = target.runs()
    assert gone.id != source.runs()[0].id
    target.delete(gone.id)
    assert evalkit.copy(source, target).deleted == source.runs()[:1]
    assert target.runs() == [kept]
    evalkit.copy(source, target, restore=True)
    assert (len(target.runs()), evalkit.copy(source, target).deleted) == (2, [])


@pytest.mark.parametrize("location", LOCATIONS)
def test_another_export_of_an_old_run_is_known_by_its_row_ids(location, plugins):
    rows = read_lines(PROMPTFOO / "metrics-0.126.0.jsonl")
    [item] = evalkit.ingest(write_lines("copy.jsonl", rows[::-1]), location, plugins=plugins).runs
    assert (item.status, item.run.reader_version) == ("exists", None)


def test_an_old_run_is_known_by_its_producers_id_when_its_other_file_is_named():
    aggregate, samples = sorted((FIXTURES / "every-eval-ever" / "gsm8k-two-filters").iterdir())
    with evalkit.load(samples) as [data]:
        data.run = evolve(data.run, id="old", reader_version=None, origins=())
        open_store(DUCKDB).add([data])
    [item] = evalkit.ingest(aggregate, DUCKDB).runs
    assert (item.status, item.run.id) == ("exists", "old")


@pytest.mark.parametrize("location", LOCATIONS)
@pytest.mark.parametrize("edit", [{"latencyMs": 9000}, {"namedScores": {"tone": 0.1}}])
def test_an_edited_copy_of_an_old_run_is_new(location, plugins, edit):
    rows = [row | edit for row in read_lines(PROMPTFOO / "metrics-0.126.0.jsonl")]
    write_lines("edited.jsonl", rows)
    found = [evalkit.ingest("edited.jsonl", location, plugins=plugins).runs[0] for _ in range(2)]
    assert [(item.status, item.warning) for item in found] == [("added", None), ("exists", None)]


def test_results_that_come_back_to_an_old_runs_path_are_the_latest_run():
    good, bad = ([{"id": "a", "passed": passed}] for passed in (True, False))
    with evalkit.load(write_lines("r.jsonl", good)) as [data]:
        data.run = evolve(data.run, id="old", reader_version=None, origins=("other",))
        open_store("new.duckdb").add([data])
    steps = (
        evalkit.ingest(write_lines("r.jsonl", rows), "new.duckdb") for rows in (good, bad, good)
    )
    assert [report.runs[0].status for report in steps] == ["exists", "added", "added"]


def test_the_write_that_upgrades_a_store_says_so_once(cli):
    new = write_lines("new.jsonl", [{"id": "a", "passed": True}])
    said = cli("ingest", new, "--store", DUCKDB).stderr
    assert "Upgraded the store to format 2" in said
    assert f"{BACKUP}, may hold credentials" in said
    assert "Upgraded" not in cli("ingest", new, "--store", DUCKDB).stderr
