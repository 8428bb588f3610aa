import gzip
import io
import shutil
from pathlib import Path

import pytest

import evalkit
from evalkit import Options
from support import BASIC, PROMPTFOO, promptfoo_row, read_lines, write_lines

ENVELOPE = PROMPTFOO / "basic-0.126.0.json"
GENERIC = [{"id": "a", "passed": True, "good": False}, {"id": "b", "passed": False, "good": False}]


@pytest.fixture
def store():
    return evalkit.open_store("evalkit.duckdb")


def statuses(paths, store, replace=False, **options):
    report = evalkit.ingest(paths, store, Options(**options), replace=replace)
    return [item.status for item in report.runs]


def rows_in(store, table):
    return list(evalkit.rows_of(store.scan(table)))


def test_ingesting_again_has_no_effect(store):
    assert statuses(BASIC, store) == ["added"]
    before = {table: rows_in(store, table) for table in evalkit.SCHEMAS}
    assert statuses(BASIC, store) == ["exists"]
    assert {table: rows_in(store, table) for table in evalkit.SCHEMAS} == before


@pytest.mark.parametrize("paths", [[BASIC, ENVELOPE], [ENVELOPE, BASIC]])
@pytest.mark.parametrize("together", [True, False])
def test_the_json_and_jsonl_of_one_eval_are_one_run_with_all_its_facts(store, paths, together):
    for group in [paths] if together else paths:
        evalkit.ingest(group, store)
    [run] = store.runs()
    assert (run.suite, run.time.minute, run.producer_version) == ("basic", 55, "0.126.0")
    assert run.systems[0].template == "Say {{word}}"
    assert len(rows_in(store, "results")) == 12


def test_a_suite_that_the_user_named_is_kept(store):
    statuses([BASIC, ENVELOPE], store, suite="mine")
    assert [run.suite for run in store.runs()] == ["mine"]


def test_the_same_row_ids_with_another_outcome_are_another_run(store):
    rows = read_lines(BASIC)
    rows[0]["success"] = not rows[0]["success"]
    assert statuses([BASIC, write_lines("rated.jsonl", rows)], store) == ["added", "added"]


@pytest.mark.parametrize(
    ("options", "flag"),
    [
        ({"suite": "s"}, "`suite="),
        ({"tags": {"a": "b"}}, "`tags="),
        ({"ignore_vars": "x"}, "`ignore_vars="),
    ],
)
def test_other_options_need_replace(store, options, flag):
    statuses(BASIC, store)
    with pytest.raises(evalkit.InputError, match=rf"(?s){flag}.*`replace=True`"):
        statuses(BASIC, store, **options)
    assert statuses(BASIC, store, replace=True, **options) == ["added"]
    assert (len(store.runs()), len(rows_in(store, "results"))) == (1, 12)


def test_another_map_replaces_the_run_rather_than_doubling_it(store):
    statuses(write_lines("r.jsonl", GENERIC), store)
    with pytest.raises(evalkit.InputError, match="`replace=True`"):
        statuses("r.jsonl", store, mapping={"passed": "good"})
    statuses("r.jsonl", store, replace=True, mapping={"passed": "good"})
    assert [run.passed for run in store.runs()] == [0]


def test_without_row_ids_the_system_and_the_users_tags_make_a_new_run(store):
    first, second = write_lines("a.jsonl", GENERIC), write_lines("b.jsonl", GENERIC)
    assert statuses([first, second], store) == ["added", "added"]
    assert statuses(first, store, tags={"night": "2"}) == ["added"]


def test_a_stream(store):
    assert statuses(io.BytesIO(gzip.compress(BASIC.read_bytes())), store) == ["added"]
    assert store.runs()[0].sources[0].name == "stdin"


def test_the_library_raises_the_first_error_and_keeps_what_came_before(store):
    Path("bad.jsonl").write_text("{")
    with pytest.raises(evalkit.InputError, match=r"bad\.jsonl:1"):
        statuses([BASIC, "bad.jsonl", PROMPTFOO / "cached-0.126.0.jsonl"], store)
    assert [run.results for run in store.runs()] == [12]


def test_standard_input(cli):
    [run] = cli.json("ingest", "-", "--format", "promptfoo", stdin=ENVELOPE.read_bytes())["runs"]
    assert (run["status"], run["results"], run["unjudged"], run["cases"]) == ("added", 12, 0, 3)
    assert run["systems"][0]["pass_rate"] == pytest.approx(2 / 3)


def test_a_folder_lists_what_it_skips(cli):
    Path("runs/nested").mkdir(parents=True)
    shutil.copy(BASIC, "runs/nested/a.jsonl")
    Path("runs/README.md").write_text("| id | score |\n|---|---|\n| a | 1 |\n")
    Path("runs/package.json").write_text('{"name": "x", "version": "1", "files": ["a"]}')
    Path("runs/logo.png").write_bytes(b"\x89PNG\0\0\xff")
    done = cli("ingest", "runs")
    assert done.stderr.count("skipped: ") == 3
    assert "12 results" in done.stdout


def test_a_bad_file_among_several_does_not_undo_the_good_ones(cli):
    Path("runs").mkdir()
    for name in "ac":
        write_lines(f"runs/{name}.jsonl", [promptfoo_row(0, id=name)])
    Path("runs/b.json").write_bytes(ENVELOPE.read_bytes()[:100])
    assert "runs/b.json:" in cli.error("ingest", "runs")
    assert len(cli.json("history")["runs"]) == 2


def test_a_folder_without_results_is_an_error(cli):
    Path("empty").mkdir()
    assert "no results" in cli.error("ingest", "empty")
