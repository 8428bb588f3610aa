import json
import os
import shutil
import sqlite3
from contextlib import closing
from datetime import UTC, datetime
from pathlib import Path

import pytest

import evalkit
from support import FIXTURES, PROMPTFOO, run_of, tables, totals

DATABASE = FIXTURES / "promptfoo-db" / "promptfoo.db"
EXPORT = FIXTURES / "promptfoo-db" / "0.126.0.json"
DELETE_THE_LAST = "delete from eval_results where eval_id like 'eval-ne4-%'"


def copy(script=""):
    Path("my #1 config?").mkdir()
    path = Path(shutil.copyfile(DATABASE, "my #1 config?/promptfoo.db"))
    with closing(sqlite3.connect(path)) as db:
        db.executescript(script)
    return path


def runs_in(path, **options):
    with evalkit.load(path, evalkit.Options(**options)) as runs:
        return [data.run for data in runs]


def contents(folder):
    return {file.name: file.read_bytes() for file in folder.iterdir()}


def test_each_eval_is_a_run_with_its_own_date():
    runs = runs_in(DATABASE)
    assert [totals(run) for run in runs] == [
        (14, 12, 2, 0, 2, 7),
        (14, 10, 3, 1, 2, 7),
        (6, 3, 3, 0, 2, 3),
        (18, 16, 1, 1, 2, 3),
    ]
    assert (runs[-1].suite, runs[-1].producer_id) == (
        "repeat-flaky",
        "eval-ne4-2027-01-02T06:02:55",
    )
    assert runs[-1].time == datetime(2027, 1, 2, 6, 2, 55, 471000, UTC)
    assert {result.trial for result in evalkit.read(DATABASE)} == {None, 0, 1, 2}


def test_an_eval_is_the_same_as_its_export():
    def facts(rows):
        return sorted(repr(row | {"position": 0}) for row in rows)

    run, cases, results = tables(EXPORT)
    with evalkit.load(DATABASE) as runs:
        stored = runs[1]
        assert (stored.run.id, stored.run.systems) == (run.id, run.systems)
        assert (stored.run.suite, stored.run.time) == (run.suite, run.time)
        assert facts(evalkit.rows_of(stored.batches("cases"))) == facts(cases)
        assert facts(evalkit.rows_of(stored.batches("results"))) == facts(results)


def test_what_is_stored_already_is_not_added_again():
    def statuses(path):
        return [item.status for item in evalkit.ingest(path, "store.duckdb").runs]

    assert statuses(EXPORT) == ["added"]
    assert statuses(DATABASE) == ["added", "exists", "added", "added"]
    assert statuses(DATABASE) == ["exists"] * 4


def test_an_eval_from_before_version_3_is_the_same_as_its_export():
    export_path = next(PROMPTFOO.glob("*0.81.5.json"))
    export = json.loads(export_path.read_text())
    path = copy("drop table eval_results; delete from evals; alter table evals drop prompts")
    with closing(sqlite3.connect(path)) as db, db:
        db.execute(
            "insert into evals (id, results, config) values (?, ?, ?)",
            [export["evalId"], json.dumps(export["results"]), json.dumps(export["config"])],
        )
    assert run_of(path).id == run_of(export_path).id


@pytest.mark.parametrize("mode", [0o755, 0o555])
def test_a_closed_wal_database_is_read_and_its_folder_left_alone(mode):
    path = copy("pragma journal_mode = wal")
    before = contents(path.parent)
    path.parent.chmod(mode)
    assert len(runs_in(path)) == 4
    assert contents(path.parent) == before


@pytest.mark.parametrize("mode", [0o755, 0o555])
@pytest.mark.parametrize("suffixes", [["", "-wal"], ["", "-wal", "-shm"]])
def test_what_is_still_in_the_log_of_a_copy_is_read(suffixes, mode):
    path, backup = copy("pragma journal_mode = wal"), Path("backup")
    backup.mkdir()
    with closing(sqlite3.connect(path)) as writer:
        writer.executescript(DELETE_THE_LAST)
        for suffix in suffixes:
            Path(shutil.copy(f"{path}{suffix}", backup)).chmod(mode & 0o666)
    backup.chmod(mode)
    assert len(runs_in(backup)) == 3
    assert len(os.listdir(backup)) == len(suffixes)
    assert (backup / path.name).read_bytes()[100:] == DATABASE.read_bytes()[100:]


def test_a_database_in_use_gives_what_is_committed(cli):
    path = copy("pragma journal_mode = wal")
    with closing(sqlite3.connect(path)) as writer:
        writer.executescript(DELETE_THE_LAST)
        writer.execute("delete from eval_results")
        assert len(cli.json("ingest", path.parent)["runs"]) == 3


def test_a_change_during_an_unlocked_read_is_noticed():
    path = copy("pragma journal_mode = wal")
    results = evalkit.read(path)
    next(results)
    os.utime(path, (0, 0))
    with pytest.raises(evalkit.InputError, match="changed while it was being read"):
        list(results)


def test_secrets_in_a_rows_provider_are_left_out():
    path = copy("""
        update eval_results set provider = json_set(provider, '$.config.apiKey', 'CANARY'),
            metadata = json_set(metadata, '$.http', 'CANARY');
        update evals set config = json_set(config, '$.env', json('{"KEY": "CANARY"}'));
    """)
    with evalkit.load(path) as runs:
        for data in runs:
            rows = [list(evalkit.rows_of(data.batches(table))) for table in ("cases", "results")]
            assert "CANARY" not in repr((data.run, rows))


def test_a_bad_row_is_named_and_can_be_skipped():
    path = copy("update eval_results set response = '{' where id like 'd3570e6c-%'")
    with pytest.raises(
        evalkit.InputError, match=r"\[eval-ne4-.*, result d3570e6c-.*\]: `response`"
    ):
        runs_in(path)
    assert [run.partial for run in runs_in(path, skip_invalid=True)] == [False, False, False, True]


def test_a_bad_eval_is_named_also_when_it_is_skipped():
    path = copy("update evals set config = 'oops' where id like 'eval-ne4-%'")
    with pytest.raises(evalkit.InputError, match=r"\[eval-ne4-.*\]: `config`"):
        runs_in(path)
    report = evalkit.ingest(path, "store.duckdb", evalkit.Options(skip_invalid=True))
    assert len(report.runs) == 3
    assert "eval-ne4" in str(*report.skipped)


def test_a_database_without_results_is_refused():
    with pytest.raises(evalkit.InputError, match="holds no results"):
        runs_in(copy("delete from eval_results"))


@pytest.mark.parametrize("size", [50, 5000, 200_000])
def test_a_cut_database_is_a_clear_error(size):
    Path("promptfoo.db").write_bytes(DATABASE.read_bytes()[:size])
    with pytest.raises(evalkit.InputError, match="SQLite database cannot be read"):
        runs_in("promptfoo.db")


def test_another_programs_database_is_not_claimed():
    with closing(sqlite3.connect("other.db")) as db:
        db.execute("create table evals (id)")
    with pytest.raises(evalkit.UnclaimedError):
        runs_in("other.db")
