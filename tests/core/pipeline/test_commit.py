"""When a run is new, and what replacing one does."""

import json
import os
import shutil
import time
from datetime import date, timedelta
from pathlib import Path

import pytest
from attrs import evolve

import evalkit
from evalkit import Case, Options, Result, line_reader
from support import BASIC, install, plugins_with, read_lines, write_lines

GOOD = [{"id": "a", "model": "m", "passed": True}, {"id": "b", "model": "m", "passed": True}]
BAD = [GOOD[0], GOOD[1] | {"passed": False}]


@pytest.fixture(params=["runs.duckdb", "parquet:runs"])
def store(request):
    return evalkit.open_store(request.param)


@pytest.fixture(params=[1, 1 << 30], ids=["large", "small"])
def _any_size(request, monkeypatch):
    monkeypatch.setattr("evalkit._source.limits.LARGE_FILE", request.param)


def ingest(store, rows=GOOD, name="r.jsonl", replace=False, plugins=None, **options):
    path = write_lines(name, rows)
    [item] = evalkit.ingest(path, store, Options(**options), replace=replace, plugins=plugins).runs
    return item


@pytest.mark.usefixtures("_any_size")
def test_the_commit_that_undoes_a_regression_is_kept(store):
    steps = [("c1", GOOD), ("c2", BAD), ("c3", GOOD), ("c3", GOOD)]
    found = [ingest(store, rows, auto_tags={"commit": commit}).status for commit, rows in steps]
    assert found == ["added", "added", "added", "exists"]
    assert [run.tags["commit"] for run in store.runs()] == ["c3", "c2", "c1"]


@pytest.mark.usefixtures("_any_size")
@pytest.mark.parametrize("replace", [False, True])
@pytest.mark.parametrize(
    "other",
    [
        {"suite": "french"},
        {"name": "french.jsonl"},
        {"auto_tags": {"branch": "fix"}},
        {"tags": {"night": "2"}},
    ],
)
def test_the_same_results_on_another_occasion_are_another_run(store, other, replace):
    ingest(store)
    again = ingest(store, replace=replace, **other)
    assert (again.status, again.replaced, len(store.runs())) == ("added", (), 2)


@pytest.mark.parametrize(
    "field",
    ["input_tokens", "output_tokens", "total_tokens", "cost", "latency_ms", "trial", "output"],
)
def test_any_stored_field_makes_a_new_run(field):
    def run_id(value):
        with evalkit.load([Result(Case("a"), passed=True, **{field: value})]) as [data]:
            return data.run.id

    assert run_id(1) == run_id(1) != run_id(2)


def test_a_commit_is_the_same_from_ci_or_typed(store):
    ingest(store, auto_tags={"commit": "c1"})
    assert ingest(store, tags={"commit": "c1"}).status == "exists"


def test_the_producers_ids_make_one_run_on_any_commit(store):
    for commit in "ab":
        evalkit.ingest(BASIC, store, Options(auto_tags={"commit": commit}))
    assert len(store.runs()) == 1


def test_a_run_that_is_read_again_keeps_its_place_and_its_commit(store):
    evalkit.ingest(BASIC, store, Options(auto_tags={"commit": "c1"}))
    newest = ingest(store).run
    [again] = evalkit.ingest(BASIC, store, replace=True).runs
    assert store.runs() == [newest, again.run]
    assert again.run.tags == {"commit": "c1"}


def test_replace_says_what_it_will_remove_and_what_it_removed(cli):
    [old] = cli.json("ingest", BASIC, "--suite", "english")["runs"]
    refusal = cli.error("ingest", BASIC, "--suite", "french")
    assert "Add --replace to remove that run from suite 'english'" in refusal
    done = cli("ingest", BASIC, "--suite", "french", "--replace")
    assert f"Removed run {old['id']} of english" in done.stdout
    [new] = cli.json("ingest", BASIC, "--replace")["runs"]
    assert new["replaced"] == [{"id": old["id"], "suite": "french"}]


@pytest.mark.usefixtures("_any_size")
def test_a_corrected_reader_is_noticed(store):
    def reader(version, passed):
        made = line_reader(
            "acme", lambda row: Result(Case(row["id"]), passed=passed), fields=["id"]
        )
        return plugins_with(evolve(made, version=version))

    wrong = ingest(store, plugins=reader("1", False))
    assert ingest(store, plugins=reader("1", False)).warning is None
    known = ingest(store, plugins=reader("2", True))
    assert (known.status, known.run.passed, known.warning.code) == ("exists", 0, "reader-changed")
    assert ingest(store, plugins=reader("2", True), replace=True).replaced == (wrong.run,)
    assert [run.passed for run in store.runs()] == [2]


def test_a_readers_version_is_by_default_its_packages(cli, tmp_path):
    shutil.copy(Path(evalkit.__file__).parents[2] / "examples/evalkit-acme/evalkit_acme.py", ".")
    install(".", "acme", {"acme": "evalkit_acme"})
    write_lines("r.jsonl", [{"probe": "a", "asked": "?", "bot": "m", "nailed_it": True}])
    env = {"PYTHONPATH": str(tmp_path)}
    cli("ingest", "r.jsonl", env=env)
    Path("acme-1.0.dist-info/METADATA").write_text("Name: acme\nVersion: 1.1\n")
    done = cli("ingest", "r.jsonl", "--json", env=env)
    assert "add --replace to read the file again" in done.stderr
    assert [w["code"] for w in json.loads(done.stdout)["runs"][0]["warnings"]] == ["reader-changed"]


def test_runs_of_one_file_are_replaced_each_by_its_own(store):
    def plugins(version):
        def read(_):
            for name in "ab":
                yield from (evalkit.RunBreak(), Result(Case(name), score=int(version) / 4))

        return plugins_with(evalkit.Reader("two", lambda _: None, read, version=version))

    write_lines("r.jsonl", GOOD)
    first = evalkit.ingest("r.jsonl", store, Options(format="two"), plugins=plugins("1"))
    again = evalkit.ingest(
        "r.jsonl", store, Options(format="two"), plugins=plugins("2"), replace=True
    )
    assert [item.replaced for item in again.runs] == [(item.run,) for item in first.runs]
    assert len(store.runs()) == 2


def test_copy_does_not_bring_back_a_deleted_run():
    kept, gone = (ingest("laptop.duckdb", rows).run for rows in (GOOD, BAD))
    evalkit.copy("laptop.duckdb", "parquet:team")
    evalkit.open_store("parquet:team").delete(gone.id)
    assert evalkit.copy("laptop.duckdb", "parquet:team").deleted == [gone]
    assert evalkit.open_store("parquet:team").runs() == [kept]


def test_runs_whose_rows_are_numbered_alike_are_kept_apart(store):
    def add(model):
        rows = [row | {"n": n, "model": model} for n, row in enumerate(GOOD)]
        return ingest(store, rows, mapping={"row_id": ["n"]}).status

    assert [add("m"), add("other"), add("other")] == ["added", "added", "exists"]


@pytest.mark.usefixtures("_any_size")
def test_runs_that_differ_only_in_a_masked_tag_are_kept_apart(store):
    values = ["9f86d081884c7d659a2f", "1f86d081884c7d659a2e", "9f86d081884c7d659a2f"]
    found = [ingest(store, tags={"key": value}).status for value in values]
    assert found == ["added", "added", "exists"]


def statuses(store, *runs):
    return [evalkit.ingest(run, store).runs[0].status for run in runs]


def test_results_in_memory_that_undo_a_regression_are_the_latest_run(store):
    assert statuses(store, GOOD, BAD, GOOD, GOOD) == ["added", "added", "added", "exists"]
    assert [run.failed for run in store.runs()] == [0, 1, 0]
    assert len(list(evalkit.rows_of(store.scan("results", [store.runs()[0].id])))) == 2


@pytest.mark.parametrize("edit", [{"latency_ms": 9}, {"metrics": {"tone": 0.1}}, {"cost": 1.0}])
def test_a_run_with_known_row_ids_but_other_numbers_is_new(store, edit):
    time = evalkit.RunInfo(time=evalkit.as_time("2026-01-01"))
    first, edited = ([time, Result(Case("a"), id="r1", passed=True, **e)] for e in ({}, edit))
    assert statuses(store, first, edited, edited, first) == ["added", "added", "exists", "exists"]


def test_a_run_that_differs_only_in_a_figure_is_new(store):
    runs = [[Result(Case("a"), passed=True), evalkit.Figure("bleu", bleu)] for bleu in (30, 10)]
    assert statuses(store, *runs) == ["added", "added"]
    assert [run.systems[0].figures["bleu"].value for run in store.runs()] == [10, 30]


def test_an_edited_copy_is_kept_apart_within_one_ingest(store):
    write_lines("slow.jsonl", [row | {"latencyMs": 9000} for row in read_lines(BASIC)])
    report = evalkit.ingest([BASIC, "slow.jsonl"], store)
    assert [item.status for item in report.runs] == ["added", "added"]
    assert statuses(store, "slow.jsonl", BASIC) == ["exists", "exists"]
    [replacing] = evalkit.ingest("slow.jsonl", store, replace=True).runs
    assert [run.id for run in replacing.replaced] == [report.runs[1].run.id]


def test_other_figures_for_the_same_row_ids_are_a_conflict(store):
    time = evalkit.RunInfo(time=evalkit.as_time("2026-01-01"))
    result = Result(Case("a"), id="r1", passed=True)
    evalkit.ingest([time, result, evalkit.Figure("bleu", 30)], store)
    with pytest.raises(evalkit.InputError, match=r"with other figures \(bleu\)"):
        evalkit.ingest([time, result, evalkit.Figure("bleu", 10)], store)


def failures(store):
    return [run.failed for run in store.runs()]


@pytest.mark.usefixtures("_any_size")
def test_without_a_commit_results_that_come_back_to_a_path_are_the_latest_run(store):
    assert [ingest(store, rows).status for rows in (GOOD, BAD, GOOD)] == ["added"] * 3
    again = ingest(store)
    assert (again.status, again.run, failures(store)) == ("exists", store.runs()[0], [0, 1, 0])
    store.delete(store.runs()[-1].id)
    assert (ingest(store).status, failures(store)) == ("exists", [0, 1])


@pytest.mark.usefixtures("_any_size")
@pytest.mark.parametrize(
    "folder", ["night-{:%j}", "{:%Y-%m-%dT03-00}", "{:%Y/%m/%d}", "{:%Y-%m/%d}"]
)
def test_nights_that_are_ingested_one_by_one_come_back(store, folder):
    def night(number, rows):
        path = Path(folder.format(date(2026, 1, 22) + timedelta(number)))
        path.mkdir(parents=True, exist_ok=True)
        return ingest(store, rows, f"{path}/r.jsonl").status

    nights = [(8, GOOD), (9, BAD), (10, GOOD), (11, GOOD), (13, BAD)]
    assert [night(*n) for n in nights] == ["added", "added", "added", "exists", "added"]
    assert {night(*n) for n in nights} == {"exists"}
    assert [run.failed > 0 for run in store.runs()] == [True, False, True, False]


@pytest.mark.parametrize(("age", "status"), [(60, "exists"), (-60, "added")])
def test_a_night_that_was_there_before_a_later_one_does_not_come_back(store, age, status):
    for number, rows in [(2, BAD), (4, GOOD), (1, GOOD[:1])]:
        ingest(store, rows, f"{number}.jsonl", suite="nightly")
    os.utime(path := write_lines("3.jsonl", BAD), (time.time() - age,) * 2)
    assert evalkit.ingest(path, store, Options(suite="nightly")).runs[0].status == status


@pytest.mark.usefixtures("_any_size")
def test_a_path_that_two_suites_share_makes_no_new_run(store):
    steps = [("en", GOOD), ("fr", BAD), ("en", GOOD)]
    assert [ingest(store, rows, suite=s).status for s, rows in steps][-1] == "exists"


@pytest.mark.usefixtures("_any_size")
def test_a_growing_folder_of_nights_keeps_each_once_though_it_is_copied(store):
    for night, rows in enumerate([GOOD, BAD, GOOD, GOOD, BAD]):
        Path(f"nights/{night}").mkdir(parents=True)
        write_lines(f"nights/{night}/results.jsonl", rows)
        evalkit.ingest("nights", store)
    for again in ("nights", shutil.copytree("nights", "copy"), "nights/2/results.jsonl"):
        assert {item.status for item in evalkit.ingest(again, store).runs} == {"exists"}
    assert failures(store) == [1, 0, 1, 0]


@pytest.mark.usefixtures("_any_size")
@pytest.mark.parametrize("is_fresh_copy", [False, True])
@pytest.mark.parametrize("name", ["{}", "2026-0{}-28"])
def test_pruned_nights_that_are_ingested_again_go_back_to_their_places(store, name, is_fresh_copy):
    Path("nights").mkdir()
    for night in range(1, 6):
        write_lines(f"nights/{name.format(night)}.jsonl", [GOOD[0] | {"output": f"night {night}"}])
    ids = [item.run.id for item in evalkit.ingest("nights", store).runs]
    store.delete_many([ids[0], ids[1], ids[3]])
    for path in Path("nights").iterdir() if is_fresh_copy else ():
        os.utime(path, (time.time() + 1,) * 2)
    evalkit.ingest("nights", store)
    assert [run.id for run in reversed(store.runs())] == ids


@pytest.mark.parametrize(
    ("old", "new"), [("z", "a"), ("run-900", "run-123"), ("12-31-2026", "01-01-2027")]
)
def test_new_results_are_the_latest_whatever_their_files_name_and_age(store, old, new):
    Path("nights").mkdir()
    os.utime(write_lines(f"nights/{old}.jsonl", GOOD), (time.time() + 9,) * 2)  # as if copied later
    evalkit.ingest("nights", store)
    for rows, modified in (GOOD, time.time() + 1), (BAD, 0):
        os.utime(write_lines(f"nights/{new}.jsonl", rows), (modified, modified))
        [added, _] = evalkit.ingest("nights", store).runs
        assert (added.status, added.run) == ("added", store.runs()[0])


def test_a_night_that_is_written_later_is_the_latest_though_its_number_comes_first(store):
    Path("nights").mkdir()
    write_lines("nights/1.jsonl", GOOD)
    evalkit.ingest("nights", store)
    os.utime(write_lines("nights/0.jsonl", BAD), (time.time() + 1,) * 2)
    evalkit.ingest("nights", store)
    assert store.runs()[0].suite == "0"


def test_merged_shards_come_back_though_the_first_never_changes(store):
    Path("shards").mkdir()
    write_lines("shards/1.jsonl", GOOD[:1])
    for rows in BAD, GOOD, BAD:
        write_lines("shards/2.jsonl", rows[1:])
        evalkit.ingest("shards", store, Options(merge=True))
    assert failures(store) == [1, 0, 1]


def test_copy_brings_a_night_that_is_like_a_deleted_one():
    team = evalkit.open_store("parquet:team")
    first, _ = (ingest("laptop.duckdb", rows).run for rows in (BAD, GOOD))
    evalkit.copy("laptop.duckdb", team)
    team.delete(first.id)
    ingest("laptop.duckdb", BAD)
    assert evalkit.copy("laptop.duckdb", team).deleted == [first]
    assert failures(team) == [1, 0]


def test_a_folder_that_keeps_only_its_newest_nights_loses_none(store):
    Path("nights").mkdir()
    for night, rows in enumerate([GOOD, BAD, GOOD, BAD]):
        write_lines(f"nights/{night}.jsonl", rows)
        Path(f"nights/{night - 2}.jsonl").unlink(missing_ok=True)
        evalkit.ingest("nights", store, Options(suite="s"))
    assert failures(store) == [1, 0, 1, 0]


@pytest.mark.parametrize("nights", [[GOOD, GOOD, BAD], [GOOD, BAD, GOOD], [BAD, GOOD, BAD, GOOD]])
def test_a_folder_of_nights_that_is_read_another_way_keeps_its_history(store, nights):
    Path("nights").mkdir()
    for night, rows in enumerate(nights):
        write_lines(f"nights/{night}.jsonl", rows)
    evalkit.ingest("nights", store, Options(suite="s"))
    before = failures(store)
    evalkit.ingest("nights", store, Options(suite="s", mapping={"trial": []}), replace=True)
    assert failures(store) == before
    assert all(run.options.keys() > {"suite"} for run in store.runs())


def test_results_come_back_after_a_deletion_and_under_any_spelling_of_their_path(store):
    for rows in BAD, GOOD, BAD:
        ingest(store, rows)
    store.delete(store.runs()[1].id)
    ingest(store, GOOD, "./r.jsonl")
    ingest(store, BAD, Path("r.jsonl").absolute())
    assert failures(store) == [1, 0, 1, 1]


def test_results_with_row_ids_are_never_new_by_their_order(store):
    first, second = ([Result(Case("a"), passed=True, id=row_id)] for row_id in "12")
    assert statuses(store, first, second, first) == ["added", "added", "exists"]


def test_several_undated_runs_in_one_input_are_stored_once(store):
    good, bad = (Result(Case("a"), passed=passed) for passed in (True, False))
    for _ in range(2):
        evalkit.ingest([good, evalkit.RunBreak(), bad, evalkit.RunBreak(), good], store)
        assert failures(store) == [0, 1, 0]


@pytest.mark.parametrize("options", [{}, {"mapping": {"output": "model"}}])
def test_of_two_runs_with_equal_results_replace_removes_the_later(store, options):
    *_, later = (ingest(store, rows).run for rows in (GOOD, BAD, GOOD))
    assert ingest(store, replace=True, **options).replaced == (later,)
    assert failures(store) == [0, 1, 0]


def test_a_copy_keeps_runs_with_equal_results_apart(store):
    statuses("laptop.duckdb", GOOD, BAD, GOOD)
    evalkit.copy("laptop.duckdb", store)
    assert failures(store) == [0, 1, 0]


def test_a_file_that_another_reader_now_claims_is_known(store):
    def read(_):
        return [evalkit.RunInfo(suite="its own"), Result(Case("a"), passed=False)]

    def claim(_):
        return evalkit.Claim(evalkit.Strength.SIGNATURE, "it is")

    old, plugins = ingest(store).run, plugins_with(evalkit.Reader("acme", claim, read))
    known = ingest(store, plugins=plugins)
    assert (known.status, known.run) == ("exists", old)
    assert "was read as jsonl, not as acme" in known.warning.message
    assert ingest(store, plugins=plugins, replace=True).replaced == (old,)


def test_equal_results_from_another_path_suggest_a_tag(cli):
    for folder in ("monday", "friday"):
        Path(folder).mkdir()
        write_lines(f"{folder}/r.jsonl", GOOD)
    assert "--tag" not in cli("ingest", "monday/r.jsonl").stderr
    assert "--tag" not in cli("ingest", "monday/r.jsonl").stderr
    assert "monday/r.jsonl gave the same results" in cli("ingest", "friday/r.jsonl").stderr
    assert "Added" in cli("ingest", "friday/r.jsonl", "--tag", "night=2").stdout


def folder_of_nights(*nights):
    Path("nights").mkdir()
    for number, rows in enumerate(nights, 1):
        write_lines(f"nights/night-{number}.jsonl", rows)
    return "nights"


@pytest.mark.parametrize("again", ["nights", "nights/night-1.jsonl", "nights/night-3.jsonl"])
def test_a_night_is_replaced_by_its_own_file_though_another_has_the_same_bytes(store, again):
    def history():
        return [(run.sources[0].name, run.passed) for run in store.runs()]

    evalkit.ingest(folder_of_nights(GOOD, BAD, GOOD, BAD[1:]), store, Options(suite="s"))
    before, options = history(), Options(suite="s", mapping={"score": "passed"})
    evalkit.ingest(again, store, options, replace=True)
    assert history() == before
    assert {item.status for item in evalkit.ingest(again, store, options).runs} == {"exists"}
    assert history() == before


def log(field, **nights):
    rows = (row | {field: name} for name, rows in nights.items() for row in rows)
    return write_lines("log.jsonl", rows)


@pytest.mark.parametrize("field", ["run_id", "date", "timestamp"])
def test_a_growing_log_stores_each_night_once(store, field):
    nights = {}
    for day, rows in enumerate([GOOD, GOOD, BAD], 1):
        nights[f"2025-03-0{day}"] = rows
        evalkit.ingest(log(field, **nights), store, Options(auto_tags={"commit": f"c{day}"}))
    found = [(run.tags["commit"], run.passed) for run in store.runs()]
    assert found == [("c3", 1), ("c2", 2), ("c1", 2)]


def test_a_log_that_was_rotated_keeps_an_earlier_night_with_the_same_results(store):
    evalkit.ingest(log("run_id", earlier=GOOD), store)
    evalkit.ingest(log("run_id", first=GOOD, second=BAD), store)
    assert len(store.runs()) == 3


@pytest.mark.parametrize("more", [{}, {"fourth": BAD}])
def test_pruned_nights_of_a_log_go_back_to_their_places(store, more):
    nights = {"first": GOOD, "second": GOOD, "third": BAD}
    evalkit.ingest(log("run_id", **nights), store)
    store.delete_many([run.id for run in store.runs()[1:]])
    evalkit.ingest(log("run_id", **nights, **more), store)
    assert [run.producer_id for run in store.runs()][::-1] == [*nights, *more]


@pytest.mark.parametrize("order", ["third second first", "first third second", "third second"])
def test_a_log_may_grow_elsewhere_than_at_its_end(store, order):
    nights = {"first": GOOD, "second": GOOD, "third": BAD}
    for names in ("first", "second first", order):
        evalkit.ingest(log("run_id", **{name: nights[name] for name in names.split()}), store)
    assert store.runs()[0].producer_id == "third"
